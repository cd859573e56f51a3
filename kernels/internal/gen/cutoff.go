package main

import "qeval/kernels/internal/vec"

func init() {
	families["cutoff"] = []vec.Function{
		{Name: "ScaleUint16", Parameters: "dst []float32, src []byte, step float32", Body: scaleUint16},
		{Name: "SumWhereZero", Parameters: "x, weights, logits []float32, sums *[3]float32", Body: sumWhereZero},
	}
}

func scaleUint16(k *vec.Kernel) {
	dst, src, step := k.Arg("dst"), k.Arg("src"), k.FloatArg("step")
	k.Loop(k.Len("dst"), k.Lanes, func() {
		var codes vec.Src = src.At(0)
		if k.NEON {
			half := k.Vector()
			k.Emit("FMOVD %v, %v", codes, half.Low())
			codes = half
		}
		wide := k.Unary(vec.Op{AVX2: "VPMOVZXWD", NEON: "uxtl.4s", Opcode: 0x2f10a400}, codes)
		k.Store(dst.At(0), k.Mul(k.ToFloat(wide), step))
		k.Advance(dst, k.Bytes)
		k.Advance(src, k.Bytes/2)
	})
}

func sumWhereZero(k *vec.Kernel) {
	x, weights, logits := k.Arg("x"), k.Arg("weights"), k.Arg("logits")
	zero, count, mass, cross := k.Zero(), k.Zero(), k.Zero(), k.Zero()
	stream(k, k.Len("x"), []vec.R{x, weights, logits}, func() {
		chosen := k.Select(k.Greater(k.Load(x.At(0)), zero), zero, k.Load(k.Const(1)))
		weight := k.Mul(chosen, weights.At(0))
		k.Set(count, k.Add(count, chosen))
		k.Set(mass, k.Add(mass, weight))
		k.MulAdd(cross, weight, logits.At(0))
	})
	storeSums(k, k.Arg("sums").At(0), count, mass, cross)
}
