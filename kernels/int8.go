package kernels

import (
	"math"

	"github.com/x448/float16"

	"qeval/kernels/internal/asm"
)

// RoundInt8 rounds activations in place to 8 bits, as llama.cpp's CPU back end does before a
// product: each block has one scale, its largest magnitude over 127, and ties go to even.
// The block is 32, whose scale is kept as an f16, or 256, or 0 to leave x as it is. A last block may be short.
func RoundInt8(x []float32, block int) {
	for len(x) > 0 && block > 0 {
		part := x[:min(block, len(x))]
		x = x[len(part):]
		scale, inverse := int8Scale(peakOrNaN(part), block)
		roundScaled(part, part, inverse, scale)
	}
}

// roundScaled sets dst to scale * round(x*inverse).
func roundScaled(dst, x []float32, inverse, scale float32) {
	n := inVectors(len(x))
	if n > 0 {
		asm.RoundActivations(dst[:n], x[:n], inverse, scale)
	}
	for i := n; i < len(x); i++ {
		dst[i] = scale * roundEven(x[i]*inverse)
	}
}

// int8Scale returns what a block's codes are multiplied by, and what makes codes of its values.
func int8Scale(largest float32, block int) (scale, inverse float32) {
	inverse = 127 / largest
	if inverse > math.MaxFloat32 {
		return 0, 0
	}
	if block == 32 {
		return float16.Fromfloat32(largest / 127).Float32(), inverse
	}
	return 1 / inverse, inverse
}
