package transformer

import (
	"context"

	"qeval/codecs"
	"qeval/internal/model"
	"qeval/kernels"
)

// A Half is the attention or the network of a block, run alone. It reads the normalized
// hidden states, and adds its output to them. It serves one goroutine.
type Half struct {
	t       *Transformer
	layer   Layer
	network bool
}

// Halves returns the two halves of any block. One after the other, they do what Apply does.
func Halves(config model.Config, options Options) (attention, network *Half) {
	return &Half{t: New(config, options)}, &Half{t: New(config, options), network: true}
}

// Load readies this half of a block.
func (h *Half) Load(ctx context.Context, tensors Tensors, index int) error {
	if h.network {
		return h.t.load(ctx, &h.layer, tensors, index, (*loader).network)
	}
	return h.t.load(ctx, &h.layer, tensors, index, (*loader).attention)
}

// Normalize turns hidden states into the half's inputs. It is safe for concurrent use.
func (h *Half) Normalize(hidden []float32) {
	if h.network {
		h.t.normalize(hidden, hidden, h.layer.networkNorm)
	} else {
		h.t.normalize(hidden, hidden, h.layer.attentionNorm)
	}
}

// Linear says that the output of the half's last matrix is added to the hidden states as it is.
func (h *Half) Linear() bool {
	return (!h.network || h.t.Experts == 0) && h.layer.postAttentionNorm.weight == nil && h.layer.postNetworkNorm.weight == nil
}

// Apply takes a state through the half. Every token must be among its sequence's Outputs.
func (h *Half) Apply(ctx context.Context, state *State) error {
	if !h.network {
		return h.t.Apply(ctx, &h.layer, state)
	}
	return h.eachTile(ctx, state, func(w *worker, residual []float32, _ int) { w.addNetwork(&h.layer, residual) })
}

// Conclude does what Apply does, but is given the inputs of the half's last matrix, with a row
// for each token. It is not for a network of experts.
func (h *Half) Conclude(ctx context.Context, state *State, inputs codecs.Matrix) error {
	last, after := &h.layer.output, h.layer.postAttentionNorm
	if h.network {
		last, after = &h.layer.networks[0].down, h.layer.postNetworkNorm
	}
	return h.eachTile(ctx, state, func(w *worker, residual []float32, firstToken int) {
		w.gate = kernels.Resize(w.gate, len(residual)/w.Width*last.Cols)
		inputs.ReadRows(w.gate, firstToken)
		w.project(w.gate, 0, target{last, &w.update})
		w.addUpdate(residual, after)
	})
}

// eachTile is for work in which tokens do not see each other.
func (h *Half) eachTile(ctx context.Context, state *State, visit func(w *worker, residual []float32, firstToken int)) error {
	var tiles [][]float32
	firstTokens := []int{0}
	h.t.cut(state, func(sequence, first, end int) {
		firstTokens = append(firstTokens, firstTokens[len(tiles)]+end-first)
		tiles = append(tiles, state.Hidden[sequence][first*h.t.Width:end*h.t.Width])
	})
	var order inOrder
	kernels.Parallel(h.t.options.Threads, len(tiles), func(index, job int) {
		if ctx.Err() != nil {
			return
		}
		w := &h.t.workers[index]
		w.stopped = ctx.Done()
		visit(w, tiles[job], firstTokens[job])
		order.run(job, w.commits)
		w.commits = nil
	})
	return ctx.Err()
}
