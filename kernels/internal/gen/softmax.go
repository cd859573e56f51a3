package main

import (
	"math"

	"qeval/kernels/internal/vec"
)

func init() {
	const fold = "logits, reference []float32, largest float32, sums *[11]float32"
	families["softmax"] = []vec.Function{
		{Name: "SoftmaxColumns", Parameters: "scores []float32, factor float32, inverses *[16]float32", Body: softmaxColumns},
		{Name: "ScaleColumns", Parameters: "x []float32, factors *[16]float32", Body: scaleColumns},
		{Name: "AddAndMax", Parameters: "x, bias []float32, largest *float32", Body: addAndMax},
		{Name: "SkipUpTo", Parameters: "x []float32, threshold float32, left *int", Body: skipUpTo},
		{Name: "FoldReference", Parameters: fold, Body: func(k *vec.Kernel) { foldLogits(k, true) }},
		{Name: "FoldCandidate", Parameters: fold, Body: func(k *vec.Kernel) { foldLogits(k, false) }},
	}
}

// eachColumn visits every vector of a parameter whose rows are panelWidth long.
func eachColumn(k *vec.Kernel, name string, visit func(inRow int, at vec.Mem)) {
	row := k.Arg(name)
	k.Loop(k.Len(name), panelWidth, func() {
		for i := range panelWidth / k.Lanes {
			visit(i, row.At(i*k.Bytes))
		}
		k.Advance(row, 4*panelWidth)
	})
}

func scaleColumns(k *vec.Kernel) {
	factors := k.Arg("factors")
	eachColumn(k, "x", func(i int, at vec.Mem) { k.Store(at, k.Mul(k.Load(at), factors.At(i*k.Bytes))) })
}

func softmaxColumns(k *vec.Kernel) {
	vectors := panelWidth / k.Lanes
	largest, sums := make([]vec.V, vectors), make([]vec.V, vectors)
	for i := range vectors {
		largest[i], sums[i] = k.Load(k.Const(-math.MaxFloat32)), k.Zero()
	}
	eachColumn(k, "scores", func(i int, at vec.Mem) { k.Set(largest[i], k.Max(largest[i], at)) })
	factor := k.Mul(k.FloatArg("factor"), k.Const(math.Log2E))
	eachColumn(k, "scores", func(i int, at vec.Mem) {
		weight := exp2(k, k.Mul(k.Sub(k.Load(at), largest[i]), factor), -80)
		k.Store(at, weight)
		k.Set(sums[i], k.Add(sums[i], weight))
	})
	inverses := k.Arg("inverses")
	for i, sum := range sums {
		k.Store(inverses.At(i*k.Bytes), k.Div(k.Load(k.Const(1)), sum))
	}
}

func addAndMax(k *vec.Kernel) {
	x, bias, largest := k.Arg("x"), k.Arg("bias"), k.Load(k.Const(-math.MaxFloat32))
	stream(k, k.Len("x"), []vec.R{x, bias}, func() {
		v := k.Add(k.Load(x.At(0)), bias.At(0))
		k.Store(x.At(0), v)
		k.Set(largest, k.Max(largest, v))
	})
	k.StoreFirst(k.Arg("largest").At(0), k.Reduce(largest, k.Max))
}

// skipUpTo stops at the first vector with a value above threshold, and tells how much is left.
func skipUpTo(k *vec.Kernel) {
	x, left, threshold, found := k.Arg("x"), k.Len("x"), k.FloatArg("threshold"), k.Label()
	stream(k, left, []vec.R{x}, func() {
		none := k.Label()
		k.JumpIfNone(k.Greater(k.Load(x.At(0)), threshold), none)
		k.Jump(found)
		k.Mark(none)
	})
	k.Mark(found)
	k.StoreInt(k.Arg("left").At(0), left)
}

// foldLogits gets all eight temperatures from one exponential: they are powers of exp(d/8).
func foldLogits(k *vec.Kernel, isReference bool) {
	logits, reference, largest := k.Arg("logits"), k.Arg("reference"), k.Stack(k.Bytes)
	k.Store(largest, k.FloatArg("largest"))
	sums := make([]vec.V, 11)
	for i := range sums {
		sums[i] = k.Zero()
	}
	tempered, cross, sum, squares := sums[:8], sums[8], sums[9], sums[10]
	stream(k, k.Len("logits"), []vec.R{logits, reference}, func() {
		difference := func() vec.V { return k.Sub(k.Load(logits.At(0)), largest) }
		d := difference()
		k.Set(sum, k.Add(sum, d))
		k.MulAdd(squares, d, d)
		// The floor keeps the twelfth power a normal number.
		u := exp2(k, k.Mul(d, k.Const(math.Log2E/8)), -10)
		u2 := k.Mul(u, u)
		u3, u4 := k.Mul(u2, u), k.Mul(u2, u2)
		u8 := k.Mul(u4, u4)
		for i, power := range []vec.V{u, u2, u3, u4} {
			k.MulAdd(tempered[i], u4, power)
			k.MulAdd(tempered[4+i], u8, power)
		}
		if isReference {
			k.Store(reference.At(0), u8)
		}
		k.MulAdd(cross, difference(), reference.At(0))
	})
	storeSums(k, k.Arg("sums").At(0), sums...)
}
