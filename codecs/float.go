package codecs

import (
	"fmt"
	"math"

	"qeval/kernels"
)

// The plain floating-point codecs.
var F32, F16, BF16 Codec = f32, f16, bf16

var (
	f32  = &floatCodec{"f32", "IEEE 754", 4, math.MaxFloat32, f32ToBytes, bytesToF32, kernels.MatvecF32}
	f16  = &floatCodec{"f16", "IEEE 754", 2, largestForF16, kernels.F32ToF16, kernels.F16ToF32, kernels.MatvecF16}
	bf16 = &floatCodec{"bf16", "Google Brain", 2, largestForBF16, kernels.F32ToBF16, kernels.BF16ToF32, kernels.MatvecBF16}
)

// The largest float32 values that do not round to infinity.
const (
	largestForF16  = 65520 - 0x1p-8
	largestForBF16 = 0x1.fefffep127
)

func init() {
	Register(F32)
	Register(F16)
	Register(BF16)
}

// A floatCodec stores each value alone in width bytes. Other codecs keep their scales in one.
type floatCodec struct {
	name, origin string
	width        int
	largest      float32
	narrow       func(dst []byte, src []float32)
	widen        func(dst []float32, src []byte)
	matvec       func(dst []float32, src []byte, x []float32)
}

func (c *floatCodec) Info() Info {
	return Info{Name: c.name, Family: "float", Origin: c.origin, Block: 1, RowWise: true}
}

func (c *floatCodec) Size(shape Shape) int { return c.width * shape.Len() }

func (c *floatCodec) Encode(dst []byte, in Input) error {
	if peak := kernels.LargestMagnitude(in.Values); peak > c.largest {
		return fmt.Errorf("%w: %g overflows %s", ErrRange, peak, c.name)
	}
	c.narrow(dst, in.Values)
	return nil
}

func (c *floatCodec) Decode(dst []float32, src []byte, shape Shape, firstRow int) {
	c.widen(dst, src[c.width*firstRow*shape.Cols:][:c.width*len(dst)])
}

func f32ToBytes(dst []byte, src []float32) { copy(dst, kernels.FloatBytes(src)) }

func bytesToF32(dst []float32, src []byte) { copy(kernels.FloatBytes(dst), src) }

func (c *floatCodec) Multiply(a *kernels.Activations, src []byte, shape Shape, x []float32, _ bool) RowProducts {
	a.Set(x, 0)
	return func(dst []float32, firstRow int) { c.matvec(dst, src[c.width*firstRow*shape.Cols:], a.Values()) }
}
