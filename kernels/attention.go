package kernels

import (
	"math"

	"qeval/kernels/internal/asm"
)

// Sight is the keys that a query sees: those from From up to To, but for any
// from HoleFrom up to HoleTo. It is never empty.
type Sight struct{ From, To, HoleFrom, HoleTo int }

// Attention is the scratch space of one head's attention. The zero value is ready to use.
//
// It works on PanelWidth queries at a time, one in each column. Keys and values are then
// used as they lie, and the softmax needs no sum across lanes.
type Attention struct{ columns, scores []float32 }

// Attend replaces each query, a row of size values at a multiple of stride, with the mean of
// the values that it sees, weighted by softmax(factor * query . key).
func (a *Attention) Attend(queries []float32, stride int, sights []Sight, keys, values []float32, size int, factor float32) {
	const keysAtOnce = 64
	a.columns = Resize(a.columns, size*PanelWidth)
	for first := 0; first < len(sights); first += PanelWidth {
		group, rows := sights[first:min(first+PanelWidth, len(sights))], queries[first*stride:]
		from, to := group[0].From, 0
		for _, s := range group {
			from, to = min(from, s.From), max(to, s.To)
		}
		if cap(a.scores) < (to-from)*PanelWidth {
			a.scores = make([]float32, len(keys)/size*PanelWidth)
		}
		scores := a.scores[:(to-from)*PanelWidth]

		toColumns(a.columns, rows, stride, len(group))
		clear(scores)
		AddProduct(scores, keys[from*size:], size, 1, a.columns)
		for query, s := range group {
			for _, hidden := range [...][2]int{{from, s.From}, {max(from, s.HoleFrom), s.HoleTo}, {s.To, to}} {
				for key := hidden[0]; key < hidden[1]; key++ {
					scores[(key-from)*PanelWidth+query] = float32(math.Inf(-1))
				}
			}
		}
		inverses := softmaxColumns(scores, factor)

		clear(a.columns)
		for key := from; key < to; key += keysAtOnce {
			weights := scores[(key-from)*PanelWidth:][:min(keysAtOnce, to-key)*PanelWidth]
			AddProduct(a.columns, values[key*size:], 1, size, weights)
		}
		scaleColumns(a.columns, &inverses)
		Transpose(rows, stride, a.columns, PanelWidth, size, len(group))
	}
}

// softmaxColumns replaces each score with exp(factor * (score - its column's largest)),
// and returns the inverse of each column's sum.
func softmaxColumns(scores []float32, factor float32) (inverses [PanelWidth]float32) {
	if simd {
		asm.SoftmaxColumns(scores, factor, &inverses)
		return inverses
	}
	for column := range inverses {
		largest, sum := float32(-math.MaxFloat32), float32(0)
		for i := column; i < len(scores); i += PanelWidth {
			largest = max(largest, scores[i])
		}
		for i := column; i < len(scores); i += PanelWidth {
			scores[i] = float32(math.Exp(float64(factor * (scores[i] - largest))))
			sum += scores[i]
		}
		inverses[column] = 1 / sum
	}
	return inverses
}

func scaleColumns(x []float32, factors *[PanelWidth]float32) {
	if simd {
		asm.ScaleColumns(x, factors)
		return
	}
	for i := range x {
		x[i] *= factors[i%PanelWidth]
	}
}
