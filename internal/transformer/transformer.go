// Package transformer is the forward pass of every architecture, a layer at a time.
//
// A token's result depends on its own sequence alone: not on threads, nor on its neighbours in a batch.
package transformer

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"qeval/codecs"
	"qeval/internal/model"
	"qeval/internal/tensorname"
	"qeval/kernels"
)

// Tensors gives a tensor by its GGUF name, or nil if the model has none of that name.
type Tensors func(name string) (codecs.Matrix, error)

// Options say how to compute.
type Options struct {
	Threads int
	// Float32 multiplies in float32 in place of int16, to measure what that loses.
	Float32 bool
	// Int8Block gives the length of the blocks in which a tensor's inputs are rounded
	// to 8 bits, or 0 to leave them. It may be nil.
	Int8Block func(tensor string) int
	// Observe sees every input of every product. It may be nil.
	Observe Observer
}

// An Observer is shown some tokens' inputs, which it must not keep, to the named tensors.
// It runs on many goroutines. The functions that it returns run one at a time,
// in the order of the tokens, so that sums come out the same every time.
type Observer func(tensors []string, expert int, inputs []float32, cols int) (commit func())

// A Transformer holds the scratch space of a forward pass. It serves one goroutine.
type Transformer struct {
	model.Config
	options Options
	workers []worker
	ropes   []*ropeTable
	// caches holds keys and values between sequences.
	caches sync.Pool
}

// New returns a transformer for any weights of that configuration.
func New(config model.Config, options Options) *Transformer {
	options.Threads = kernels.Threads(options.Threads)
	t := &Transformer{Config: config, options: options, workers: make([]worker, options.Threads)}
	for i := range t.workers {
		t.workers[i].Transformer = t
	}
	return t
}

// A Sequence is tokens to run from the first position.
type Sequence struct {
	Tokens []int32
	// Branches are the indices at which alternative endings start, if there are any.
	// Each ending follows the tokens before the first, which are thus run once.
	Branches []int
	// Outputs are the indices whose predictions are wanted, ascending.
	Outputs []int
}

// place returns a token's position, and the index at which its ending starts.
func (s Sequence) place(index int) (position, branch int) {
	passed, _ := slices.BinarySearch(s.Branches, index+1)
	if passed == 0 {
		return index, 0
	}
	branch = s.Branches[passed-1]
	return s.Branches[0] + index - branch, branch
}

// State is a batch of sequences between two layers.
type State struct {
	Sequences []Sequence
	// Hidden has a row for each token of each sequence.
	// After the last layer, only the rows of Outputs are up to date.
	Hidden [][]float32
}

// Clone returns a state that can go its own way.
func (s *State) Clone() *State {
	clone := &State{Sequences: s.Sequences}
	for _, hidden := range s.Hidden {
		clone.Hidden = append(clone.Hidden, slices.Clone(hidden))
	}
	return clone
}

// Run takes sequences through the whole model and returns the head's inputs: for each
// sequence, a row for each of its Outputs. It calls afterLayer, unless nil, as it goes.
func (t *Transformer) Run(ctx context.Context, tensors Tensors, sequences []Sequence, afterLayer func(int, *State)) ([][]float32, error) {
	state, err := t.Embed(tensors, sequences)
	if err != nil {
		return nil, err
	}
	var layer Layer
	for index := range t.Layers {
		if err := t.Load(ctx, &layer, tensors, index); err != nil {
			return nil, err
		}
		if err := t.Apply(ctx, &layer, state); err != nil {
			return nil, err
		}
		if afterLayer != nil {
			afterLayer(index, state)
		}
	}
	return t.Finish(tensors, state)
}

// Embed returns the state before the first layer.
func (t *Transformer) Embed(tensors Tensors, sequences []Sequence) (*State, error) {
	load := loader{tensors: tensors}
	byToken, byPosition := load.matrix(tensorname.Embedding), load.matrix("position_embd.weight")
	if load.err != nil {
		return nil, load.err
	}
	for _, sequence := range sequences {
		if token := slices.Max(sequence.Tokens); int(token) >= t.Vocabulary {
			return nil, fmt.Errorf("the tokenizer gave token %d, but the embedding has only %d rows", token, t.Vocabulary)
		}
	}

	state := &State{Sequences: sequences, Hidden: make([][]float32, len(sequences))}
	kernels.Parallel(t.options.Threads, len(sequences), func(_, s int) {
		sequence, row := sequences[s], make([]float32, t.Width)
		state.Hidden[s] = make([]float32, len(sequence.Tokens)*t.Width)
		for i, token := range sequence.Tokens {
			hidden := state.Hidden[s][i*t.Width:][:t.Width]
			if byPosition != nil {
				position, _ := sequence.place(i)
				byPosition.ReadRows(hidden, position)
			}
			byToken.ReadRows(row, int(token))
			kernels.AddScaled(hidden, row, t.EmbeddingScale)
		}
	})
	return state, nil
}

// Finish returns the head's inputs from the state after the last layer.
func (t *Transformer) Finish(tensors Tensors, state *State) ([][]float32, error) {
	load := loader{tensors: tensors}
	final := load.norm("output_norm")
	if load.err != nil {
		return nil, load.err
	}
	outputs := make([][]float32, len(state.Sequences))
	kernels.Parallel(t.options.Threads, len(outputs), func(_, s int) {
		outputs[s] = gather(nil, state.Hidden[s], state.Sequences[s].Outputs, t.Width)
		t.normalize(outputs[s], outputs[s], final)
	})
	return outputs, nil
}

// gather copies the chosen rows of x, into dst's storage if that is large enough.
func gather(dst, x []float32, rows []int, cols int) []float32 {
	dst = kernels.Resize(dst, len(rows)*cols)
	for i, row := range rows {
		copy(dst[i*cols:], x[row*cols:][:cols])
	}
	return dst
}
