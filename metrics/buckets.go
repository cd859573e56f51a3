package metrics

import (
	"math"
	"math/bits"
	"slices"
)

// Bucket is the mean divergence of the tokens whose position, or whose reference's top
// probability, lies between From and To.
type Bucket struct {
	From   float64  `json:"from"`
	To     float64  `json:"to"`
	Tokens int      `json:"tokens"`
	KLD    Estimate `json:"kld"`
}

// byPosition groups positions by powers of two: 0, 1, 2-3, 4-7 and so on.
func byPosition(positions []int, tokens windows) []Bucket {
	var buckets []Bucket
	for first, end := 0, 0; first < len(positions); first = end {
		end, _ = slices.BinarySearch(positions, 1<<bits.Len(uint(positions[first])))
		part := make(windows, len(tokens))
		for i, window := range tokens {
			part[i] = window[first:end]
		}
		buckets = append(buckets, Bucket{
			From:   float64(positions[first]),
			To:     float64(positions[end-1]),
			Tokens: len(tokens) * (end - first),
			KLD:    Mean(part.sums((*Token).divergence), end-first, Level).Within(0, math.Inf(1)),
		})
	}
	return buckets
}

var confidenceEdges = []float64{0, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1}

func byConfidence(scored windows) []Bucket {
	sums, counts := make([][]float64, len(confidenceEdges)-1), make([][]float64, len(confidenceEdges)-1)
	for b := range sums {
		sums[b], counts[b] = make([]float64, len(scored)), make([]float64, len(scored))
	}
	for i, window := range scored {
		for j := range window {
			b, _ := slices.BinarySearch(confidenceEdges[1:], Probability(window[j].Reference.TopLogProb))
			sums[b][i] += window[j].divergence()
			counts[b][i]++
		}
	}
	var buckets []Bucket
	for b := range sums {
		occupied := slices.DeleteFunc(slices.Clone(counts[b]), func(count float64) bool { return count == 0 })
		if len(occupied) == 0 {
			continue
		}
		kld := Ratio(sums[b], counts[b], Level).Within(0, math.Inf(1))
		if len(occupied) < MinWindows {
			kld = Estimate{Value: kld.Value}
		}
		buckets = append(buckets, Bucket{confidenceEdges[b], confidenceEdges[b+1], int(sum(occupied)), kld})
	}
	return buckets
}
