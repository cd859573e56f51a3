package feedback

import (
	"context"

	"qeval/codecs"
	"qeval/kernels"
)

const (
	// lanes is how many rows lie side by side in a strip.
	lanes = kernels.PanelWidth
	// jobStrips share each reading of a factor, and give an encoder enough blocks at once.
	jobStrips = 4
	jobRows   = jobStrips * lanes
)

// A strip is lanes rows of a matrix, column after column. It is padded with zeros to whole tiles.
type strip []float32

func newStrip(cols int) strip { return make(strip, kernels.RoundUp(cols, lanes)*lanes) }

func (s strip) columns(first, end int) strip { return s[first*lanes : end*lanes] }

func (s strip) column(k int) *[lanes]float32 { return (*[lanes]float32)(s[k*lanes:]) }

// permute sets column k to column order[k] of src.
func (s strip) permute(src strip, order []int) {
	for k, from := range order {
		*s.column(k) = *src.column(from)
	}
}

// parts is how many runs of size cover n.
func parts(n, size int) int { return (n + size - 1) / size }

// A reader is the scratch space for turning rows into strips.
type reader struct {
	rows    []float32
	natural strip
}

// read sets dst to the rows of m from first on, as many as there are, with the columns in that order.
// The rows as they were, and their strip in the natural order, stay in r.
func (r *reader) read(dst strip, m codecs.Matrix, first int, order []int) {
	shape := m.Shape()
	count := min(lanes, shape.Rows-first)
	if r.natural == nil {
		r.rows, r.natural = make([]float32, lanes*shape.Cols), newStrip(shape.Cols)
	}
	m.ReadRows(r.rows[:count*shape.Cols], first)
	clear(r.rows[count*shape.Cols:])
	kernels.Transpose(r.natural, lanes, r.rows, shape.Cols, lanes, shape.Cols)
	dst.permute(r.natural, order)
}

// sumProducts returns aᵀb as strips, for matrices with a row for each token. If b is nil, it returns
// the lower triangle of aᵀa, whose strips end at the diagonal's tile. It multiplies in int16,
// where each channel has its own steps, so that a huge channel costs the others no precision.
func sumProducts(ctx context.Context, a, b codecs.Matrix, threads int) ([]strip, error) {
	const tokensAtOnce, channelsAtOnce = 960, 128
	triangle := b == nil
	if triangle {
		b = a
	}
	tokens, rows, cols := a.Shape().Rows, a.Shape().Cols, b.Shape().Cols
	sums := make([]strip, parts(rows, lanes))
	for s := range sums {
		if triangle {
			sums[s] = newStrip((s + 1) * lanes)
		} else {
			sums[s] = newStrip(cols)
		}
	}

	var channels []float32
	var panels kernels.Panels
	workers := make([]struct {
		inputs kernels.Inputs
		values []float32
	}, kernels.Threads(threads))
	transpose := func(m codecs.Matrix, first, count int) {
		const run = 32
		width := m.Shape().Cols
		channels = kernels.Resize(channels, width*count)
		kernels.Parallel(threads, parts(count, run), func(worker, job int) {
			w, n := &workers[worker], min(run, count-job*run)
			w.values = kernels.Resize(w.values, n*width)
			m.ReadRows(w.values, first+job*run)
			kernels.Transpose(channels[job*run:], count, w.values, width, n, width)
		})
	}
	for first := 0; first < tokens && ctx.Err() == nil; first += tokensAtOnce {
		count := min(tokensAtOnce, tokens-first)
		transpose(a, first, count)
		panels.Reset(rows, count)
		kernels.Parallel(threads, len(sums), func(_, s int) {
			panels.Pack(channels[s*lanes*count:min((s+1)*lanes, rows)*count], s*lanes)
		})
		if !triangle {
			transpose(b, first, count)
		}
		kernels.Parallel(threads, parts(cols, channelsAtOnce), func(worker, job int) {
			w, from := &workers[worker], job*channelsAtOnce
			end := min(from+channelsAtOnce, cols)
			w.inputs.Pack(channels[from*count:end*count], count)
			w.values = kernels.Resize(w.values, channelsAtOnce*lanes)
			for s, sum := range sums {
				if end := min(end, len(sum)/lanes); end > from {
					kernels.Multiply(w.values, lanes, &w.inputs, &panels, s*lanes, lanes)
					kernels.AddScaled(sum.columns(from, end), w.values, 1)
				}
			}
		})
	}
	return sums, ctx.Err()
}

// addProducts adds, to a tile of each of dst, the products of a's rows with that strip's
// rows in src, over the first depth columns.
func addProducts(dst []strip, tile int, a strip, src []strip, depth int) {
	// This much of both operands stays in the nearest cache.
	const depthAtOnce = 128
	for first := 0; first < depth; first += depthAtOnce {
		for i, s := range src {
			kernels.AddProduct(dst[i].columns(tile*lanes, (tile+1)*lanes), a[first*lanes:], 1, lanes, s.columns(first, min(first+depthAtOnce, depth)))
		}
	}
}
