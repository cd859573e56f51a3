package codecs

import (
	"context"
	"fmt"
	"math"

	"qeval/kernels"
)

// A tiledCodec cuts a matrix into tiles that each have a scale and perhaps a zero point. A weight is
// scale*(code-zero), or scale*levels[code]. The rows of one line of tiles are a band, and a band is stored
// as the packed codes of each of its rows, padded to a byte, then its scales, then its packed zero points.
type tiledCodec struct {
	info Info
	bits int
	// tile is the shape that shares a scale. A side of 0 is the matrix's.
	tile  Shape
	scale *floatCodec
	// zeroBits is the size of a stored zero point: 0 for none, bits for a code, or 16 for an f16.
	zeroBits int
	// zero is the zero point where none is stored.
	zero float32
	// levels gives each code's value, or is nil for evenly spaced codes.
	levels *kernels.Table

	// reach bounds a weight's magnitude, in scales.
	reach float32
	// scaleFor gives a tile's scale from its range, which includes zero.
	scaleFor func(low, high float32) float32
	// round turns weights that were divided by their scale into codes. With evenly spaced codes,
	// it takes them offset by the zero point, counted so that the lowest code is -2^(bits-1).
	round func(codes []byte, scaled []float32)
}

// tileOf reads the option that says what shares a scale.
func tileOf(o option) Shape {
	return map[string]Shape{"row": {Rows: 1}, "col": {Cols: 1}, "gN": {1, o.number}, "bN": {o.number, o.number}}[o.form]
}

// smallestFallbackGroup is where halving a group stops, as scales would start to outweigh codes.
const smallestFallbackGroup = 32

// describe completes the codec's Info. Its name is head and options, of which the first gives the tile.
// A group that does not divide a row falls back to half of it, and at last to lastResort, if that is set.
func (c *tiledCodec) describe(head string, options []option, lastResort string, defaults ...string) {
	c.tile = tileOf(options[0])
	c.info.Name, c.info.Block, c.info.RowWise = spell(head, options, defaults...), 1, c.tile.Rows == 1
	if options[0].form != "gN" {
		return
	}
	c.info.Block = c.tile.Cols
	smaller := option{form: lastResort}
	if half := c.tile.Cols / 2; c.tile.Cols%2 == 0 && half >= smallestFallbackGroup {
		smaller = option{form: "gN", number: half}
	}
	if smaller.form != "" {
		c.info.Fallback = spell(head, append([]option{smaller}, options[1:]...), defaults...)
	}
}

// withRounder returns the codec, as a Rounder if it can be one.
func (c *tiledCodec) withRounder() Codec {
	if c.info.RowWise {
		return tiledRounder{c}
	}
	return c
}

// tiling is where things are in a matrix of one shape.
type tiling struct {
	// height and group are the sides of a whole tile, and across is the tiles in a band.
	height, group, across int
	// The bytes of one row's codes, and of one band's scales and zero points.
	rowBytes, scaleBytes, zeroBytes int
}

func (c *tiledCodec) tiling(shape Shape) tiling {
	side := func(tile, whole int) int {
		if tile == 0 {
			tile = whole
		}
		return max(1, min(tile, whole))
	}
	t := tiling{height: side(c.tile.Rows, shape.Rows), group: side(c.tile.Cols, shape.Cols)}
	t.across = divideUp(shape.Cols, t.group)
	t.rowBytes, t.scaleBytes, t.zeroBytes = divideUp(shape.Cols*c.bits, 8), t.across*c.scale.width, divideUp(t.across*c.zeroBits, 8)
	return t
}

// band is the parts of one band's bytes.
type band struct {
	firstRow, rows       int
	codes, scales, zeros []byte
}

// bandOf finds the band that holds a row.
func (t tiling) bandOf(data []byte, shape Shape, row int) band {
	index := row / t.height
	b := band{firstRow: index * t.height, rows: min(t.height, shape.Rows-index*t.height)}
	data = data[b.firstRow*t.rowBytes+index*(t.scaleBytes+t.zeroBytes):]
	b.codes, data = data[:b.rows*t.rowBytes], data[b.rows*t.rowBytes:]
	b.scales, b.zeros = data[:t.scaleBytes], data[t.scaleBytes:][:t.zeroBytes]
	return b
}

func (c *tiledCodec) Info() Info { return c.info }

func (c *tiledCodec) Size(shape Shape) int {
	t := c.tiling(shape)
	return shape.Rows*t.rowBytes + divideUp(shape.Rows, t.height)*(t.scaleBytes+t.zeroBytes)
}

func (c *tiledCodec) Encode(dst []byte, in Input) error {
	t := c.tiling(in.Shape)
	if t.height == 1 {
		return c.encodeBands(dst, in, t, 0, in.Rows, 1)
	}
	bands := divideUp(in.Rows, t.height)
	if bands == 1 {
		return c.encodeBands(dst, in, t, 0, in.Rows, in.Threads)
	}
	return EachRun(context.Background(), Shape{bands, t.height * in.Cols}, in.Threads, func(_ int, run Run) error {
		return c.encodeBands(dst, in, t, run.First*t.height, min(in.Rows, (run.First+run.Rows)*t.height), 1)
	})
}

