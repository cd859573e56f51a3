package codecs

import (
	"fmt"
	"math"
	"slices"

	"qeval/kernels"
)

// A PlanesHead finds the best rows of a BITNET_PLANES matrix in two stages: planes 0-3 score every row,
// on 16-bit activations, and the best are scored again with all eight, on floats. It is not safe for concurrent use.
type PlanesHead struct {
	m                     Encoded
	activations           kernels.Activations
	scales, scores, least []float32
}

// NewPlanesHead takes a matrix stored as bitnet_planes, with all eight planes.
func NewPlanesHead(m Encoded) (*PlanesHead, error) {
	c, ok := m.Codec.(planesCodec)
	if !ok || c.planes != allPlanes {
		return nil, fmt.Errorf("a two-stage head is stored as %s, not %s", planesName, m.Codec.Info().Name)
	}
	rows := m.Size.Rows
	h := &PlanesHead{m: m, scales: make([]float32, rows), scores: make([]float32, rows), least: make([]float32, rows)}
	kernels.F16ToF32(h.scales, c.rowScales(m.Bytes, m.Size, 0))
	return h, nil
}

// Top returns the k best rows for x, the best first, and how many rows were scored again.
// That is the first stage's best rescore rows, and at least k. With a rescore of 0, it is every row
// that the first stage's error bound does not rule out, so that the result is the full product's.
func (h *PlanesHead) Top(x []float32, k, rescore, threads int) (best []Scored, rescored int) {
	c, k := planesCodec{allPlanes}, min(k, len(h.scores))
	if k <= 0 {
		return nil, 0
	}
	x = x[:h.m.Size.Cols]
	unit := h.activations.PreparePlanesInt16(x)
	c.rowProducts(&h.activations, unit, h.m.Bytes, h.m.Size, 4).inParallel(h.scores, h.m.Size, threads)

	var candidates []Scored
	if rescore > 0 {
		candidates = Best(h.scores, max(k, rescore))
	} else {
		candidates = h.withinBound(h.slack(x, unit), k)
	}
	// Rows in order are read faster, and settle ties as Best does.
	slices.SortFunc(candidates, func(a, b Scored) int { return a.Row - b.Row })
	h.activations.PreparePlanes(x, 0)
	full, scores := c.rowProducts(&h.activations, 1, h.m.Bytes, h.m.Size, allPlanes), h.least[:len(candidates)]
	RowProducts(func(dst []float32, first int) {
		for rows := candidates[first:]; len(dst) > 0; {
			run := 1
			for run < len(dst) && rows[run].Row == rows[0].Row+run {
				run++
			}
			if run < len(dst) {
				h.prefetch(rows[run].Row)
			}
			full(dst[:run], rows[0].Row)
			dst, rows = dst[run:], rows[run:]
		}
	}).inParallel(scores, Shape{len(candidates), h.m.Size.Cols}, threads)
	best = Best(scores, k)
	for i := range best {
		best[i].Row = candidates[best[i].Row].Row
	}
	return best, len(candidates)
}

// prefetch asks for all the places that a row is stored in at once.
func (h *PlanesHead) prefetch(row int) {
	c := planesCodec{allPlanes}
	kernels.Prefetch(c.rowScales(h.m.Bytes, h.m.Size, row)[:2])
	for p := range allPlanes {
		kernels.Prefetch(c.plane(h.m.Bytes, h.m.Size, p, row))
	}
}

// slack is the most, in a row's scales, by which the first stage can miss its score:
// what planes 4-7 can add, and what planes 0-3 can make of the activations' rounding.
func (h *PlanesHead) slack(x []float32, unit float32) float32 {
	var slack float64
	for i, whole := range h.activations.Values() {
		slack += 40.0/2187*math.Abs(float64(x[i])) + 40.0/27*math.Abs(float64(x[i]-unit*whole))
	}
	return float32(slack)
}

// withinBound returns the rows whose score may reach what k rows are sure to.
func (h *PlanesHead) withinBound(slack float32, k int) (candidates []Scored) {
	copy(h.least, h.scores)
	kernels.AddScaled(h.least, h.scales, -slack)
	sure := Best(h.least, k)[k-1].Score
	for row, score := range h.scores {
		if !(score+h.scales[row]*slack < sure) {
			candidates = append(candidates, Scored{row, score})
		}
	}
	return candidates
}
