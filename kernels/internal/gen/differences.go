package main

import "qeval/kernels/internal/vec"

func init() {
	const parameters = "sums *[6]float32, x, y, weights []float32"
	families["differences"] = []vec.Function{
		{Name: "SumDifferences", Parameters: parameters, Body: sumDifferences(false)},
		{Name: "SumWeightedDifferences", Parameters: parameters, Body: sumDifferences(true)},
	}
}

func sumDifferences(weighted bool) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		x, y, weights := k.Arg("x"), k.Arg("y"), k.Arg("weights")
		// Two sets of sums hide the additions' latency.
		var sets [2][6]vec.V
		for s := range sets {
			for i := range sets[s] {
				sets[s][i] = k.Zero()
			}
		}
		add := func(sums [6]vec.V, offset int) {
			v := k.Load(x.At(offset))
			e := k.Sub(k.Load(y.At(offset)), v)
			k.MulAdd(sums[0], v, v)
			k.MulAdd(sums[1], e, e)
			k.MulAdd(sums[2], v, e)
			if weighted {
				k.MulAdd(sums[3], k.Mul(v, weights.At(offset)), v)
				k.MulAdd(sums[4], k.Mul(e, weights.At(offset)), e)
			}
			k.Set(sums[5], k.Max(sums[5], k.Abs(e)))
		}
		k.Loop(k.Len("x"), 2*k.Lanes, func() {
			add(sets[0], 0)
			add(sets[1], k.Bytes)
			for _, p := range []vec.R{x, y, weights} {
				k.Advance(p, 2*k.Bytes)
			}
		})
		sums := k.Arg("sums")
		for i, op := range []func(vec.V, vec.Src) vec.V{k.Add, k.Add, k.Add, k.Add, k.Add, k.Max} {
			k.StoreFirst(sums.At(4*i), k.Reduce(op(sets[0][i], sets[1][i]), op))
		}
	}
}
