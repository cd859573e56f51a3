package kernels

import (
	"math"

	"qeval/kernels/internal/asm"
)

// LogitSums sums up a run of logits. Each d below is a logit less Largest.
type LogitSums struct {
	Largest float32
	// Tempered[i] sums exp(d * (5+i)/8).
	Tempered [8]float32
	// Cross sums d times the reference's exp(d).
	Cross float32
	// Sum and Squares sum d and d*d.
	Sum, Squares float32
}

// FoldReference adds bias to logits in place and sums them up. It leaves each exp(d) in weights.
func FoldReference(logits, bias, weights []float32) LogitSums {
	return foldLogits(logits, bias, weights, true)
}

// FoldCandidate is FoldReference for a candidate, against the weights that the reference left.
// The same logits give the same sums, bit for bit.
func FoldCandidate(logits, bias, weights []float32) LogitSums {
	return foldLogits(logits, bias, weights, false)
}

func foldLogits(logits, bias, weights []float32, isReference bool) LogitSums {
	bias, weights = bias[:len(logits)], weights[:len(logits)]
	n, largest := inSums(len(logits)), float32(-math.MaxFloat32)
	if n > 0 {
		asm.AddAndMax(logits[:n], bias, &largest)
	}
	for i := n; i < len(logits); i++ {
		logits[i] += bias[i]
		largest = max(largest, logits[i])
	}

	var sums [11]float32
	if n > 0 && isReference {
		asm.FoldReference(logits[:n], weights, largest, &sums)
	} else if n > 0 {
		asm.FoldCandidate(logits[:n], weights, largest, &sums)
	}
	for i := n; i < len(logits); i++ {
		d := logits[i] - largest
		u := math.Exp(float64(d) / 8)
		power := u * u * u * u
		if isReference {
			weights[i] = float32(power * power)
		}
		for t := range 8 {
			power *= u
			sums[t] += float32(power)
		}
		sums[8] += d * weights[i]
		sums[9] += d
		sums[10] += d * d
	}
	return LogitSums{largest, [8]float32(sums[:8]), sums[8], sums[9], sums[10]}
}

// FirstAbove returns the index of the first value above threshold, or len(x).
func FirstAbove(x []float32, threshold float32) int {
	i := inVectors(len(x))
	if i > 0 {
		var left int
		asm.SkipUpTo(x[:i], threshold, &left)
		i -= left
	}
	for ; i < len(x); i++ {
		if x[i] > threshold {
			break
		}
	}
	return i
}
