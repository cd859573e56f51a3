package codecs

import (
	"fmt"

	"qeval/codecs/internal/ggml"
)

func init() {
	const k, iq, small, ternary = "k-quants", "i-quants", "legacy", "ternary"
	for _, c := range []*ggmlCodec{
		{ggml.Q4_0, small, ""}, {ggml.Q4_1, small, ""}, {ggml.Q5_0, small, ""}, {ggml.Q5_1, small, ""}, {ggml.Q8_0, small, ""},
		{ggml.Q2K, k, "q4_0"}, {ggml.Q3K, k, "q4_0"}, {ggml.Q4K, k, "q5_0"}, {ggml.Q5K, k, "q5_1"}, {ggml.Q6K, k, "q8_0"},
		{ggml.IQ1S, iq, "iq4_nl"}, {ggml.IQ1M, iq, "iq4_nl"},
		{ggml.IQ2XXS, iq, "iq4_nl"}, {ggml.IQ2XS, iq, "iq4_nl"}, {ggml.IQ2S, iq, "iq4_nl"},
		{ggml.IQ3XXS, iq, "iq4_nl"}, {ggml.IQ3S, iq, "iq4_nl"}, {ggml.IQ4XS, iq, "iq4_nl"}, {ggml.IQ4NL, iq, ""},
		{ggml.TQ1_0, ternary, "q4_0"}, {ggml.TQ2_0, ternary, "q4_0"}, {ggml.Q1_0, ternary, "q4_0"}, {ggml.Q2_0, ternary, "q4_0"},
		{ggml.MXFP4, "fp4", ""}, {ggml.NVFP4, "fp4", "q8_0"},
	} {
		Register(c)
	}
}

// ggmlCodec is one of GGML's quantized types. Its Format makes it a Rounder.
type ggmlCodec struct {
	*ggml.Format
	family, fallback string
}

func (c *ggmlCodec) Info() Info {
	return Info{
		Name: c.Name, Family: c.family, Origin: "ggml", Block: c.Weights,
		RowWise: true, UsesImportance: c.UsesImportance(), Fallback: c.fallback,
	}
}

func (c *ggmlCodec) Size(shape Shape) int { return shape.Len() / c.Weights * c.Bytes }

func (c *ggmlCodec) Encode(dst []byte, in Input) error {
	return outOfRange(c.Format.Encode(dst, in.Values, in.Importance))
}

func (c *ggmlCodec) Decode(dst []float32, src []byte, shape Shape, firstRow int) {
	c.Dequantize(dst, src[c.Size(Shape{firstRow, shape.Cols}):])
}

// outOfRange marks an encoder's error, which is always about a scale.
func outOfRange(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrRange, err)
}
