package runners

import (
	"math/rand/v2"
	"slices"
	"sync"

	"qeval/codecs"
)

// Gaussian is a matrix of unit normal values that takes no memory: its rows are windows on one pool.
type Gaussian codecs.Shape

var gaussianPool = sync.OnceValue(func() []float32 {
	random, pool := rand.New(rand.NewPCG(1, 1)), make([]float32, 1<<18)
	for i := range pool {
		pool[i] = float32(random.NormFloat64())
	}
	return pool
})

// Shape implements codecs.Matrix.
func (g Gaussian) Shape() codecs.Shape { return codecs.Shape(g) }

// ReadRows implements codecs.Matrix.
func (g Gaussian) ReadRows(dst []float32, firstRow int) {
	const spacing = 104729
	pool := gaussianPool()
	for row := range slices.Chunk(dst, g.Cols) {
		firstRow++
		for from := firstRow * spacing % len(pool); len(row) > 0; from = 0 {
			row = row[copy(row, pool[from:]):]
		}
	}
}

// gaussianVector is unlike any row of a Gaussian.
func gaussianVector(n int) []float32 {
	x := codecs.ReadAll(Gaussian{Rows: 1, Cols: n})
	slices.Reverse(x)
	return x
}
