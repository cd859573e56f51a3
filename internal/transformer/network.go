package transformer

import (
	"math"
	"slices"

	"qeval/internal/model"
	"qeval/kernels"
)

// feedForward applies one of the layer's networks to the rows of x.
func (w *worker) feedForward(outputs *[]float32, x []float32, layer *Layer, expert int) {
	n, activate := &layer.networks[expert], kernels.SiLU
	if w.Activation == model.GELU {
		activate = kernels.GELU
	}
	if n.gate.Rows > 0 {
		w.project(x, expert, target{&n.gate, &w.gate}, target{&n.up, &w.up})
		activate(w.gate, w.up)
	} else {
		w.project(x, expert, target{&n.up, &w.gate})
		if w.ones == nil {
			w.ones = slices.Repeat([]float32{1}, w.Hidden)
		}
		for row := range slices.Chunk(w.gate, w.Hidden) {
			activate(row, w.ones)
		}
	}
	w.project(w.gate, expert, target{&n.down, outputs})
}

// routing is the scratch space of a mixture of experts.
type routing struct {
	affinities, expertInputs, expertOutputs []float32
	// chosen lists each expert's tokens, and shares their weights.
	chosen [][]int
	shares [][]float32
}

// mixExperts sets the update to the weighted sum of each token's experts.
func (w *worker) mixExperts(layer *Layer) {
	w.project(w.normed, 0, target{&layer.router, &w.affinities})
	w.chosen, w.shares = make([][]int, w.Experts), make([][]float32, w.Experts)
	for token := range len(w.normed) / w.Width {
		w.route(token, w.affinities[token*w.Experts:][:w.Experts])
	}
	clear(w.update)
	for expert, tokens := range w.chosen {
		if len(tokens) == 0 {
			continue
		}
		w.expertInputs = gather(w.expertInputs, w.normed, tokens, w.Width)
		w.feedForward(&w.expertOutputs, w.expertInputs, layer, expert)
		for i, token := range tokens {
			kernels.AddScaled(w.update[token*w.Width:][:w.Width], w.expertOutputs[i*w.Width:], w.shares[expert][i])
		}
	}
}

// route gives a token to its likeliest experts, and uses up its affinities.
func (w *worker) route(token int, affinities []float32) {
	largest := slices.Max(affinities)
	var all, used float32
	for e, affinity := range affinities {
		affinities[e] = float32(math.Exp(float64(affinity - largest)))
		all += affinities[e]
	}
	experts := make([]int, w.ExpertsUsed)
	for i := range experts {
		// Index finds no NaN, which then spreads through the share.
		e := max(0, slices.Index(affinities, slices.Max(affinities)))
		w.chosen[e], w.shares[e] = append(w.chosen[e], token), append(w.shares[e], affinities[e])
		experts[i], used, affinities[e] = e, used+affinities[e], -1
	}
	if w.NormalizeExperts {
		all = used
	}
	for _, e := range experts {
		w.shares[e][len(w.shares[e])-1] /= all
	}
}
