package transformer

import (
	"context"
	"strings"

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
	network = &Half{t: New(config, options), network: true}
	// The attention is a block whose network is a single unit with no weight.
	config.Experts, config.Hidden = 0, 1
	return &Half{t: New(config, options)}, network
}

// Load readies this half of a block.
func (h *Half) Load(ctx context.Context, tensors Tensors, index int) error {
	return h.t.Load(ctx, &h.layer, func(name string) (codecs.Matrix, error) {
		switch {
		case h.network != strings.Contains(name, "att"):
			return tensors(name)
		case strings.HasSuffix(name, "ffn_up.weight"):
			return zeros(1, h.t.Width), nil
		case strings.HasSuffix(name, "ffn_down.weight"):
			return zeros(h.t.Width, 1), nil
		}
		return nil, nil
	}, index)
}

func zeros(rows, cols int) codecs.Matrix {
	return codecs.Floats{Size: codecs.Shape{Rows: rows, Cols: cols}, Values: make([]float32, rows*cols)}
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
	return h.t.Experts == 0 && h.layer.postAttentionNorm.weight == nil && h.layer.postNetworkNorm.weight == nil
}

// Apply takes a state through the half. Every token must be among its sequence's Outputs.
func (h *Half) Apply(ctx context.Context, state *State) error {
	if !h.network {
		return h.t.Apply(ctx, &h.layer, state)
	}
	var tiles [][]float32
	for _, hidden := range state.Hidden {
		for size := h.t.tileTokens() * h.t.Width; len(hidden) > 0; hidden = hidden[min(size, len(hidden)):] {
			tiles = append(tiles, hidden[:min(size, len(hidden))])
		}
	}
	var order inOrder
	kernels.Parallel(h.t.options.Threads, len(tiles), func(index, job int) {
		if ctx.Err() != nil {
			return
		}
		w := &h.t.workers[index]
		w.normed, w.update = append(w.normed[:0], tiles[job]...), kernels.Resize(w.update, len(tiles[job]))
		h.Normalize(w.normed)
		if w.Experts > 0 {
			w.mixExperts(&h.layer)
		} else {
			w.feedForward(&w.update, w.normed, &h.layer, 0)
		}
		w.normalize(w.update, w.update, h.layer.postNetworkNorm)
		kernels.AddScaled(tiles[job], w.update, 1)
		order.run(job, w.commits)
		w.commits = nil
	})
	return ctx.Err()
}
