package kernels

import (
	"math"
	"sync"

	"qeval/kernels/internal/asm"
)

// MatvecF32 sets dst to the products of the first rows of src, in float32, with x.
func MatvecF32(dst []float32, src []byte, x []float32) {
	dotRows(dst, src, x, 4, asm.DotF32, func(b []byte) float32 { return math.Float32frombits(le.Uint32(b)) })
}

// MatvecF16 is MatvecF32 for rows in f16.
func MatvecF16(dst []float32, src []byte, x []float32) { dotRows(dst, src, x, 2, asm.DotF16, half) }

// MatvecBF16 is MatvecF32 for rows in bf16.
func MatvecBF16(dst []float32, src []byte, x []float32) {
	dotRows(dst, src, x, 2, asm.DotBF16, brainHalf)
}

func dotRows(dst []float32, src []byte, x []float32, width int,
	fourRows func(*[4]float32, []byte, int, []float32), read func([]byte) float32) {
	rowBytes, n, quarter := width*len(x), inVectors(len(x)), len(dst)/4
	src = src[:len(dst)*rowBytes]
	clear(dst)
	if n > 0 {
		var sums [4]float32
		for row := range quarter {
			fourRows(&sums, src[row*rowBytes:], quarter*rowBytes, x[:n])
			for i, sum := range sums {
				dst[row+i*quarter] = sum
			}
		}
		for row := 4 * quarter; row < len(dst); row++ {
			fourRows(&sums, src[row*rowBytes:], 0, x[:n])
			dst[row] = sums[0]
		}
	}
	for row := 0; row < len(dst) && n < len(x); row++ {
		sum := float64(dst[row])
		for i := n; i < len(x); i++ {
			sum += float64(read(src[row*rowBytes+width*i:]) * x[i])
		}
		dst[row] = float32(sum)
	}
}

var unpackedRows = sync.Pool{New: func() any { return new([]float32) }}

// MatvecUnpacked sets dst to the products of rows with a, for any format: unpack fills its argument
// with whole rows from first on, a few at a time so that they stay in the cache.
func MatvecUnpacked(dst []float32, a *Activations, unpack func(rows []float32, first int)) {
	const rowsAtOnce = 4
	buffer := unpackedRows.Get().(*[]float32)
	defer unpackedRows.Put(buffer)
	for first := 0; first < len(dst); first += rowsAtOnce {
		out := dst[first:min(len(dst), first+rowsAtOnce)]
		*buffer = Resize(*buffer, len(out)*len(a.values))
		unpack(*buffer, first)
		MatvecF32(out, FloatBytes(*buffer), a.values)
	}
}
