package codecs

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"qeval/kernels"
)

// A PlanesHead finds the best rows of a BITNET_PLANES matrix in two stages: planes 0-3 score every row,
// and the best are scored again with all eight. It is not safe for concurrent use.
type PlanesHead struct {
	m           Encoded
	activations kernels.Activations
	// slacks times Σ|x| is the most by which the first stage can miss each row's score.
	slacks, scores, least []float32
}

// Scored is a row and its product with a vector.
type Scored struct {
	Row   int
	Score float32
}

// NewPlanesHead takes a matrix stored as bitnet_planes, with all eight planes.
func NewPlanesHead(m Encoded) (*PlanesHead, error) {
	c, ok := m.Codec.(planesCodec)
	if !ok || c.planes != allPlanes {
		return nil, fmt.Errorf("a two-stage head is stored as %s, not %s", planesName, m.Codec.Info().Name)
	}
	rows := m.Size.Rows
	h := &PlanesHead{m: m, slacks: make([]float32, rows), scores: make([]float32, rows), least: make([]float32, rows)}
	kernels.F16ToF32(h.slacks, c.rowScales(m.Bytes, m.Size, 0))
	for i := range h.slacks {
		h.slacks[i] *= 1.0/81 + 1.0/243 + 1.0/729 + 1.0/2187
	}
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
	h.activations.PreparePlanes(x[:h.m.Size.Cols], 0)
	c.rowProducts(&h.activations, h.m.Bytes, h.m.Size, 4).inParallel(h.scores, h.m.Size, threads)

	var candidates []Scored
	if rescore > 0 {
		candidates = Best(h.scores, max(k, rescore))
	} else {
		candidates = h.withinBound(x, k)
	}
	// Rows in order are read faster, and settle ties as Best does.
	slices.SortFunc(candidates, func(a, b Scored) int { return a.Row - b.Row })
	full, scores := c.rowProducts(&h.activations, h.m.Bytes, h.m.Size, allPlanes), h.least[:len(candidates)]
	RowProducts(func(dst []float32, first int) {
		for i := range dst {
			full(dst[i:i+1], candidates[first+i].Row)
		}
	}).inParallel(scores, Shape{len(candidates), h.m.Size.Cols}, threads)
	best = Best(scores, k)
	for i := range best {
		best[i].Row = candidates[best[i].Row].Row
	}
	return best, len(candidates)
}

// withinBound returns the rows whose score may reach what k rows are sure to.
func (h *PlanesHead) withinBound(x []float32, k int) (candidates []Scored) {
	var size float32
	for _, v := range x {
		size += float32(math.Abs(float64(v)))
	}
	copy(h.least, h.scores)
	kernels.AddScaled(h.least, h.slacks, -size)
	sure := Best(h.least, k)[k-1].Score
	for row, score := range h.scores {
		if !(score+h.slacks[row]*size < sure) {
			candidates = append(candidates, Scored{row, score})
		}
	}
	return candidates
}

// Best returns the k highest scores, the highest first. Of equal scores, the earlier row wins.
func Best(scores []float32, k int) []Scored {
	var kept []Scored
	prune := func() {
		slices.SortFunc(kept, func(a, b Scored) int { return cmp.Or(cmp.Compare(b.Score, a.Score), a.Row-b.Row) })
		kept = kept[:min(k, len(kept))]
	}
	var floor float32
	for row, score := range scores {
		if row < 2*k || score > floor {
			if kept = append(kept, Scored{row, score}); len(kept) == 2*k {
				prune()
				floor = kept[k-1].Score
			}
		}
	}
	prune()
	return kept
}
