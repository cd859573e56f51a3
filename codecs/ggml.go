package codecs

import (
	"fmt"

	"qeval/codecs/internal/ggml"
	"qeval/kernels"
)

func init() {
	register := func(family, fallback string, formats ...*ggml.Format) {
		for _, f := range formats {
			Register(newGGMLCodec(f, family, fallback))
		}
	}
	register("legacy", "", ggml.Q4_0, ggml.Q4_1, ggml.Q5_0, ggml.Q5_1, ggml.Q8_0)
	register("k-quants", "q4_0", ggml.Q2K, ggml.Q3K)
	register("k-quants", "q5_0", ggml.Q4K)
	register("k-quants", "q5_1", ggml.Q5K)
	register("k-quants", "q8_0", ggml.Q6K)
	register("i-quants", "iq4_nl", ggml.IQ1S, ggml.IQ1M, ggml.IQ2XXS, ggml.IQ2XS, ggml.IQ2S, ggml.IQ3XXS, ggml.IQ3S, ggml.IQ4XS)
	register("i-quants", "", ggml.IQ4NL)
	register("ternary", "q4_0", ggml.TQ1_0, ggml.TQ2_0, ggml.Q1_0, ggml.Q2_0)
	register("fp4", "", ggml.MXFP4)
	register("fp4", "q8_0", ggml.NVFP4)
}

// ggmlCodec is one of GGML's quantized types. Its Format makes it a Rounder.
type ggmlCodec struct {
	*ggml.Format
	info Info
}

func newGGMLCodec(f *ggml.Format, family, fallback string) *ggmlCodec {
	return &ggmlCodec{f, Info{
		Name: f.Name, Family: family, Origin: "ggml", Block: f.Weights,
		RowWise: true, UsesImportance: f.UsesImportance(), Fallback: fallback,
	}}
}

func (c *ggmlCodec) Info() Info { return c.info }

func (c *ggmlCodec) Size(shape Shape) int { return c.Format.Size(shape.Len()) }

func (c *ggmlCodec) Encode(dst []byte, in Input) error {
	return outOfRange(c.Format.Encode(dst, in.Values, in.Importance))
}

func (c *ggmlCodec) Decode(dst []float32, src []byte, shape Shape, firstRow int) {
	c.Dequantize(dst, src[c.Format.Size(firstRow*shape.Cols):])
}

func (c *ggmlCodec) Multiply(a *kernels.Activations, src []byte, shape Shape, x []float32, rounded bool) RowProducts {
	c.Prepare(a, x, rounded)
	return func(dst []float32, firstRow int) { c.Matvec(dst, src[c.Size(Shape{firstRow, shape.Cols}):], a) }
}

// outOfRange marks an encoder's error, which is always about a scale.
func outOfRange(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrRange, err)
}
