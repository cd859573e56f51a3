package main

import "qeval/kernels/internal/vec"

func init() {
	families["planes"] = []vec.Function{
		{Name: "FourPlanes", Parameters: "sum *float32, a, b, c, d []byte, steps, last int, x []float32", Body: fourPlanes},
	}
}

// fourPlanes joins four planes' base-3 digits into one byte for each weight, and multiplies by x with no conversion:
// under the byte 0x43, a code below 128 is the top half of the float 128 + code. Package kernels orders x to suit,
// and corrects for the 128 and for the bottom halves that are left in. The last step starts at the byte last.
func fourPlanes(k *vec.Kernel) {
	planes := []vec.R{k.Arg("a"), k.Arg("b"), k.Arg("c"), k.Arg("d")}
	x, last, at := k.Arg("x"), k.Arg("last"), k.Int(0)
	fields, nibbles, exponent := k.Load(k.Bits(0x33333333)), k.Load(k.Bits(0x0f0f0f0f)), k.Load(k.Bits(0x43434343))
	sums := []vec.V{k.Zero(), k.Zero(), k.Zero(), k.Zero()}
	join := func(high, low vec.V, shift int, mask vec.V, base uint32) vec.V {
		high, low = k.And(k.ShiftWords(high, -shift), mask), k.And(k.ShiftWords(low, -shift), mask)
		return k.AddBytes(k.MulWords(high, k.Bits(0x10001*base)), low)
	}
	k.Repeat(k.Arg("steps"), func() {
		var packed []vec.V
		for _, plane := range planes {
			m := k.Indexed(plane, at, 1)
			k.Prefetch(m.At(readAhead))
			packed = append(packed, k.Load(m))
		}
		for odd := range 2 {
			upper, lower := join(packed[0], packed[1], 2*odd, fields, 3), join(packed[2], packed[3], 2*odd, fields, 3)
			for high := range 2 {
				first, second := k.ZipBytes(join(upper, lower, 4*high, nibbles, 9), exponent)
				for i, floats := range []vec.V{first, second} {
					ordered := x.At((4*(2*odd+high) + 2*i) * k.Bytes)
					k.MulAdd(sums[2*i+1], floats, ordered.At(k.Bytes))
					k.MulAdd(sums[2*i], k.ShiftLeft(floats, 16), ordered)
				}
			}
		}
		k.Advance(x, 16*k.Bytes)
		k.Advance(at, k.Bytes)
		k.Emit(vec.Pick(k, "CMPQ %[1]v, %[2]v", "CMP %[2]v, %[1]v"), at, last)
		k.Emit(vec.Pick(k, "CMOVQGT %[2]v, %[1]v", "CSEL GT, %[2]v, %[1]v, %[1]v"), at, last)
	})
	storeSums(k, k.Arg("sum").At(0), k.Add(k.Add(sums[0], sums[1]), k.Add(sums[2], sums[3])))
}
