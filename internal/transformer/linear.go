package transformer

import (
	"slices"

	"qeval/codecs"
	"qeval/kernels"
)

// A linear is a projection in the form that the product reads. It has no rows if the model lacks it.
type linear struct {
	codecs.Shape
	name      string
	bias      []float32
	int8Block int
	// A product in float32 is rare, so it reads matrix as it goes, and has no panels.
	float32 bool
	matrix  codecs.Matrix
	panels  kernels.Panels
}

// pack unpacks a projection into dst. It shows each run of rows to also, unless that is nil.
func (t *Transformer) pack(dst *linear, p projection, also func(w *worker, rows []float32, firstRow int)) {
	if p.matrix == nil {
		dst.Shape = codecs.Shape{}
		return
	}
	dst.Shape, dst.name, dst.bias, dst.int8Block, dst.float32 = p.matrix.Shape(), p.name, p.bias, p.int8Block, p.float32
	if !dst.float32 {
		dst.panels.Reset(dst.Rows, dst.Cols)
	} else if dst.matrix = p.matrix; also == nil {
		return
	}
	run := rowsAtOnce(dst.Cols)
	kernels.Parallel(t.options.Threads, kernels.RoundUp(dst.Rows, run)/run, func(index, job int) {
		w, first := &t.workers[index], job*run
		w.decode(p.matrix, first, min(run, dst.Rows-first))
		if !dst.float32 {
			dst.panels.Pack(w.decoded, first)
		}
		if also != nil {
			also(w, w.decoded, first)
		}
	})
}

// rowsAtOnce is how many rows to decode together, so that they stay in cache.
func rowsAtOnce(cols int) int { return kernels.RoundUp(1+(1<<15)/cols, kernels.PanelWidth) }

func (w *worker) decode(m codecs.Matrix, firstRow, rows int) {
	w.decoded = kernels.Resize(w.decoded, rows*m.Shape().Cols)
	m.ReadRows(w.decoded, firstRow)
}

// An operand is some tokens' activations in the form that a linear reads.
type operand struct {
	tokens int
	floats []float32
	packed kernels.Inputs
}

// set keeps x itself if the product is in float32.
func (o *operand) set(x []float32, cols int, inFloat32 bool) {
	o.tokens = len(x) / cols
	if inFloat32 {
		o.floats = x
	} else {
		o.packed.Pack(x, cols)
	}
}

// multiply returns the products of x with some of l's rows, without the bias,
// in dst's storage if that is large enough.
func (w *worker) multiply(dst []float32, x *operand, l *linear, firstRow, rows int) []float32 {
	stride := kernels.RoundUp(rows, kernels.PanelWidth)
	dst = kernels.Resize(dst, kernels.RoundUp(x.tokens, kernels.TileTokens)*stride)
	if l.float32 {
		w.floatProduct.SetInputs(x.floats, l.Cols)
		for at, run := 0, rowsAtOnce(l.Cols); at < rows; at += run {
			w.decode(l.matrix, firstRow+at, min(run, rows-at))
			w.floatProduct.Apply(dst[at:], rows, w.decoded)
		}
		return dst[:x.tokens*rows]
	}
	kernels.Multiply(dst, stride, &x.packed, &l.panels, firstRow, rows)
	for token := 1; stride != rows && token < x.tokens; token++ {
		copy(dst[token*rows:], dst[token*stride:][:rows])
	}
	return dst[:x.tokens*rows]
}

// A target is a linear, and where its outputs go.
type target struct {
	*linear
	outputs *[]float32
}

// project applies linears to the rows of x, which is packed once for all that round it alike.
func (w *worker) project(x []float32, expert int, targets ...target) {
	if observe := w.options.Observe; observe != nil {
		var names []string
		for _, t := range targets {
			names = append(names, t.name)
		}
		w.commits = append(w.commits, observe(slices.Compact(names), expert, x, targets[0].Cols))
	}
	select {
	case <-w.stopped:
		// A whole tile of a large model takes seconds.
		for _, t := range targets {
			*t.outputs = kernels.Resize(*t.outputs, len(x)/t.Cols*t.Rows)
		}
		return
	default:
	}
	for i, t := range targets {
		if i == 0 || t.int8Block != targets[i-1].int8Block {
			inputs := x
			if t.int8Block > 0 {
				w.rounded = append(w.rounded[:0], x...)
				inputs = w.rounded
				roundRows(inputs, t.Cols, t.int8Block)
			}
			w.operand.set(inputs, t.Cols, t.float32)
		}
		*t.outputs = w.multiply(*t.outputs, &w.operand, t.linear, 0, t.Rows)
		addToRows(*t.outputs, t.bias, 1)
	}
}

func roundRows(x []float32, cols, block int) {
	for row := range slices.Chunk(x, cols) {
		kernels.RoundInt8(row, block)
	}
}

// addToRows adds factor*row, unless row is empty, to every row of x.
func addToRows(x, row []float32, factor float32) {
	for ; len(row) > 0 && len(x) > 0; x = x[len(row):] {
		kernels.AddScaled(x[:len(row)], row, factor)
	}
}

// normalize takes rows as long as the norm's weight. dst may be x, and must be if n may be absent.
func (t *Transformer) normalize(dst, x []float32, n norm) {
	for at, cols := 0, len(n.weight); cols > 0 && at < len(x); at += cols {
		kernels.Normalize(dst[at:at+cols], x[at:], n.weight, t.NormEpsilon, t.CentredNorm)
		addToRows(dst[at:at+cols], n.bias, 1)
	}
}
