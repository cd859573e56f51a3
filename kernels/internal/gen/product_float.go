package main

import "qeval/kernels/internal/vec"

func init() {
	families["product_float"] = []vec.Function{
		{Name: "MultiplyColumns", Parameters: "dst, a *float32, rowStride, depthStride int, b *float32, rows, depth int", Body: multiplyColumns, Wide: true},
		{Name: "Transpose", Parameters: "dst *float32, dstStride int, src *float32, srcStride, squares int", Body: transposeSquares},
	}
}

// multiplyColumns takes a multiple of four rows. In AVX-512 a row is one vector, so it needs more at once to keep the multipliers busy.
func multiplyColumns(k *vec.Kernel) {
	dst, a, left := k.Arg("dst"), k.Arg("a"), k.Arg("rows")
	rowStride, depthStride := k.Shifted(k.Arg("rowStride"), 2), k.Shifted(k.Arg("depthStride"), 2)
	vectors, counts := panelWidth/k.Lanes, []int{tileTokens}
	if k.Wide {
		counts = []int{4 * tileTokens, 2 * tileTokens, tileTokens}
	}
	tripled := k.Address(k.Indexed(rowStride, rowStride, 2))
	for _, count := range counts {
		k.Loop(left, count, func() {
			var fours []vec.R
			for range count / 4 {
				fours = append(fours, k.Clone(a))
				k.Assign(a, k.Address(k.Indexed(a, rowStride, 4)))
			}
			sums := make([]vec.V, count*vectors)
			for i := range sums {
				sums[i] = k.Load(dst.At(i * k.Bytes))
			}
			b := k.Arg("b")
			k.Repeat(k.Arg("depth"), func() {
				columns := make([]vec.V, vectors)
				for i := range columns {
					columns[i] = k.Load(b.At(i * k.Bytes))
				}
				for r := range count {
					entry := fours[r/4].At(0)
					if r%4 > 0 {
						entry = k.Indexed(fours[r/4], []vec.R{rowStride, rowStride, tripled}[r%4-1], []int{1, 2, 1}[r%4-1])
					}
					k.MulAddEach(sums[r*vectors:][:vectors], columns, entry)
				}
				k.Advance(b, 4*panelWidth)
				for _, four := range fours {
					k.AdvanceBy(four, depthStride)
				}
			})
			for i, sum := range sums {
				k.Store(dst.At(i*k.Bytes), sum)
			}
			k.Advance(dst, 4*panelWidth*count)
		})
	}
}

// transposeSquares goes along Lanes rows of src.
func transposeSquares(k *vec.Kernel) {
	dst, dstStride := k.Arg("dst"), k.Shifted(k.Arg("dstStride"), 2)
	src, srcStride := k.Arg("src"), k.Shifted(k.Arg("srcStride"), 2)
	k.Repeat(k.Arg("squares"), func() {
		rows, row := make([]vec.V, k.Lanes), k.Clone(src)
		for i := range rows {
			rows[i] = k.Load(row.At(0))
			k.AdvanceBy(row, srcStride)
		}
		for _, column := range k.Transpose(rows) {
			k.Store(dst.At(0), column)
			k.AdvanceBy(dst, dstStride)
		}
		k.Advance(src, k.Bytes)
	})
}
