package runners

import (
	"context"
	"fmt"

	"qeval/codecs"
	"qeval/datasets"
	"qeval/internal/feedback"
	"qeval/internal/importance"
	"qeval/internal/model"
	"qeval/internal/recipes"
	"qeval/internal/tensorname"
	"qeval/internal/weights"
)

// Rounded holds a plan's tensors as error feedback rounds them, in a temporary file. Close it when done.
type Rounded struct {
	plan    recipes.Plan
	threads int
	tensors map[string]*storedTensor
	spill   spill
}

// RoundWithFeedback encodes the matrices that a plan changes, layer by layer, so that on the windows
// each makes up for its own errors and for those of the layers before it.
func RoundWithFeedback(ctx context.Context, m *Model, plan recipes.Plan, windows datasets.Windows, resources Resources) (*Rounded, error) {
	if _, err := CheckFeedback(m.Model, plan); err != nil {
		return nil, err
	}
	rounded := &Rounded{plan: plan, threads: resources.Threads, tensors: map[string]*storedTensor{}}
	if err := runFeedback(ctx, m, rounded, windows, resources); err != nil {
		rounded.Close()
		return nil, err
	}
	return rounded, nil
}

// Encode returns one of the model's tensors as the plan stores it. It suits a Candidate.
func (r *Rounded) Encode(ctx context.Context, t weights.Tensor) (_ weights.Tensor, err error) {
	known := r.tensors[t.Name]
	if known == nil {
		return r.plan.Encode(ctx, t, nil, r.threads)
	}
	t.Matrix, err = r.spill.get(known, t)
	return t, err
}

// Close removes the temporary file.
func (r *Rounded) Close() { r.spill.close() }

// CheckFeedback refuses a plan with a quantized codec that cannot take feedback.
// Its notes name what is rounded to nearest all the same.
func CheckFeedback(m *model.Model, plan recipes.Plan) (notes []string, err error) {
	floats := 0
	for _, c := range plan.Choices {
		info := c.Codec.Info()
		switch _, ok := c.Codec.(codecs.Rounder); {
		case !c.Changes() || len(c.Source.Dims) < 2 || info.Name == codecs.F32.Info().Name:
		case !multiplies(m, c) && info.Family != codecs.F32.Info().Family:
			notes = append(notes, c.Source.Name+" is rounded to nearest: it is only looked up, so it has no inputs.")
		case info.Family == codecs.F32.Info().Family:
			floats++
		case !ok:
			return nil, fmt.Errorf("%s cannot take error feedback, since it cannot round part of a row; use --rounding nearest", info.Name)
		}
	}
	if floats > 0 {
		notes = append(notes, fmt.Sprintf("Matrices in 16-bit floats are rounded to nearest (%d of them).", floats))
	}
	return notes, nil
}

// multiplies tells the matrices that have inputs from the tables.
func multiplies(m *model.Model, c recipes.Choice) bool {
	_, untied := m.Tensor(tensorname.Head)
	name := c.Source.Name
	return len(c.Source.Dims) > 1 && (tensorname.Block(name) >= 0 || name == tensorname.Head || name == tensorname.Embedding && !untied)
}

// fedBack returns the choices that feedback rounds, by name.
func fedBack(m *Model, plan recipes.Plan) map[string]recipes.Choice {
	choices := map[string]recipes.Choice{}
	for _, c := range plan.Choices {
		if _, ok := c.Codec.(codecs.Rounder); ok && c.Changes() && multiplies(m.Model, c) {
			choices[c.Source.Name] = c
		}
	}
	return choices
}

// feedbackPasses counts the reference, the candidate, and the last matrix of each half again.
const feedbackPasses = 2.3

// FeedbackWork is what RoundWithFeedback tells the meter in all.
func FeedbackWork(m *Model, plan recipes.Plan, windows datasets.Windows) float64 {
	choices := fedBack(m, plan)
	if len(choices) == 0 {
		return 0
	}
	work := feedbackPasses * CalibrationWork(m, windows)
	for _, c := range choices {
		work += roundingWork(c, len(windows.Tokens)*windows.Context)
	}
	return work
}

// roundingWork counts a matrix's covariance, some factorizations, and the feedback itself.
func roundingWork(c recipes.Choice, tokens int) float64 {
	const perWeight = 4000
	experts, each := importance.Experts(c.Source)
	rows, cols := float64(each.Rows), float64(each.Cols)
	return float64(tokens)*cols*(cols+min(rows, cols)) + float64(experts)*cols*(cols*cols+rows*(2*cols+perWeight))
}

// tapeRoom is the memory that is left for hidden states and recorded inputs, beside a packed layer
// and the largest fit. A quarter of all is for the batch in hand, and for garbage.
func tapeRoom(m *Model, resources Resources) int64 {
	var fit, layer int64
	for _, t := range m.Tensors {
		if _, each := importance.Experts(t); len(t.Dims) > 1 {
			fit = max(fit, feedback.Bytes(each.Cols, min(each.Rows, each.Cols), resources.Threads))
		}
		if _, index := tensorname.Place(t.Name); index == 0 {
			layer += 2 * int64(t.Shape().Len())
		}
	}
	return resources.Memory/4*3 - fit - layer
}
