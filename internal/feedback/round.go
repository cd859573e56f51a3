package feedback

import (
	"cmp"
	"context"
	"errors"

	"qeval/codecs"
	"qeval/kernels"
)

// Under coarseBits a weight, feedback moves the weights so far that a block's scales had better wait
// for it. Above, it is worth more to take the whole row's columns in order of strength.
const coarseBits = 3

// coarseStretch widens those scales. A least-squares fit shrinks the weights and clips the largest,
// which leaves feedback no room.
const coarseStretch = 1.07

// Encode stores a matrix that takes the fit's inputs. The bytes do not depend on the threads.
func (f *Fit) Encode(ctx context.Context, codec codecs.Rounder, name string, m codecs.Matrix) ([]byte, error) {
	shape := m.Shape()
	e := encoding{Fit: f, codec: codec, name: name, source: m, span: shape.Cols, stretch: 1, bytes: make([]byte, codec.Size(shape))}
	_, ggml := codecs.GGMLType(codec)
	coarse := ggml && 8*len(e.bytes) < coarseBits*shape.Len()
	if coarse {
		e.span, e.stretch = codec.Info().Block, coarseStretch
	}
	if err := f.prepare(ctx, f.order(codec.Step(), e.span)); err != nil {
		return nil, err
	}
	e.stepImportance, e.importance = f.factor.variances(codec.Step()), make([]float32, shape.Cols)
	importance := e.stepImportance
	if coarse {
		importance = f.factor.variances(e.span)
	}
	for k, column := range f.factor.order {
		e.importance[column] = importance[k] / f.typical
	}

	workers := make([]rounder, f.threads)
	failures := make([]error, parts(shape.Rows, jobRows))
	kernels.Parallel(f.threads, len(failures), func(worker, job int) {
		if ctx.Err() == nil {
			workers[worker].encoding = &e
			failures[job] = workers[worker].round(job * jobRows)
		}
	})
	return e.bytes, cmp.Or(ctx.Err(), cmp.Or(failures...))
}

// An encoding is the work on one matrix.
type encoding struct {
	*Fit
	codec  codecs.Rounder
	name   string
	source codecs.Matrix
	// span is how many columns have their scales chosen at once: a row, or a block of
	// one of GGML's types, whose blocks lie end to end.
	span    int
	stretch float32
	// importance is in the natural order, and stepImportance in the factor's.
	importance, stepImportance []float32
	bytes                      []byte
}

// A rounder is one thread's scratch space, and the rows that it has in hand.
type rounder struct {
	*encoding
	reader
	rows int
	// A column of state is how far the output is over its aim, along that column of L, because
	// of the columns already rounded. Once it is rounded itself, it holds its error.
	weights, state, excess []strip
	values                 []float32
	encoded                []byte
}

// round encodes the job's rows from first on.
func (r *rounder) round(first int) (err error) {
	r.load(first)
	shape, step := r.source.Shape(), r.codec.Step()
	rowBytes, spanBytes := len(r.bytes)/shape.Rows, r.codec.Size(codecs.Shape{Rows: 1, Cols: r.span})
	r.values, r.encoded = kernels.Resize(r.values, r.rows*r.span), kernels.Resize(r.encoded, r.rows*spanBytes)
	r.factor.descend(r.state, 0, shape.Cols, step, func(k int) {
		if err == nil && (k+step)%r.span == 0 {
			err = r.chooseScales(k + step - r.span)
		}
		if err != nil {
			return
		}
		r.roundStep(k, spanBytes)
		for row := 0; k%r.span == 0 && row < r.rows; row++ {
			copy(r.bytes[(first+row)*rowBytes+r.factor.order[k]/r.span*spanBytes:], r.encoded[row*spanBytes:][:spanBytes])
		}
	})
	return err
}

func (r *rounder) load(first int) {
	shape := r.source.Shape()
	r.rows = min(jobRows, shape.Rows-first)
	for _, strips := range []*[]strip{&r.weights, &r.state, &r.excess} {
		for len(*strips) < parts(r.rows, lanes) {
			*strips = append(*strips, newStrip(shape.Cols))
		}
		*strips = (*strips)[:parts(r.rows, lanes)]
	}
	for i, state := range r.state {
		r.read(r.weights[i], r.source, first+i*lanes, r.factor.order)
		clear(state)
		switch {
		case r.trust == 0:
		case r.samples.OfInputs:
			// The outputs miss by the weights times the inputs' misses.
			clear(r.excess[i])
			for tile, aim := range r.aim {
				kernels.AddProduct(r.excess[i], aim, lanes, 1, r.natural.columns(tile*lanes, (tile+1)*lanes))
			}
			kernels.AddScaled(state, r.excess[i], -r.trust)
		default:
			kernels.AddScaled(state, r.aim[first/lanes+i], -r.trust)
		}
	}
}

// findExcess finds how far some weights, the next to be rounded, are above their best values.
func (r *rounder) findExcess(first, end int) {
	for i, state := range r.state {
		copy(r.excess[i].columns(first, end), state.columns(first, end))
	}
	r.factor.solveTransposed(r.excess, first, end)
}

// chooseScales encodes the best values of the span that starts at a column.
func (r *rounder) chooseScales(first int) error {
	r.findExcess(first, first+r.span)
	start := r.factor.order[first] / r.span * r.span
	for k := first; k < first+r.span; k++ {
		values := r.values[r.factor.order[k]-start:]
		for row := range r.rows {
			at := k*lanes + row%lanes
			values[row*r.span] = r.stretch * (r.weights[row/lanes][at] - r.excess[row/lanes][at])
		}
	}
	if !kernels.AllFinite(r.values) {
		return errors.New("feedback gives weights that are not finite")
	}
	return r.codec.Encode(r.encoded, codecs.Input{
		Shape: codecs.Shape{Rows: r.rows, Cols: r.span}, Name: r.name, Values: r.values, Importance: r.importance[start:][:r.span], Threads: 1,
	})
}

// roundStep rounds the step that starts at column k, and leaves its errors in the state.
func (r *rounder) roundStep(k, spanBytes int) {
	step := r.codec.Step()
	r.findExcess(k, k+step)
	column, values, importance := r.factor.order[k]%r.span, r.values[:step], r.stepImportance[k:k+step]
	for i, state := range r.state {
		weights, excess, errs := r.weights[i].columns(k, k+step), r.excess[i].columns(k, k+step), state.columns(k, k+step)
		for lane := range min(lanes, r.rows-i*lanes) {
			for n := range values {
				values[n] = weights[n*lanes+lane] - excess[n*lanes+lane]
			}
			r.codec.Round(r.encoded[(i*lanes+lane)*spanBytes:][:spanBytes], column, values, importance)
			for n, value := range values {
				errs[n*lanes+lane] = weights[n*lanes+lane] - value
			}
		}
	}
}
