package main

import (
	"math"

	"qeval/kernels/internal/vec"
)

func init() {
	const fold = "logits, reference []float32, largest float32, sums *[11]float32"
	families["softmax"] = wide([]vec.Function{
		{Name: "SoftmaxColumns", Parameters: "scores []float32, factor float32, inverses *[16]float32", Body: softmaxColumns},
		{Name: "ScaleColumns", Parameters: "x []float32, factors *[16]float32", Body: scaleColumns},
		{Name: "AddAndMax", Parameters: "x, bias []float32, largest *float32", Body: addAndMax},
		{Name: "SkipUpTo", Parameters: "x []float32, threshold float32, left *int", Body: skipUpTo},
		{Name: "FoldReference", Parameters: fold, Body: func(k *vec.Kernel) { foldLogits(k, true) }},
		{Name: "FoldCandidate", Parameters: fold, Body: func(k *vec.Kernel) { foldLogits(k, false) }},
	})
}

// eachColumn visits every vector of a parameter whose rows are panelWidth long, which is also sumLanes.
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

// foldLogits has more sums than fit the registers in sumLanes, so narrower vectors take those lanes in several passes.
func foldLogits(k *vec.Kernel, isReference bool) {
	largest := k.Spare(k.FloatArg("largest"))
	var kept [11][]vec.Src
	for first := 0; first < sumLanes; first += k.Lanes {
		logits, reference := k.Address(k.Arg("logits").At(4*first)), k.Address(k.Arg("reference").At(4*first))
		sums := zeros(k, len(kept))
		k.Loop(k.Len("logits"), sumLanes, func() {
			foldVector(k, sums, logits.At(0), reference.At(0), largest, isReference)
			k.Advance(logits, 4*sumLanes)
			k.Advance(reference, 4*sumLanes)
		})
		for i, sum := range sums {
			kept[i] = append(kept[i], k.Spare(sum))
		}
	}
	dst := k.Arg("sums")
	for i, parts := range kept {
		var loaded []vec.V
		for _, part := range parts {
			loaded = append(loaded, k.Load(part))
		}
		k.StoreFirst(dst.At(4*i), k.ReduceAll(loaded, k.Add))
	}
}

// foldVector gets all eight temperatures from one exponential: they are powers of exp(d/8).
func foldVector(k *vec.Kernel, sums []vec.V, logits, reference vec.Mem, largest vec.Src, isReference bool) {
	tempered, cross, sum, squares := sums[:8], sums[8], sums[9], sums[10]
	difference := func() vec.V { return k.Sub(k.Load(logits), largest) }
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
		k.Store(reference, u8)
	}
	k.MulAdd(cross, difference(), reference)
}
