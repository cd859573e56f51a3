package codectest

import (
	"math"
	"math/rand/v2"

	"qeval/codecs"
)

// An example is a matrix that every codec must cope with.
type example struct {
	name string
	codecs.Input
	// maxError bounds the squared error, as a share of the weights' own squares.
	maxError float64
	// mayOverflow allows a refusal with codecs.ErrRange.
	mayOverflow bool
}

const (
	// recognisable is met by any useful format: one bit a weight loses 0.36 of a Gaussian.
	recognisable = 0.9
	// harmless is met by storing zeros, which is right for weights that underflow.
	harmless = 1.001
	// group is a common number of weights under one scale.
	group = 32
)

// testShape has an odd number of rows, and rows of at least two blocks.
func testShape(c codecs.Codec) codecs.Shape {
	block := c.Info().Block
	return codecs.Shape{Rows: 5, Cols: max(2, (256+block-1)/block) * block}
}

func gaussian(shape codecs.Shape, seed uint64, deviation float64) codecs.Input {
	random := rand.New(rand.NewPCG(seed, 0))
	values := make([]float32, shape.Len())
	for i := range values {
		values[i] = float32(deviation * random.NormFloat64())
	}
	return codecs.Input{Shape: shape, Name: "conformance.weight", Values: values, Threads: 1}
}

// unevenImportance is log-normal, as real inputs' mean squares roughly are.
func unevenImportance(cols int) []float32 {
	importance := gaussian(codecs.Shape{Rows: 1, Cols: cols}, 2, 1).Values
	for i, v := range importance {
		importance[i] = float32(math.Exp(float64(v)))
	}
	return importance
}

func examples(shape codecs.Shape) []example {
	edited := func(edit func(i int, v float32) float32) codecs.Input {
		in := gaussian(shape, 1, 1)
		for i, v := range in.Values {
			in.Values[i] = edit(i, v)
		}
		return in
	}
	constant := func(c float32) codecs.Input { return edited(func(int, float32) float32 { return c }) }
	oneSigned := func(sign float32) codecs.Input {
		return edited(func(_ int, v float32) float32 { return sign * (1 + float32(math.Abs(float64(v)))) })
	}
	scaledSpan := func(first, count int, factor float32) codecs.Input {
		return edited(func(i int, v float32) float32 {
			if i >= first && i < first+count {
				return v * factor
			}
			return v
		})
	}
	largest := edited(func(_ int, v float32) float32 { return float32(math.Copysign(math.MaxFloat32, float64(v))) })
	return []example{
		{"gaussian", gaussian(shape, 1, 1), recognisable, false},
		{"zeros", constant(0), 0, false},
		{"a row of zeros", scaledSpan(shape.Cols, shape.Cols, 0), recognisable, false},
		{"a positive constant", constant(0.75), recognisable, false},
		{"a negative constant", constant(-3), recognisable, false},
		{"positive rows", oneSigned(1), recognisable, false},
		{"negative rows", oneSigned(-1), recognisable, false},
		{"a huge outlier", scaledSpan(37, 1, 1e3), 1.25, false},
		{"a tiny group", scaledSpan(group, group, 1e-12), recognisable, false},
		{"a group of zeros", scaledSpan(group, group, 0), recognisable, false},
		{"scale 1e-40", gaussian(shape, 1, 1e-40), harmless, false},
		{"scale 1e-20", gaussian(shape, 1, 1e-20), harmless, false},
		{"scale 1e-7", gaussian(shape, 1, 1e-7), harmless, false},
		{"scale 1e-5", gaussian(shape, 1, 1e-5), harmless, false},
		{"scale 0.02", gaussian(shape, 1, 0.02), recognisable, false},
		{"scale 100", gaussian(shape, 1, 100), recognisable, false},
		{"scale 1e4", gaussian(shape, 1, 1e4), recognisable, true},
		{"scale 1e9", gaussian(shape, 1, 1e9), recognisable, true},
		{"scale 1e30", gaussian(shape, 1, 1e30), recognisable, true},
		{"the largest floats", largest, recognisable, true},
	}
}

// errorShare is Σ(y-x)² / Σx² over the given columns, with 0/0 as 0.
func errorShare(in codecs.Input, decoded []float32, firstCol, endCol int) float64 {
	var noise, signal float64
	for i, x := range in.Values {
		if col := i % in.Cols; col >= firstCol && col < endCol {
			noise += square(float64(decoded[i]) - float64(x))
			signal += square(float64(x))
		}
	}
	if noise == 0 {
		return 0
	}
	return noise / signal
}

func square(v float64) float64 { return v * v }
