package kernels

import "qeval/kernels/internal/asm"

// ScaleUint16 fills dst with step times the little-endian uint16 values at the start of src.
func ScaleUint16(dst []float32, src []byte, step float32) {
	src = src[:2*len(dst)]
	n := inVectors(len(dst))
	if n > 0 {
		asm.ScaleUint16(dst[:n], src, step)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = step * float32(le.Uint16(src[2*i:]))
	}
}

// SumWhereZero sums 1, weights and weights*logits over the places where x, which is never negative, is 0.
func SumWhereZero(x, weights, logits []float32) (count, mass, cross float32) {
	weights, logits = weights[:len(x)], logits[:len(x)]
	var sums [3]float32
	n := inVectors(len(x))
	if n > 0 {
		asm.SumWhereZero(x[:n], weights, logits, &sums)
	}
	for i := n; i < len(x); i++ {
		if x[i] == 0 {
			sums[0]++
			sums[1] += weights[i]
			sums[2] += weights[i] * logits[i]
		}
	}
	return sums[0], sums[1], sums[2]
}
