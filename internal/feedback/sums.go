package feedback

import (
	"context"

	"qeval/codecs"
	"qeval/kernels"
)

const tokensAtOnce, channelsAtOnce = 960, 128

// A productSum is aᵀx as strips, for matrices a and x with a row for each token. It multiplies
// in int16, where each channel has its own steps, so that a huge channel costs the others no precision.
type productSum struct {
	a      codecs.Matrix
	strips []strip
	panels kernels.Panels
}

// newProductSum gives strip s as many columns as cols says.
func newProductSum(a codecs.Matrix, cols func(s int) int) *productSum {
	p := &productSum{a: a, strips: make([]strip, parts(a.Shape().Cols, lanes))}
	for s := range p.strips {
		p.strips[s] = newStrip(cols(s))
	}
	return p
}

// A summer is the scratch space of sumProducts.
type summer struct {
	threads int
	// channels has a row of count tokens for each column of the matrix last packed.
	channels []float32
	count    int
	workers  []struct {
		inputs kernels.Inputs
		values []float32
	}
}

// sumProducts returns the lower triangle of xᵀx, whose strips end at the diagonal's tile,
// and missesᵀx unless misses is nil. It takes as many rows of misses as x has.
func sumProducts(ctx context.Context, x, misses codecs.Matrix, threads int) (covariance, cross []strip, err error) {
	shape := x.Shape()
	var sums []*productSum
	if misses != nil {
		sums = append(sums, newProductSum(misses, func(int) int { return shape.Cols }))
		cross = sums[0].strips
	}
	// x comes last, so that its channels are left for multiply.
	own := newProductSum(x, func(s int) int { return (s + 1) * lanes })
	sums = append(sums, own)

	s := summer{threads: threads}
	s.workers = kernels.Resize(s.workers, threads)
	// The triangle makes jobs uneven, so each thread gets two or more.
	channels := min(channelsAtOnce, kernels.RoundUp(1+shape.Cols/(2*threads), lanes))
	for first := 0; first < shape.Rows && ctx.Err() == nil; first += tokensAtOnce {
		s.count = min(tokensAtOnce, shape.Rows-first)
		for _, sum := range sums {
			s.pack(sum, first)
		}
		kernels.Parallel(threads, parts(shape.Cols, channels), func(worker, job int) {
			if ctx.Err() == nil {
				s.multiply(worker, sums, job*channels, min((job+1)*channels, shape.Cols))
			}
		})
	}
	return own.strips, cross, ctx.Err()
}

// pack readies a sum's panels with the tokens from first on.
func (s *summer) pack(sum *productSum, first int) {
	const run = 32
	width := sum.a.Shape().Cols
	s.channels = kernels.Resize(s.channels, width*s.count)
	kernels.Parallel(s.threads, parts(s.count, run), func(worker, job int) {
		w, n := &s.workers[worker], min(run, s.count-job*run)
		w.values = kernels.Resize(w.values, n*width)
		sum.a.ReadRows(w.values, first+job*run)
		kernels.Transpose(s.channels[job*run:], s.count, w.values, width, n, width)
	})
	sum.panels.Reset(width, s.count)
	kernels.Parallel(s.threads, len(sum.strips), func(_, i int) {
		sum.panels.Pack(s.channels[i*lanes*s.count:min((i+1)*lanes, width)*s.count], i*lanes)
	})
}

// multiply adds to the sums' columns from first up to end.
func (s *summer) multiply(worker int, sums []*productSum, first, end int) {
	w := &s.workers[worker]
	w.inputs.Pack(s.channels[first*s.count:end*s.count], s.count)
	w.values = kernels.Resize(w.values, channelsAtOnce*lanes)
	for _, sum := range sums {
		for i, strip := range sum.strips {
			if end := min(end, len(strip)/lanes); end > first {
				kernels.Multiply(w.values, lanes, &w.inputs, &sum.panels, i*lanes, lanes)
				kernels.AddScaled(strip.columns(first, end), w.values, 1)
			}
		}
	}
}
