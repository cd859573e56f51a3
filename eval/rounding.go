package eval

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"qeval/datasets"
	"qeval/internal/recipes"
	"qeval/internal/weights"
	"qeval/runners"
)

// The values of Config.Rounding.
const (
	RoundNearest  = "nearest"
	RoundFeedback = "feedback"
)

// rounding checks the Config's Rounding, and spells it as results do.
func (c Config) rounding() (string, error) {
	switch strings.ToLower(c.Rounding) {
	case "", RoundNearest:
		return RoundNearest, nil
	case RoundFeedback:
		if c.Imatrix != "" {
			return "", errors.New("error feedback needs the inputs' covariance, which an importance matrix lacks; give a --calibration text in place of --imatrix")
		}
		return RoundFeedback, nil
	}
	return "", fmt.Errorf("unknown rounding %q; the known ones are nearest and feedback", c.Rounding)
}

// A feedbackRow rounds a plan's tensors when they are first wanted.
type feedbackRow struct {
	*runners.Scorer
	plan        recipes.Plan
	calibration datasets.Windows
	rounded     *runners.Rounded
}

func (f *feedbackRow) expect() {
	f.Meter.Expect(runners.FeedbackWork(f.Reference, f.plan, f.calibration))
}

func (f *feedbackRow) round(ctx context.Context) (_ *runners.Rounded, err error) {
	if f.rounded == nil {
		f.rounded, err = runners.RoundWithFeedback(ctx, f.Reference, f.plan, f.calibration, f.Resources)
	}
	return f.rounded, err
}

func (f *feedbackRow) encode(ctx context.Context, tensor weights.Tensor) (weights.Tensor, error) {
	rounded, err := f.round(ctx)
	if err != nil {
		return weights.Tensor{}, err
	}
	return rounded.Encode(ctx, tensor)
}

func (f *feedbackRow) close() {
	if f.rounded != nil {
		f.rounded.Close()
		f.rounded = nil
	}
}
