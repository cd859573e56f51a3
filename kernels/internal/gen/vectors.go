package main

import (
	"math"

	"qeval/kernels/internal/vec"
)

func init() {
	families["vectors"] = wide([]vec.Function{
		{Name: "AddScaled", Parameters: "dst, x []float32, factor float32", Body: addScaled},
		{Name: "AddSquares", Parameters: "dst, x []float32", Body: addSquares},
		{Name: "Moments", Parameters: "x []float32, centre float32, sums *[2]float32", Body: moments},
		{Name: "Rescale", Parameters: "dst, x, weight []float32, centre, factor float32", Body: rescale},
		{Name: "SiLU", Parameters: "x, gain []float32", Body: gated(siluExponent)},
		{Name: "GELU", Parameters: "x, gain []float32", Body: gated(geluExponent)},
		{Name: "RotateNeighbours", Parameters: "x, cos, sin []float32", Body: rotateNeighbours},
		{Name: "RotateHalves", Parameters: "x, y, cos, sin []float32", Body: rotateHalves},
	})
}

// sumLanes is how many lanes a sum is kept in, whatever the vectors' width, so that AVX2 and AVX-512 give the same bits.
const sumLanes = 16

// stream runs body over whole vectors of count floats, and moves the pointers along.
func stream(k *vec.Kernel, count vec.R, pointers []vec.R, body func()) {
	k.NeedMultiple(count, k.Lanes)
	k.Loop(count, k.Lanes, func() {
		body()
		for _, p := range pointers {
			k.Advance(p, k.Bytes)
		}
	})
}

func zeros(k *vec.Kernel, count int) (vectors []vec.V) {
	for range count {
		vectors = append(vectors, k.Zero())
	}
	return vectors
}

func addScaled(k *vec.Kernel) {
	dst, x, factor := k.Arg("dst"), k.Arg("x"), k.FloatArg("factor")
	stream(k, k.Len("dst"), []vec.R{dst, x}, func() {
		sum := k.Load(dst.At(0))
		k.MulAdd(sum, factor, x.At(0))
		k.Store(dst.At(0), sum)
	})
}

func addSquares(k *vec.Kernel) {
	dst, x := k.Arg("dst"), k.Arg("x")
	stream(k, k.Len("dst"), []vec.R{dst, x}, func() {
		sum, v := k.Load(dst.At(0)), k.Load(x.At(0))
		k.MulAdd(sum, v, v)
		k.Store(dst.At(0), sum)
	})
}

func moments(k *vec.Kernel) {
	centre, sum, squares := k.FloatArg("centre"), zeros(k, sumLanes/k.Lanes), zeros(k, sumLanes/k.Lanes)
	eachColumn(k, "x", func(i int, at vec.Mem) {
		v := k.Sub(k.Load(at), centre)
		k.Set(sum[i], k.Add(sum[i], v))
		k.MulAdd(squares[i], v, v)
	})
	k.StoreFirst(k.Arg("sums").At(0), k.ReduceAll(sum, k.Add))
	k.StoreFirst(k.Arg("sums").At(4), k.ReduceAll(squares, k.Add))
}

// storeSums writes the sum of each vector's lanes.
func storeSums(k *vec.Kernel, dst vec.Mem, vectors ...vec.V) {
	for i, v := range vectors {
		k.StoreFirst(dst.At(4*i), k.Reduce(v, k.Add))
	}
}

func rescale(k *vec.Kernel) {
	dst, x, weight := k.Arg("dst"), k.Arg("x"), k.Arg("weight")
	centre, factor := k.FloatArg("centre"), k.FloatArg("factor")
	stream(k, k.Len("dst"), []vec.R{dst, x, weight}, func() {
		k.Store(dst.At(0), k.Mul(k.Mul(k.Sub(k.Load(x.At(0)), centre), factor), weight.At(0)))
	})
}

// exp2 returns 2^max(x, floor) to 2e-7, for x below 127. A NaN stays one.
func exp2(k *vec.Kernel, x vec.V, floor float32) vec.V {
	x = k.Max(k.Constant(k.Const(floor)), x)
	// Adding 1.5*2^23 leaves the nearest integer in the low bits.
	const shifter = 3 << 22
	whole := k.Add(x, k.Const(shifter))
	fraction := k.Sub(x, k.Sub(whole, k.Const(shifter)))
	// A minimax fit on [-1/2, 1/2] that is exact at 0.
	p := k.Load(k.Const(0.0013264726))
	for _, c := range []float32{0.009671513, 0.055507336, 0.24022242, 0.693147, 1} {
		p = k.Horner(p, fraction, k.Const(c))
	}
	return k.AddInt(p, k.ShiftLeft(whole, 23))
}

// gated makes x*gain/(1 + 2^exponent(x)).
func gated(exponent func(*vec.Kernel, vec.V) vec.V) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		x, gain, ceiling := k.Arg("x"), k.Arg("gain"), k.Load(k.Const(60))
		stream(k, k.Len("x"), []vec.R{x, gain}, func() {
			v := k.Load(x.At(0))
			divisor := k.Add(exp2(k, k.Min(ceiling, exponent(k, v)), -60), k.Const(1))
			k.Store(x.At(0), k.Div(k.Mul(v, gain.At(0)), divisor))
		})
	}
}

func siluExponent(k *vec.Kernel, x vec.V) vec.V { return k.Mul(x, k.Const(-math.Log2E)) }

func geluExponent(k *vec.Kernel, x vec.V) vec.V {
	const linear = -2 * math.Sqrt2 / math.SqrtPi * math.Log2E
	return k.Mul(x, k.Horner(k.Load(k.Const(0.044715*linear)), k.Mul(x, x), k.Const(linear)))
}

func rotateNeighbours(k *vec.Kernel) {
	x, cos, sin := k.Arg("x"), k.Arg("cos"), k.Arg("sin")
	stream(k, k.Len("x"), []vec.R{x, cos, sin}, func() {
		v := k.Load(x.At(0))
		turned := k.Mul(v, cos.At(0))
		k.MulAdd(turned, k.SwapPairs(v), sin.At(0))
		k.Store(x.At(0), turned)
	})
}

func rotateHalves(k *vec.Kernel) {
	x, y, cos, sin := k.Arg("x"), k.Arg("y"), k.Arg("cos"), k.Arg("sin")
	stream(k, k.Len("x"), []vec.R{x, y, cos, sin}, func() {
		a, b := k.Load(x.At(0)), k.Load(y.At(0))
		first, second := k.Mul(a, cos.At(0)), k.Mul(b, cos.At(0))
		k.MulSub(first, b, sin.At(0))
		k.MulAdd(second, a, sin.At(0))
		k.Store(x.At(0), first)
		k.Store(y.At(0), second)
	})
}
