package codecs

import "qeval/codecs/internal/ggml"

// The variants of iq2_xxs: with one scale a row, with a learned codebook, or both. No GGUF can hold them.

func init() {
	RegisterParser("iq2_xxs", parseIQ2XXS)
	registerSpellings("iq2_xxs:row")
}

func parseIQ2XXS(texts []string) (Codec, error) {
	options, err := pick(texts, choice{"", "row"}, choice{"", "codebook=FILE"})
	if err != nil {
		return nil, err
	}
	format := ggml.IQ2XXS
	if options[1].form != "" {
		book, err := readCodebook(options[1].path)
		if err != nil {
			return nil, err
		}
		format = book.format()
	}
	c := iq2xxsVariant(format, spell("iq2_xxs", options))
	if options[0].form == "row" {
		return &rowScaledCodec{ggml.RowScaled{Blocks: format}, c.Info()}, nil
	}
	return c, nil
}

func iq2xxsVariant(format *ggml.Format, name string) Codec {
	c := newGGMLCodec(format, "variants", "iq4_nl")
	c.info.Name, c.info.Origin = name, "after ggml's iq2_xxs"
	return c
}

type rowScaledCodec struct {
	ggml.RowScaled
	info Info
}

func (c *rowScaledCodec) Info() Info { return c.info }

func (c *rowScaledCodec) Size(shape Shape) int { return shape.Rows * c.RowScaled.Size(shape.Cols) }

func (c *rowScaledCodec) Encode(dst []byte, in Input) error {
	return outOfRange(c.RowScaled.Encode(dst, in.Values, in.Importance, in.Cols))
}

func (c *rowScaledCodec) Decode(dst []float32, src []byte, shape Shape, firstRow int) {
	c.RowScaled.Decode(dst, src[c.Size(Shape{firstRow, shape.Cols}):], shape.Cols)
}

func (c *rowScaledCodec) Step() int { return c.Blocks.Step() }
