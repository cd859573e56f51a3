package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"qeval/codecs"
	"qeval/runners"
)

// HeadResults compare ways to find the likeliest tokens.
type HeadResults struct {
	Machine Machine `json:"machine"`
	// Model is empty for a random head.
	Model   string `json:"model,omitempty"`
	Rows    int    `json:"rows"`
	Columns int    `json:"columns"`
	// States counts the hidden states that each method was run on.
	States  int `json:"states"`
	Threads int `json:"threads"`
	// Ranks are the lengths of the lists that each method's Recall is for.
	Ranks   []int        `json:"ranks"`
	Methods []HeadMethod `json:"methods"`
}

// HeadMethod is one way to find the best rows, as it fared.
type HeadMethod = runners.HeadMethod

const (
	randomStates = 15
	// mostHeadWeights is twice the largest heads in use. Encoding one takes eight bytes a weight.
	mostHeadWeights = 1 << 32
)

// Head compares an f16 head with BITNET_PLANES, in full and in two stages, on the hidden states of config's Model
// in its first window or Chunks, or on random values of config's Shape. Each of rescore is a number of rows
// for the second stage, or 0 for the error bound. Options.Threads of 0 means one for the timed products.
func Head(ctx context.Context, config Config, rescore []int, options Options) (*HeadResults, error) {
	for _, count := range rescore {
		if longest := runners.RecallRanks[len(runners.RecallRanks)-1]; count != 0 && count < longest {
			return nil, fmt.Errorf("cannot find the best %d among %d rows; score at least %[1]d again, or give 0 for the error bound", longest, count)
		}
	}
	resources, err := options.resources("timing")
	if err != nil {
		return nil, err
	}
	results := &HeadResults{Machine: thisMachine(), Threads: max(1, options.Threads), Ranks: runners.RecallRanks[:]}
	var head codecs.Matrix
	var states [][]float32
	switch {
	case config.Shape != "" && (config.Model != "" || len(config.Text) > 0):
		return nil, errors.New("a shape stands for random values, so it takes no model and no text")
	case config.Shape != "":
		shape, err := parseShape(config.Shape)
		if err != nil {
			return nil, err
		}
		if int64(shape.Rows)*int64(shape.Cols) > mostHeadWeights {
			return nil, fmt.Errorf("a head of %s is past the limit of %d weights", config.Shape, int64(mostHeadWeights))
		}
		head, states = runners.RandomHead(shape, randomStates)
	default:
		config.Kind, config.Chunks = "hidden states", cmp.Or(config.Chunks, 1)
		s, err := startScoring(ctx, config, options)
		if err != nil {
			return nil, err
		}
		defer s.Reference.Close()
		if head, states, err = s.HeadInputs(ctx); err != nil {
			return nil, err
		}
		results.Model = s.Reference.Name
	}
	results.Rows, results.Columns, results.States = head.Shape().Rows, head.Shape().Cols, len(states)
	resources.Threads = results.Threads
	if results.Methods, err = runners.CompareHeads(ctx, head, states, rescore, resources); err != nil {
		return nil, err
	}
	return results, nil
}