func (c *tiledCodec) encodeBands(dst []byte, in Input, t tiling, firstRow, endRow, threads int) error {
	var lows, highs, scales, offsets []float32
	w := borrow(t.across, &lows, &highs, &scales, &offsets)
	defer w.release()
	for row := firstRow; row < endRow; row += t.height {
		b := t.bandOf(dst, in.Shape, row)
		values := in.Values[row*in.Cols:][:b.rows*in.Cols]
		clear(lows)
		clear(highs)
		for at := 0; at < len(values); at += in.Cols {
			kernels.WidenRanges(lows, highs, values[at:at+in.Cols], t.group)
		}
		if c.bits == 1 {
			c.oneBitScales(scales, values, in.Cols, t.group)
		} else {
			for i := range scales {
				scales[i] = c.scaleFor(lows[i], highs[i])
			}
		}
		if err := c.storeScales(b.scales, scales); err != nil {
			return err
		}
		if c.zeroBits > 0 {
			zeros := w.codes(t.across)
			c.chooseZeros(zeros, scales, lows, highs)
			kernels.PackCodes(b.zeros, zeros, c.bits)
		}
		c.loadZeros(offsets, b.zeros)
		for i, scale := range scales {
			scales[i], offsets[i] = divisor(scale), c.offset(offsets[i])
		}

		divide := func(scaled, values []float32, _ int) { kernels.DivideGroups(scaled, values, t.group, scales, offsets) }
		codeRows(b.codes, t.rowBytes, Floats{Shape{b.rows, in.Cols}, values}, c.bits, threads, divide, c.round)
	}
	return nil
}

// storeScales writes scales, and replaces them with what was stored.
func (c *tiledCodec) storeScales(dst []byte, scales []float32) error {
	largest := kernels.LargestMagnitude(scales)
	if largest > c.scale.largest || largest*c.reach > math.MaxFloat32 {
		return fmt.Errorf("%w: they need a scale of %g, in %s", ErrRange, largest, c.scale.name)
	}
	c.scale.narrow(dst, scales)
	c.scale.widen(scales, dst)
	return nil
}

// offset is what round expects to have been added for a zero point.
func (c *tiledCodec) offset(zero float32) float32 {
	if c.levels != nil {
		return 0
	}
	return zero + lowestCode(c.bits)
}

func (c *tiledCodec) loadZeros(zeros []float32, src []byte) {
	switch c.zeroBits {
	case 0:
		for i := range zeros {
			zeros[i] = c.zero
		}
	case 16:
		kernels.F16ToF32(zeros, src)
	default:
		unscaled(zeros, kernels.Packed{Bytes: src, Bits: c.zeroBits})
	}
}

func (c *tiledCodec) Decode(dst []float32, src []byte, shape Shape, firstRow int) {
	t := c.tiling(shape)
	var scales, zeros, noOffsets []float32
	defer borrow(t.across, &scales, &zeros, &noOffsets).release()
	var b band
	for row := firstRow; len(dst) > 0; row, dst = row+1, dst[shape.Cols:] {
		if row >= b.firstRow+b.rows {
			b = t.bandOf(src, shape, row)
			c.scale.widen(scales, b.scales)
			if c.levels == nil {
				c.loadZeros(zeros, b.zeros)
			}
			clear(noOffsets)
		}
		out, codes := dst[:shape.Cols], kernels.Packed{Bytes: b.codes[(row-b.firstRow)*t.rowBytes:], Bits: c.bits}
		switch {
		case c.levels != nil:
			c.levels.Decode(out, codes.Bytes, t.group, scales)
		case t.group == 1:
			unscaled(out, codes)
			kernels.AddScaled(out, zeros, -1)
			kernels.MultiplyGroups(out, out, 1, scales, noOffsets)
		default:
			codes.Affine(out, t.group, scales, zeros)
		}
	}
}

func (c *tiledCodec) Multiply(a *kernels.Activations, src []byte, shape Shape, x []float32, rounded bool) RowProducts {
	t := c.tiling(shape)
	format := kernels.Linear{Bits: c.bits, Group: t.group, EvenlySpaced: t.height == 1 || t.height == shape.Rows}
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

// tiledRounder is a tiledCodec whose bands are single rows.
type tiledRounder struct{ *tiledCodec }

func (tiledRounder) Step() int { return 1 }

func (c tiledRounder) Round(row []byte, column int, values, _ []float32) {
	shape := Shape{1, c.columnsIn(len(row))}
	t := c.tiling(shape)
	b, tile, weight := t.bandOf(row, shape, 0), column/t.group, values[0]

	// The caller's memory is the scratch space, as anything else would be allocated on each call.
	c.scale.widen(values, b.scales[tile*c.scale.width:])
	scale, zero := values[0], c.zero
	if c.zeroBits > 0 {
		zero = float32(kernels.Packed{Bytes: b.zeros, Bits: c.zeroBits}.At(tile))
	}
	values[0] = weight/divisor(scale) + c.offset(zero)
	borrowed := row[0]
	c.round(row[:1], values)
	code := int(row[0])
	row[0] = borrowed

	kernels.Packed{Bytes: b.codes, Bits: c.bits}.Set(column, code)
	if c.levels != nil {
		values[0] = scale * c.levels.Values[code]
	} else {
		values[0] = scale * (float32(code) - zero)
	}
}

// columnsIn returns a row length whose bytes lie as those of any row of that size do.
func (c tiledRounder) columnsIn(size int) int {
	if c.tile.Cols == 0 {
		return (size - c.scale.width - divideUp(c.zeroBits, 8)) * 8 / c.bits
	}
	// The padding of the codes and of the zero points is under 16 bits, and a group takes more.
	return size * 8 / (c.tile.Cols*c.bits + 8*c.scale.width + c.zeroBits) * c.tile.Cols
}
