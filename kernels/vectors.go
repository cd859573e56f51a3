package kernels

import "qeval/kernels/internal/asm"

// AddScaled adds factor*x to dst.
func AddScaled(dst, x []float32, factor float32) {
	x = x[:len(dst)]
	n := inVectors(len(dst))
	if n > 0 {
		asm.AddScaled(dst[:n], x, factor)
	}
	for i := n; i < len(dst); i++ {
		dst[i] += factor * x[i]
	}
}
