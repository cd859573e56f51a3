package runners

import (
	"context"

	"qeval/codecs"
	"qeval/internal/importance"
	"qeval/internal/recipes"
	"qeval/internal/weights"
	"qeval/metrics"
)

// MeasureTensors encodes the tensors to which each plan gives a codec, and measures their errors.
// The plans are of one set. It takes a tensor through all of them before the next, so that the file is read
// once, and holds one encoded tensor at a time. A plan that cannot store a tensor has that as its Err.
func MeasureTensors(ctx context.Context, plans []recipes.Plan, m *importance.Matrix, resources Resources) ([]Outcome, error) {
	if len(plans) == 0 {
		return nil, nil
	}
	for _, plan := range plans {
		for _, c := range plan.Choices {
			if c.Wanted != nil {
				resources.Meter.Expect(float64(c.Source.Shape().Len()))
			}
		}
	}
	outcomes := make([]Outcome, len(plans))
	for index := range plans[0].Choices {
		for i, plan := range plans {
			c, outcome := plan.Choices[index], &outcomes[i]
			if c.Wanted == nil {
				continue
			}
			resources.Meter.Step(c.Source.Name)
			if outcome.Err == nil {
				var stored weights.Tensor
				if stored, outcome.Err = plan.Encode(ctx, c.Source, m, resources.Threads); outcome.Err == nil {
					outcome.Tensors = append(outcome.Tensors, compareTensors(c.Source, stored, m, resources.Threads))
				}
			}
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			resources.Meter.Advance(float64(c.Source.Shape().Len()))
		}
	}
	return outcomes, nil
}

// compareTensors weighs each expert's errors by its own importance.
func compareTensors(original, stored weights.Tensor, m *importance.Matrix, threads int) TensorError {
	result := TensorError{
		Name: stored.Name, Codec: stored.Codec().Info().Name,
		BitsPerWeight: 8 * float64(stored.Size()) / float64(stored.Shape().Len()),
	}
	experts, each := importance.Experts(original)
	for e := range experts {
		a, b := codecs.Rows(original, e*each.Rows, each.Rows), codecs.Rows(stored, e*each.Rows, each.Rows)
		result.Add(metrics.CompareWeights(a, b, m.Of(original.Name, e), threads))
	}
	return result
}
