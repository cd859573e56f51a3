package codecs

import (
	"fmt"
	"math"

	"qeval/kernels"
)

func init() {
	RegisterParser("i2_s", func(texts []string) (Codec, error) {
		options, err := pick(texts, choice{"x86", "arm", "seq"})
		if err != nil {
			return nil, err
		}
		return i2sCodec{spell("i2_s", options, "x86"), map[string]int{"x86": 128, "arm": 64, "seq": sequential}[options[0].form]}, nil
	})
	registerSpellings("i2_s", "i2_s:arm", "i2_s:seq")
}

// i2sCodec is BitNet b1.58's I2_S: the codes 0, 1 and 2 are -1, 0 and 1 times the tensor's mean magnitude.
// Blocks run through the flattened tensor, and the quarters of a block share its bytes, the first at the top.
type i2sCodec struct {
	name  string
	block int
}

const (
	// sequential is the block of the layout that packs codes in order, and stores a divisor in place of a trailer.
	sequential = 4
	// i2sTrailer is the bytes after the codes, which start with the float32 scale.
	i2sTrailer    = 32
	i2sLeastScale = 1e-5
	// i2sChunk is how many weights are worked on at once: whole blocks, within the cache.
	i2sChunk = 4096
)

func (c i2sCodec) Info() Info {
	return Info{Name: c.name, Family: "bitnet", Origin: "Microsoft BitNet", Block: 4}
}

// codeBytes pads a last block that the tensor does not fill.
func (c i2sCodec) codeBytes(shape Shape) int { return divideUp(shape.Len(), c.block) * c.block / 4 }

func (c i2sCodec) Size(shape Shape) int {
	if c.block == sequential {
		return c.codeBytes(shape) + 4
	}
	return c.codeBytes(shape) + i2sTrailer
}

func (c i2sCodec) scale(src []byte, shape Shape) float32 {
	stored := float32At(src[c.codeBytes(shape):])
	if c.block == sequential {
		return 1 / stored
	}
	return stored
}

func (c i2sCodec) Encode(dst []byte, in Input) error {
	scale := max(meanMagnitude(in.Values), i2sLeastScale)
	if scale > math.MaxFloat32/4 {
		return fmt.Errorf("%w: their magnitudes overflow float32", ErrRange)
	}
	trailer := dst[c.codeBytes(in.Shape):]
	clear(trailer)
	if c.block == sequential {
		putFloat32(trailer, 1/scale)
	} else {
		putFloat32(trailer, scale)
	}

	inRuns(Shape{divideUp(in.Len(), i2sChunk), i2sChunk}, in.Threads, func(run Run) {
		var scaled []float32
		w := borrow(i2sChunk, &scaled)
		defer w.release()
		for first := run.First * i2sChunk; first < (run.First+run.Rows)*i2sChunk; first += i2sChunk {
			values := in.Values[first:min(in.Len(), first+i2sChunk)]
			codes := w.codes(divideUp(len(values), c.block) * c.block)
			kernels.DivideGroups(scaled, values, len(values), []float32{scale}, justZero)
			clear(scaled[len(values):])
			kernels.RoundToRange(codes, scaled[:len(codes)], -1, 1)
			if c.block == sequential {
				kernels.PackCodes(dst[first/4:], codes, 2)
			} else {
				kernels.PackQuarters(dst[first/4:], codes, c.block)
			}
		}
	})
	return nil
}

func (c i2sCodec) Decode(dst []float32, src []byte, shape Shape, firstRow int) {
	first, scale := firstRow*shape.Cols, c.scale(src, shape)
	if c.block == sequential {
		kernels.Packed{Bytes: src[first/4:], Bits: 2}.Affine(dst, len(dst), []float32{scale}, justOne)
		return
	}
	var block [128]float32
	for len(dst) > 0 {
		skipped := first % c.block
		from, n := src[(first-skipped)/4:], len(dst)/c.block*c.block
		if skipped == 0 && n > 0 {
			kernels.TernaryQuarters(dst[:n], from, c.block, scale)
		} else {
			kernels.TernaryQuarters(block[:c.block], from, c.block, scale)
			n = copy(dst, block[skipped:c.block])
		}
		dst, first = dst[n:], first+n
	}
}

func (c i2sCodec) Multiply(a *kernels.Activations, src []byte, shape Shape, x []float32, rounded bool) RowProducts {
	format, scale := kernels.Linear{Bits: 2, Group: shape.Cols, EvenlySpaced: true}, c.scale(src, shape)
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
