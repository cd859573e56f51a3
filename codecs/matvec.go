package codecs

import (
	"fmt"
	"sync"

	"qeval/kernels"
)

// RowProducts sets dst to the products of a vector with a matrix's rows, from firstRow on.
// It is safe for concurrent use.
type RowProducts func(dst []float32, firstRow int)

// A Multiplier is a Codec that multiplies straight from its bytes.
// Any other codec's rows are decoded into the cache first.
type Multiplier interface {
	Codec
	// Multiply readies x in a, rounded to 8 bits in blocks of Int8Block if asked, for products with
	// the matrix stored in src. It returns nil if it has no kernel for the shape.
	Multiply(a *kernels.Activations, src []byte, shape Shape, x []float32, rounded bool) RowProducts
}

// Int8Block is how many activations share a scale when they are rounded to 8 bits for c. As in llama.cpp's CPU back end,
// that is 256 for GGML's types of 256 weights and their variants, and 0, for no rounding, for floats. For all else it is 32.
func Int8Block(c Codec) int {
	switch c := c.(type) {
	case *floatCodec:
		return 0
	case *ggmlCodec:
		return c.Int8Block()
	case *rowScaledCodec:
		return c.Blocks.Int8Block()
	}
	return 32
}

// A Product is a matrix and a vector, ready to be multiplied. Its zero value is ready for Prepare,
// and preparing it again reuses its memory.
type Product struct {
	activations kernels.Activations
	rows        RowProducts
	shape       Shape
}

// Prepare readies the product of m with a copy of x, which is rounded to 8 bits if asked.
func (p *Product) Prepare(m Encoded, x []float32, rounded bool) {
	if len(x) != m.Size.Cols {
		panic(fmt.Sprintf("codecs: a vector of %d values for rows of %d", len(x), m.Size.Cols))
	}
	p.rows, p.shape = nil, m.Size
	if fused, ok := m.Codec.(Multiplier); ok {
		p.rows = fused.Multiply(&p.activations, m.Bytes, m.Size, x, rounded)
	}
	if p.rows == nil {
		p.activations.Set(x, kernels.RoundingBlock(rounded, Int8Block(m.Codec)))
		p.rows = func(dst []float32, firstRow int) {
			kernels.MatvecUnpacked(dst, &p.activations, func(rows []float32, first int) { m.ReadRows(rows, firstRow+first) })
		}
	}
}

// Into sets dst to the product, a value for each row. The values do not depend on threads.
func (p *Product) Into(dst []float32, threads int) { p.rows.inParallel(dst, p.shape, threads) }

// A job has at least enough weights to be worth waking a thread for. Memory is slow at the start of each, so they grow while
// the threads can still be kept level, but not so far that a kernel's runs of rows come to collide in the cache.
const leastJobWeights, mostJobWeights = 1 << 20, 1 << 23

func (rows RowProducts) inParallel(dst []float32, shape Shape, threads int) {
	weights := min(max(leastJobWeights, shape.Len()/(4*kernels.Threads(threads))), mostJobWeights)
	// Four runs of an odd number of rows do not all cross pages at once.
	perJob := 4 * (divideUp(weights, 4*max(1, shape.Cols)) | 1)
	kernels.Parallel(threads, divideUp(shape.Rows, perJob), func(_, job int) {
		rows(dst[job*perJob:min(shape.Rows, (job+1)*perJob)], job*perJob)
	})
}

var products = sync.Pool{New: func() any { return new(Product) }}

// Matvec sets dst to m times x.
func Matvec(dst []float32, m Encoded, x []float32, threads int) { matvec(dst, m, x, false, threads) }

// MatvecInt8 is Matvec with x rounded to 8 bits, as kernels.RoundInt8 does in blocks of Int8Block.
func MatvecInt8(dst []float32, m Encoded, x []float32, threads int) { matvec(dst, m, x, true, threads) }

func matvec(dst []float32, m Encoded, x []float32, rounded bool, threads int) {
	p := products.Get().(*Product)
	defer products.Put(p)
	p.Prepare(m, x, rounded)
	p.Into(dst, threads)
	p.rows = nil
}
