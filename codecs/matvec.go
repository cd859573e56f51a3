package codecs

import (
	"bytes"
	"fmt"
	"slices"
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

// jobWeights is enough work to be worth waking a thread for, and to let the memory reach its speed.
const jobWeights = 1 << 20

func (rows RowProducts) inParallel(dst []float32, shape Shape, threads int) {
	perJob := 4 * divideUp(jobWeights, 4*max(1, shape.Cols))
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

func (c *floatCodec) Multiply(a *kernels.Activations, src []byte, shape Shape, x []float32, _ bool) RowProducts {
	a.Set(x, 0)
	return func(dst []float32, firstRow int) { c.matvec(dst, src[c.width*firstRow*shape.Cols:], a.Values()) }
}

func (c *ggmlCodec) Multiply(a *kernels.Activations, src []byte, shape Shape, x []float32, rounded bool) RowProducts {
	c.Prepare(a, x, rounded)
	return func(dst []float32, firstRow int) { c.Matvec(dst, src[c.Size(Shape{firstRow, shape.Cols}):], a) }
}

func (c *tiledCodec) Multiply(a *kernels.Activations, src []byte, shape Shape, x []float32, rounded bool) RowProducts {
	t := c.tiling(shape)
	format := kernels.Linear{Bits: c.bits, Group: t.group}
	if c.levels != nil || !format.Prepare(a, x, rounded) {
		return nil
	}
	return func(dst []float32, firstRow int) {
		format.Matvec(dst, src, a, func(row int, scales, zeros []float32) int {
			row += firstRow
			b := t.bandOf(src, shape, row)
			c.scale.widen(scales, b.scales)
			// A zero point that is not stored is the same for every row.
			if c.zeroBits > 0 || zeros[0] != c.zero {
				c.loadZeros(zeros, b.zeros)
			}
			return cap(src) - cap(b.codes) + (row-b.firstRow)*t.rowBytes
		})
	}
}

func (c i2sCodec) Multiply(a *kernels.Activations, src []byte, shape Shape, x []float32, rounded bool) RowProducts {
	format, scale := kernels.Linear{Bits: 2, Group: shape.Cols}, c.scale(src, shape)
	if c.block != sequential {
		format.Quarters = c.block
	}
	if !format.Prepare(a, x, rounded) {
		return nil
	}
	return func(dst []float32, firstRow int) {
		format.Matvec(dst, src, a, func(row int, scales, zeros []float32) int {
			scales[0], zeros[0] = scale, 1
			return (firstRow + row) * shape.Cols / 4
		})
	}
}

// Multiply takes planes 0-3 and planes 4-7 in a pass each, and adds the second at 1/81.
func (c planesCodec) Multiply(a *kernels.Activations, src []byte, shape Shape, x []float32, rounded bool) RowProducts {
	a.PreparePlanes(x, kernels.RoundingBlock(rounded, 32))
	return c.rowProducts(a, 1, src, shape, c.planes)
}

// rowProducts multiplies by so many of the planes, with activations that count in unit.
func (c planesCodec) rowProducts(a *kernels.Activations, unit float32, src []byte, shape Shape, planes int) RowProducts {
	// A pass takes a run of rows, or one row where digits of zero must stand in for missing planes.
	run, zeroDigits := 512, []byte(nil)
	if planes%4 != 0 {
		run, zeroDigits = 1, bytes.Repeat([]byte{0x55}, shape.Cols/4)
	}
	pass := func(dst []float32, first, row int) {
		four := [4][]byte{zeroDigits, zeroDigits, zeroDigits, zeroDigits}
		for p := range min(4, planes-first) {
			four[p] = c.plane(src, shape, first+p, row)[:len(dst)*shape.Cols/4]
		}
		kernels.FourPlanes(dst, four, a)
	}
	return func(dst []float32, row int) {
		var scratch []float32
		defer borrow(min(run, len(dst)), &scratch).release()
		for sums := range slices.Chunk(dst, run) {
			other := scratch[:len(sums)]
			if pass(sums, 0, row); planes > 4 {
				pass(other, 4, row)
				for i, low := range other {
					sums[i] += low / 81
				}
			}
			kernels.F16ToF32(other, c.rowScales(src, shape, row))
			for i, scale := range other {
				sums[i] *= scale * (unit / 27)
			}
			row += len(sums)
		}
	}
}
