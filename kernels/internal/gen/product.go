package main

import "qeval/kernels/internal/vec"

func init() {
	families["product"] = []vec.Function{
		{Name: "RoundBlock", Parameters: "dst *int16, stride int, x []float32, limit float32, step *float32, correction *int32", Body: roundBlock},
		{Name: "MultiplyBlock", Parameters: "dst *float32, stride int, inputs, panel *int16, tiles, chunks, keep int, next *int16, nextStep int", Body: multiplyBlock},
		{Name: "MultiplyColumns", Parameters: "dst, a *float32, rowStride, depthStride int, b *float32, tiles, depth int", Body: multiplyColumns},
		{Name: "Transpose", Parameters: "dst *float32, dstStride int, src *float32, srcStride, squares int", Body: transposeSquares},
	}
}

// The sizes of kernels/product.go.
const (
	tileTokens = 4
	panelWidth = 16
	chunkDepth = 16
)

func roundBlock(k *vec.Kernel) {
	x := k.Arg("x")
	squares, largest := [2]vec.V{k.Zero(), k.Zero()}, [2]vec.V{k.Zero(), k.Zero()}
	p := k.Clone(x)
	k.Loop(k.Len("x"), 2*k.Lanes, func() {
		for i := range 2 {
			v := k.Load(p.At(i * k.Bytes))
			k.MulAdd(squares[i], v, v)
			k.Set(largest[i], k.Max(largest[i], k.Abs(v)))
		}
		k.Advance(p, 2*k.Bytes)
	})
	byNorm := k.Mul(k.Sqrt(k.Reduce(k.Add(squares[0], squares[1]), k.Add)), k.Const(1.0/46300))
	byLargest := k.Div(k.Reduce(k.Max(largest[0], largest[1]), k.Max), k.FloatArg("limit"))
	// The norm comes last, so that a NaN survives.
	step := k.Max(k.Max(byLargest, k.Const(1e-20)), byNorm)
	k.StoreFirst(k.Arg("step").At(0), step)

	inverse := k.Div(k.Load(k.Const(1)), step)
	dst, stride, twice := k.Arg("dst"), k.Shifted(k.Arg("stride"), 1), k.PairSums()
	k.Loop(k.Len("x"), chunkDepth, func() {
		for at := 0; at < 4*chunkDepth; at += 2 * k.Bytes {
			codes := k.NarrowToInt16(k.ToInt(k.Mul(inverse, x.At(at))), k.ToInt(k.Mul(inverse, x.At(at+k.Bytes))))
			k.Store(dst.At(at/2), codes)
			twice.Multiply(codes, k.SwapPairs(codes))()
		}
		k.Advance(x, 4*chunkDepth)
		k.AdvanceBy(dst, stride)
	})
	// Halve a signed sum with an unsigned shift.
	sum := k.Reduce(twice.Total(), k.AddInt)
	k.StoreFirst(k.Arg("correction").At(0), k.Or(k.ShiftRight(sum, 1), k.And(sum, k.Bits(1<<31))))
}

func multiplyBlock(k *vec.Kernel) {
	dst, stride := k.Arg("dst"), k.Shifted(k.Arg("stride"), 2)
	inputs, panel := k.Arg("inputs"), k.Arg("panel")
	next, nextStep := k.Arg("next"), k.Arg("nextStep")
	keep := k.Stack(k.Bytes)
	k.Store(keep, k.Greater(k.ToFloat(k.Splat(k.FromRegister(k.Arg("keep")))), k.Const(0)))

	k.Repeat(k.Arg("tiles"), func() {
		row := k.Clone(dst)
		for range tileTokens {
			k.Prefetch(row.At(0))
			k.AdvanceBy(row, stride)
		}
		// Two vectors of columns a pass: the whole panel on AVX2, half of it on NEON.
		var end vec.R
		for column := 0; column < 4*panelWidth; column += 2 * k.Bytes {
			var sums [tileTokens][2]vec.PairSums
			for t := range sums {
				sums[t] = [2]vec.PairSums{k.PairSums(), k.PairSums()}
			}
			a, b := k.Address(inputs.At(8*tileTokens)), k.Address(panel.At(8*panelWidth+column))
			k.Repeat(k.Arg("chunks"), func() {
				for quad := range chunkDepth / 4 {
					multiplyQuad(k, sums, a.At(8*quad), b.At(8*panelWidth*quad))
				}
				k.Prefetch(next.At(0))
				k.AdvanceBy(next, nextStep)
				k.Advance(a, 2*chunkDepth*tileTokens)
				k.Advance(b, 2*chunkDepth*panelWidth)
			})
			end = a

			out := k.Address(dst.At(column))
			for t := range sums {
				step, correction := k.Broadcast(inputs.At(4*t)), k.Broadcast(inputs.At(4*(tileTokens+t)))
				for i, sum := range sums[t] {
					at := column + i*k.Bytes
					exact := k.SubInt(k.SubInt(sum.Total(), correction), panel.At(4*panelWidth+at))
					total := k.And(k.Load(keep), out.At(i*k.Bytes))
					k.MulAdd(total, k.Mul(k.ToFloat(exact), panel.At(at)), step)
					k.Store(out.At(i*k.Bytes), total)
				}
				k.AdvanceBy(out, stride)
			}
		}
		k.Assign(inputs, end)
		k.Assign(dst, row)
	})
}

// multiplyQuad takes four inputs of each token by Winograd's inner product.
func multiplyQuad(k *vec.Kernel, sums [tileTokens][2]vec.PairSums, a, b vec.Mem) {
	var low, high [2]vec.V
	for i := range 2 {
		low[i], high[i] = k.Load(b.At(i*k.Bytes)), k.Load(b.At(4*panelWidth+i*k.Bytes))
	}
	for t := range sums {
		aHigh, aLow := k.Broadcast(a.At(2*chunkDepth*t+4)), k.Broadcast(a.At(2*chunkDepth*t))
		x0, y0 := k.AddPairs(low[0], aHigh), k.AddPairs(high[0], aLow)
		x1, y1 := k.AddPairs(low[1], aHigh), k.AddPairs(high[1], aLow)
		add0, add1 := sums[t][0].Multiply(x0, y0), sums[t][1].Multiply(x1, y1)
		add0()
		add1()
	}
}

func multiplyColumns(k *vec.Kernel) {
	dst, a := k.Arg("dst"), k.Arg("a")
	rowStride, depthStride := k.Shifted(k.Arg("rowStride"), 2), k.Shifted(k.Arg("depthStride"), 2)
	vectors := panelWidth / k.Lanes
	k.Repeat(k.Arg("tiles"), func() {
		var rows [tileTokens]vec.R
		sums := make([]vec.V, tileTokens*vectors)
		for r := range rows {
			rows[r] = k.Clone(a)
			k.AdvanceBy(a, rowStride)
		}
		for i := range sums {
			sums[i] = k.Load(dst.At(i * k.Bytes))
		}
		b, offset := k.Arg("b"), k.Int(0)
		k.Repeat(k.Arg("depth"), func() {
			columns := make([]vec.V, vectors)
			for i := range columns {
				columns[i] = k.Load(b.At(i * k.Bytes))
			}
			for r, row := range rows {
				x := k.Broadcast(k.Indexed(row, offset, 1))
				for i, column := range columns {
					k.MulAdd(sums[r*vectors+i], x, column)
				}
			}
			k.Advance(b, 4*panelWidth)
			k.AdvanceBy(offset, depthStride)
		})
		for i, sum := range sums {
			k.Store(dst.At(i*k.Bytes), sum)
		}
		k.Advance(dst, 4*panelWidth*tileTokens)
	})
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
