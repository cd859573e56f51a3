package codecs

import (
	"math"

	"qeval/kernels"
)

// A nestedCodec has codes of 4 bits, and scales that are themselves quantized, to a byte, with statistics of
// the whole tensor. It stores all the codes, then all the scales' bytes, then those statistics.
type nestedCodec struct {
	info   Info
	levels *kernels.Table
	round  func(codes []byte, scaled []float32)
	scales nestedScales
}

// nestedScales is the second level of a nestedCodec.
type nestedScales interface {
	// trailer is the size of the statistics for so many groups.
	trailer(groups int) int
	// encode stores the scales of groups whose largest magnitudes are peaks,
	// and replaces each peak with what its weights are multiplied by before rounding.
	encode(codes, trailer []byte, peaks []float32) error
	// decode fills dst with the scales from first on.
	decode(dst []float32, codes, trailer []byte, first int)
}

func (c *nestedCodec) Info() Info { return c.info }

func (c *nestedCodec) Size(shape Shape) int {
	groups := shape.Len() / c.info.Block
	return shape.Len()/2 + groups + c.scales.trailer(groups)
}

func (c *nestedCodec) parts(data []byte, shape Shape) (codes, scales, trailer []byte) {
	n, groups := shape.Len()/2, shape.Len()/c.info.Block
	return data[:n], data[n : n+groups], data[n+groups:]
}

func (c *nestedCodec) Encode(dst []byte, in Input) error {
	codes, scales, trailer := c.parts(dst, in.Shape)
	group, across := c.info.Block, in.Cols/c.info.Block
	factors := make([]float32, in.Rows*across)
	inRuns(in.Shape, in.Threads, func(run Run) {
		var lows []float32
		defer borrow(run.Rows*across, &lows).release()
		clear(lows)
		highs := factors[run.First*across:]
		kernels.WidenRanges(lows, highs, in.Values[run.First*in.Cols:][:run.Len()], group)
		for i, low := range lows {
			highs[i] = peak(low, highs[i])
		}
	})
	if err := c.scales.encode(scales, trailer, factors); err != nil {
		return err
	}
	noOffsets := make([]float32, across)
	codeRows(codes, in.Cols/2, Floats{in.Shape, in.Values}, 4, in.Threads, func(scaled, values []float32, row int) {
		kernels.MultiplyGroups(scaled, values, group, factors[row*across:], noOffsets)
	}, c.round)
	return nil
}

func (c *nestedCodec) Decode(dst []float32, src []byte, shape Shape, firstRow int) {
	codes, scaleCodes, trailer := c.parts(src, shape)
	first := firstRow * shape.Cols
	var scales []float32
	defer borrow(len(dst)/c.info.Block, &scales).release()
	c.scales.decode(scales, scaleCodes, trailer, first/c.info.Block)
	c.levels.Decode(dst, codes[first/2:], c.info.Block, scales)
}

// reciprocal is a/b, or 0 where b is too small for that to be finite, so that such weights round to zero.
func reciprocal(a, b float32) float32 {
	if q := a / b; q <= math.MaxFloat32 {
		return q
	}
	return 0
}
