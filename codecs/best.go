package codecs

import (
	"cmp"
	"slices"
)

// Scored is a row and its product with a vector.
type Scored struct {
	Row   int
	Score float32
}

// worseFirst orders by score, a NaN lowest. Of equal scores, the earlier row is the better.
func worseFirst(a, b Scored) int {
	if order := cmp.Compare(a.Score, b.Score); order != 0 {
		return order
	}
	return b.Row - a.Row
}

// Best returns the k highest scores, the highest first. Of equal scores, the earlier row wins.
func Best(scores []float32, k int) []Scored {
	if k = min(k, len(scores)); k <= 0 {
		return nil
	}
	// kept is a heap with the worst at its root, as any sorted slice is.
	kept := make([]Scored, k)
	for row := range kept {
		kept[row] = Scored{row, scores[row]}
	}
	slices.SortFunc(kept, worseFirst)
	for row, floor := k, kept[0].Score; row < len(scores); row++ {
		if score := scores[row]; cmp.Less(floor, score) {
			replaceRoot(kept, Scored{row, score})
			floor = kept[0].Score
		}
	}
	slices.SortFunc(kept, worseFirst)
	slices.Reverse(kept)
	return kept
}

func replaceRoot(heap []Scored, s Scored) {
	at := 0
	for child := 1; child < len(heap); at, child = child, 2*child+1 {
		if child+1 < len(heap) && worseFirst(heap[child+1], heap[child]) < 0 {
			child++
		}
		if worseFirst(s, heap[child]) < 0 {
			break
		}
		heap[at] = heap[child]
	}
	heap[at] = s
}
