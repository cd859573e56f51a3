package runners

import (
	"cmp"
	"context"
	"fmt"

	"qeval/codecs"
	"qeval/internal/importance"
	"qeval/internal/recipes"
	"qeval/kernels"
	"qeval/metrics"
)

// A LearnedCodebook is a codebook, with what is known of its worth.
type LearnedCodebook struct {
	codecs.Codebook
	// Weights is how many it was learned from, and Share is how many of their vectors were nearest to one of its points.
	Weights int
	Share   float64
	// Standard and Learned are the errors of iq2_xxs with its own points and with these, on other rows.
	Standard, Learned metrics.WeightSums
}

// codebookWeights is about how many weights a codebook is learned from: 300 vectors for each point of the lattice.
const codebookWeights = 8 << 20

// LearnCodebook learns from evenly spread rows of the tensors that a plan stores in iq2_xxs, and tests on rows between them.
func LearnCodebook(ctx context.Context, plan recipes.Plan, m *importance.Matrix, resources Resources) (result LearnedCodebook, err error) {
	var chosen []recipes.Choice
	var total int
	for _, c := range plan.Choices {
		if c.Wanted != nil && !c.FellBack() {
			chosen, total = append(chosen, c), total+c.Source.Shape().Len()
		}
	}
	stride := max(2, total/codebookWeights)
	resources.Meter.Expect(2 * float64(total))
	sample := func(firstRow int, visit func(standard codecs.Codec, in codecs.Input) error) error {
		for _, c := range chosen {
			resources.Meter.Step(c.Source.Name)
			experts, each := importance.Experts(c.Source)
			for e := range experts {
				in := codecs.Input{Shape: codecs.Shape{Rows: (each.Rows - firstRow + stride - 1) / stride, Cols: each.Cols}, Name: c.Source.Name}
				in.Values, in.Importance = make([]float32, in.Len()), m.Of(in.Name, e)
				for row := range in.Rows {
					c.Source.ReadRows(in.Values[row*in.Cols:][:in.Cols], e*each.Rows+firstRow+row*stride)
				}
				if err := cmp.Or(ctx.Err(), visit(c.Codec, in)); err != nil {
					return err
				}
			}
			resources.Meter.Advance(float64(c.Source.Shape().Len()))
		}
		return nil
	}

	var learner codecs.CodebookLearner
	err = sample(0, func(_ codecs.Codec, in codecs.Input) error {
		result.Weights += in.Len()
		return codecs.EachRun(ctx, in.Shape, kernels.Threads(resources.Threads), func(_ int, run codecs.Run) error {
			part := codecs.Input{Shape: run.Shape, Values: in.Values[run.First*in.Cols:][:run.Len()], Importance: in.Importance}
			if err := learner.Add(part); err != nil {
				return fmt.Errorf("tensor %s: %w", in.Name, err)
			}
			return nil
		})
	})
	if err != nil {
		return result, err
	}
	result.Codebook, result.Share = learner.Learn()

	learned := result.Codec()
	err = sample(1, func(standard codecs.Codec, in codecs.Input) error {
		measure := func(c codecs.Codec, sum *metrics.WeightSums) error {
			original := codecs.Floats{Size: in.Shape, Values: in.Values}
			stored, err := codecs.Encode(ctx, c, in.Name, original, in.Importance, resources.Threads)
			if err == nil {
				sum.Add(metrics.CompareWeights(original, stored, in.Importance, resources.Threads))
			}
			return err
		}
		return cmp.Or(measure(standard, &result.Standard), measure(learned, &result.Learned))
	})
	return result, err
}
