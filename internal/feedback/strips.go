package feedback

import (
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
