package main

import "qeval/kernels/internal/vec"

func init() {
	families["vectors"] = []vec.Function{
		{Name: "AddScaled", Parameters: "dst, x []float32, factor float32", Body: addScaled},
	}
}

// stream runs body over whole vectors of count floats, and moves the pointers along.
func stream(k *vec.Kernel, count vec.R, pointers []vec.R, body func()) {
	k.Loop(count, k.Lanes, func() {
		body()
		for _, p := range pointers {
			k.Advance(p, k.Bytes)
		}
	})
}

func addScaled(k *vec.Kernel) {
	dst, x, factor := k.Arg("dst"), k.Arg("x"), k.FloatArg("factor")
	stream(k, k.Len("dst"), []vec.R{dst, x}, func() {
		sum := k.Load(dst.At(0))
		k.MulAdd(sum, factor, x.At(0))
		k.Store(dst.At(0), sum)
	})
}
