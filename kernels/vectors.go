package kernels

import (
	"math"

	"qeval/kernels/internal/asm"
)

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

// AddSquares adds x*x to dst.
func AddSquares(dst, x []float32) {
	x = x[:len(dst)]
	n := inVectors(len(dst))
	if n > 0 {
		asm.AddSquares(dst[:n], x)
	}
	for i := n; i < len(dst); i++ {
		dst[i] += x[i] * x[i]
	}
}

// Moments returns the sums of x-centre and of its square.
func Moments(x []float32, centre float32) (sum, squares float32) {
	var sums [2]float32
	n := inSums(len(x))
	if n > 0 {
		asm.Moments(x[:n], centre, &sums)
	}
	for _, v := range x[n:] {
		sums[0] += v - centre
		sums[1] += (v - centre) * (v - centre)
	}
	return sums[0], sums[1]
}

// Normalize sets dst to x*weight/sqrt(mean(x*x) + epsilon), after taking out x's mean if centred.
func Normalize(dst, x, weight []float32, epsilon float32, centred bool) {
	x, weight = x[:len(dst)], weight[:len(dst)]
	var centre float32
	sum, squares := Moments(x, 0)
	if centred {
		centre = sum / float32(len(x))
		_, squares = Moments(x, centre)
	}
	factor := float32(1 / math.Sqrt(float64(squares/float32(len(x))+epsilon)))
	// An overflow must not pass for a vector of zeros.
	if factor == 0 {
		factor = float32(math.NaN())
	}
	n := inVectors(len(dst))
	if n > 0 {
		asm.Rescale(dst[:n], x, weight, centre, factor)
	}
	for i := n; i < len(dst); i++ {
		dst[i] = (x[i] - centre) * factor * weight[i]
	}
}

// SiLU sets x to x*sigmoid(x)*gain.
func SiLU(x, gain []float32) {
	gain = gain[:len(x)]
	n := inVectors(len(x))
	if n > 0 {
		asm.SiLU(x[:n], gain)
	}
	for i := n; i < len(x); i++ {
		x[i] *= gain[i] / float32(1+math.Exp(-float64(x[i])))
	}
}

// GELU sets x to gelu(x)*gain, by the tanh approximation.
func GELU(x, gain []float32) {
	gain = gain[:len(x)]
	n := inVectors(len(x))
	if n > 0 {
		asm.GELU(x[:n], gain)
	}
	for i := n; i < len(x); i++ {
		v := float64(x[i])
		x[i] *= gain[i] * float32(0.5+0.5*math.Tanh(math.Sqrt2/math.SqrtPi*(v+0.044715*v*v*v)))
	}
}

// RotateNeighbours sets x[i] to x[i]*cos[i] + x[i^1]*sin[i].
func RotateNeighbours(x, cos, sin []float32) {
	cos, sin = cos[:len(x)], sin[:len(x)]
	n := inVectors(len(x))
	if n > 0 {
		asm.RotateNeighbours(x[:n], cos, sin)
	}
	for i := n; i < len(x); i += 2 {
		x[i], x[i+1] = x[i]*cos[i]+x[i+1]*sin[i], x[i+1]*cos[i+1]+x[i]*sin[i+1]
	}
}

// RotateHalves turns each point (x[i], y[i]) by its angle.
func RotateHalves(x, y, cos, sin []float32) {
	y, cos, sin = y[:len(x)], cos[:len(x)], sin[:len(x)]
	n := inVectors(len(x))
	if n > 0 {
		asm.RotateHalves(x[:n], y, cos, sin)
	}
	for i := n; i < len(x); i++ {
		x[i], y[i] = x[i]*cos[i]-y[i]*sin[i], y[i]*cos[i]+x[i]*sin[i]
	}
}
