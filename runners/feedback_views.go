package runners

import (
	"math"
	"slices"

	"qeval/codecs"
	"qeval/kernels"
)

// mapped is a matrix whose rows are changed as they are read.
type mapped struct {
	codecs.Matrix
	change func(rows []float32)
}

func (m mapped) ReadRows(dst []float32, firstRow int) {
	m.Matrix.ReadRows(dst, firstRow)
	m.change(dst)
}

// difference is one matrix less another.
type difference struct {
	codecs.Matrix
	less codecs.Matrix
}

func (d difference) ReadRows(dst []float32, firstRow int) {
	less := make([]float32, len(dst))
	d.Matrix.ReadRows(dst, firstRow)
	d.less.ReadRows(less, firstRow)
	kernels.AddScaled(dst, less, -1)
}

// weighted is a matrix with a factor for each row.
type weighted struct {
	codecs.Matrix
	factors []float32
}

func (w weighted) ReadRows(dst []float32, firstRow int) {
	w.Matrix.ReadRows(dst, firstRow)
	for row := range slices.Chunk(dst, w.Shape().Cols) {
		kernels.AddScaled(row, row, w.factors[firstRow]-1)
		firstRow++
	}
}

// tokenShares returns the inverse size of each hidden state. The next layer normalizes it, so an error
// counts in proportion. Otherwise a window's first token, which is often huge, would outweigh all the rest.
func tokenShares(states codecs.Matrix) []float32 {
	sizes, row := make([]float32, states.Shape().Rows), make([]float32, states.Shape().Cols)
	for i := range sizes {
		states.ReadRows(row, i)
		_, squares := kernels.Moments(row, 0)
		sizes[i] = float32(math.Sqrt(float64(squares)))
	}
	median := slices.Sorted(slices.Values(sizes))[len(sizes)/2]
	for i, size := range sizes {
		if sizes[i] = 1; size > 0 {
			sizes[i] = min(2, median/size)
		}
	}
	return sizes
}
