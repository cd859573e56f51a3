package runners

import (
	"cmp"
	"context"
	"slices"

	"qeval/codecs"
	"qeval/internal/tensorname"
	"qeval/internal/transformer"
	"qeval/metrics"
)

// A Culprit is a tensor that causes most of a candidate's divergence. The zero value is none.
type Culprit struct {
	// Tensor is Head for the head, even a tied one.
	Tensor string
	// Alone is the first window's divergence with only this tensor changed, and All with every change.
	Alone, All float64
}

// findCulprit tries two suspects on the first window: the head, which takes no pass through the
// blocks, and a tensor whose own error is far above the others'.
func (s *Scorer) findCulprit(ctx context.Context, c *contender) (Culprit, error) {
	if c.Err != nil || c.Model == nil || len(c.errors) < 2 {
		return Culprit{}, nil
	}
	first, all := s.firstHidden, meanKLD(s.scored(c.Tokens[0]))
	try := func(name string, alone transformer.Predictions) (Culprit, error) {
		models := []transformer.Predictions{{Head: s.head, Hidden: first}, alone}
		tokens, err := s.transformer.Compare(ctx, models, s.targets(s.Windows.Tokens[:1]), func(float64) {})
		if err != nil || all <= 0 || meanKLD(s.scored(tokens[1][0])) <= all/2 {
			return Culprit{}, err
		}
		return Culprit{name, meanKLD(s.scored(tokens[1][0])), all}, nil
	}
	if slices.ContainsFunc(c.errors, func(e TensorError) bool { return e.Name == c.Model.HeadName() }) {
		if culprit, err := try(tensorname.Head, transformer.Predictions{Head: c.head, Hidden: first}); err != nil || culprit.Tensor != "" {
			return culprit, err
		}
	}
	name := outlier(c.errors)
	if name == "" {
		return Culprit{}, nil
	}
	hidden, err := s.runAlone(ctx, c, name)
	if err != nil {
		return Culprit{}, err
	}
	return try(name, transformer.Predictions{Head: s.head, Hidden: hidden})
}

// outlier names the block's tensor with the largest relative error, if that stands out.
func outlier(errors []TensorError) string {
	// standsOut is a multiple of the median squared error. A preset's lowest type stays under it.
	const standsOut = 8
	relative := func(e TensorError) float64 {
		return cmp.Or(e.WeightedNoise, e.Noise) / cmp.Or(e.WeightedSignal, e.Signal, 1)
	}
	errors = slices.DeleteFunc(slices.Clone(errors), func(e TensorError) bool {
		_, layer := tensorname.Place(e.Name)
		return layer < 0
	})
	slices.SortStableFunc(errors, func(a, b TensorError) int { return cmp.Compare(relative(b), relative(a)) })
	if len(errors) == 0 || len(errors) > 1 && relative(errors[0]) < standsOut*relative(errors[len(errors)/2]) {
		return ""
	}
	return errors[0].Name
}

// runAlone takes the first window through the reference with one of a contender's tensors.
func (s *Scorer) runAlone(ctx context.Context, c *contender, name string) (_ [][]float32, err error) {
	tensor, _ := c.Model.Tensor(name)
	if c.Encode != nil {
		if tensor, err = c.Encode(ctx, tensor); err != nil {
			return nil, err
		}
	}
	blocks := map[string]int{}
	if s.Int8 {
		blocks[name] = codecs.Int8Block(tensor.Codec())
	}
	t := transformer.New(s.config, transformer.Options{Threads: s.Threads, Int8Block: func(name string) int { return blocks[name] }})
	return t.Run(ctx, func(wanted string) (codecs.Matrix, error) {
		if wanted == name {
			return tensor.Matrix, nil
		}
		return s.Reference.Stored(wanted)
	}, Sequences(s.Windows.Tokens[:1], s.Positions), nil)
}

func meanKLD(tokens []metrics.Token) (mean float64) {
	for _, token := range tokens {
		mean += float64(token.KLD) / float64(len(tokens))
	}
	return mean
}
