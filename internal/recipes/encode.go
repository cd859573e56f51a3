package recipes

import (
	"context"
	"fmt"
	"math"
	"slices"

	"qeval/codecs"
	"qeval/internal/importance"
	"qeval/internal/weights"
)

// usesImportance leaves out an embedding that is only looked up: it has no inputs.
func (p Plan) usesImportance(c Choice) bool {
	return c.Changes() && c.Codec.Info().UsesImportance && roleOf(c.Source.Name, p.tied) != embedding
}

// NeedsImportance says whether importance would change any tensor's bytes.
func (p Plan) NeedsImportance() bool { return slices.ContainsFunc(p.Choices, p.usesImportance) }

// helpless holds the codecs that ruin a model without importance.
var helpless = []string{"iq1_s", "iq1_m", "iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs"}

// RequiresImportance says that the plan is not worth writing without importance,
// and is true where llama-quantize refuses to.
func (p Plan) RequiresImportance() bool {
	return slices.ContainsFunc(p.Choices, func(c Choice) bool {
		name := c.Codec.Info().Name
		return p.usesImportance(c) && roleOf(c.Source.Name, p.tied) != head &&
			(slices.Contains(helpless, name) || name == "q2_k" && p.preset == findPreset("q2_k_s"))
	})
}

// CheckImportance lists all that is wrong with a matrix for this plan. Call it before Encode.
func (p Plan) CheckImportance(m *importance.Matrix) error {
	var needs []weights.Tensor
	for _, c := range p.Choices {
		// An entry that no encoder reads still weighs the tensor's error.
		if p.usesImportance(c) || c.Changes() && m.Of(c.Source.Name, 0) != nil {
			needs = append(needs, c.Source)
		}
	}
	return m.Check(needs)
}

// Encode stores a tensor in its codec, each expert apart and with its own importance, which may
// be nil. A tensor that is in its codec already is returned as it is.
func (p Plan) Encode(ctx context.Context, t weights.Tensor, m *importance.Matrix, threads int) (weights.Tensor, error) {
	var parts []codecs.Encoded
	err := p.EncodeInParts(ctx, t, m, threads, math.MaxInt, func(part codecs.Encoded) error {
		parts = append(parts, part)
		return nil
	})
	switch {
	case err != nil:
		return weights.Tensor{}, err
	case len(parts) == 1:
		t.Matrix = parts[0]
	case len(parts) > 1:
		t.Matrix = join(parts, t.Shape())
	}
	return t, nil
}

// EncodeInParts is Encode for a writer. It hands over consecutive rows, about maxWeights at a time
// where the codec is row-wise, and nothing if the tensor is in its codec already.
func (p Plan) EncodeInParts(ctx context.Context, t weights.Tensor, m *importance.Matrix, threads, maxWeights int, take func(codecs.Encoded) error) error {
	index, ok := p.byName[t.Name]
	if !ok {
		return fmt.Errorf("tensor %s is not in the plan", t.Name)
	}
	c := p.Choices[index]
	if !c.Changes() {
		return nil
	}
	if !p.usesImportance(c) {
		m = nil
	}
	experts, each := importance.Experts(t)
	step := each.Rows
	if c.Codec.Info().RowWise {
		step = min(step, max(1, maxWeights/each.Cols))
	}
	for expert := range experts {
		columns := m.Of(t.Name, expert)
		for row := 0; row < each.Rows; row += step {
			first, rows := expert*each.Rows+row, t.Matrix
			if step < t.Shape().Rows {
				rows = codecs.Rows(t.Matrix, first, min(step, each.Rows-row))
			}
			part, err := codecs.Encode(ctx, c.Codec, t.Name, rows, columns, threads)
			if err != nil && first > 0 {
				return fmt.Errorf("from row %d on: %w", first, err)
			}
			if err == nil {
				err = take(part)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// join makes one matrix of the experts'.
func join(parts []codecs.Encoded, shape codecs.Shape) codecs.Matrix {
	codec := parts[0].Codec
	bytes := make([]byte, 0, len(parts)*len(parts[0].Bytes))
	for _, part := range parts {
		bytes = append(bytes, part.Bytes...)
	}
	if !codec.Info().RowWise {
		codec = byExpert{codec, parts[0].Size}
	}
	return codecs.Encoded{Codec: codec, Size: shape, Bytes: bytes}
}

// byExpert reads matrices that were encoded apart, and so have their own scales, and lie end to end.
type byExpert struct {
	codecs.Codec
	each codecs.Shape
}

func (c byExpert) Size(shape codecs.Shape) int {
	return shape.Rows / c.each.Rows * c.Codec.Size(c.each)
}

func (c byExpert) Decode(dst []float32, src []byte, _ codecs.Shape, firstRow int) {
	size := c.Codec.Size(c.each)
	for len(dst) > 0 {
		expert, row := firstRow/c.each.Rows, firstRow%c.each.Rows
		rows := min(c.each.Rows-row, len(dst)/c.each.Cols)
		c.Codec.Decode(dst[:rows*c.each.Cols], src[expert*size:][:size], c.each, row)
		dst, firstRow = dst[rows*c.each.Cols:], firstRow+rows
	}
}
