package main

import "qeval/kernels/internal/vec"

func init() {
	const parameters = "dst []float32, a, b, c, d []byte, steps, last int, x []byte, bias *uint32"
	families["planes"] = []vec.Function{
		{Name: "FourPlanes", Parameters: parameters, Body: fourPlanes(planesByFloats)},
		{Name: "FourPlanesInt16", Parameters: parameters, Body: fourPlanes(planesByWords)},
	}
}

// A planesSum starts a row. add takes nibbles that hold two planes' digits each, for the even or the odd weights;
// total leaves the row's sum, less the bias, in the first lane. A step reads xBytes of x.
type planesSum func(k *vec.Kernel, x vec.R) (add func(upper, lower vec.V, odd int), total func(bias vec.V) vec.V, xBytes int)

// fourPlanes multiplies rows by their base-3 digits in four planes. Package kernels orders x to suit,
// and corrects it for the shortcuts below. A row's last step starts at the byte last, and may overlap the one before.
func fourPlanes(sum planesSum) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		dst, planes, last := k.Arg("dst"), []vec.R{k.Arg("a"), k.Arg("b"), k.Arg("c"), k.Arg("d")}, k.Arg("last")
		evenFields := k.Load(k.Bits(0x33333333))
		mean := func(a, b vec.V) vec.V {
			return k.Binary(vec.Op{AVX2: "VPAVGB", NEON: "urhadd.16b", Opcode: 0x6e201400}, a, b)
		}
		perGroup(k, k.Len("dst"), []vec.R{dst}, func() {
			x, at := k.Arg("x"), k.Int(0)
			add, total, xBytes := sum(k, x)
			k.Repeat(k.Arg("steps"), func() {
				for _, plane := range planes {
					k.Prefetch(k.Indexed(plane, at, 1).At(readAhead))
				}
				var even, odd [2]vec.V
				for i := range 2 {
					high, low := k.Load(k.Indexed(planes[2*i], at, 1)), k.Load(k.Indexed(planes[2*i+1], at, 1))
					even[i] = k.AddBytes(k.MulWords(k.And(high, evenFields), k.Bits(0x00030003)), k.And(low, evenFields))
					// The odd fields are four times too large, and two means make (3*high + low)/4.
					high = k.AndNot(high, evenFields)
					odd[i] = mean(high, mean(high, k.AndNot(low, evenFields)))
				}
				add(even[0], even[1], 0)
				add(odd[0], odd[1], 1)
				k.Advance(x, xBytes)
				k.Advance(at, k.Bytes)
				k.Emit(vec.Pick(k, "CMPQ %[1]v, %[2]v", "CMP %[2]v, %[1]v"), at, last)
				k.Emit(vec.Pick(k, "CMOVQGT %[2]v, %[1]v", "CSEL GT, %[2]v, %[1]v, %[1]v"), at, last)
			})
			k.StoreFirst(dst.At(0), total(k.Broadcast(k.Arg("bias").At(0))))
			for _, plane := range planes {
				k.AdvanceBy(plane, last)
				k.Advance(plane, k.Bytes)
			}
		})
	}
}

// planesByFloats needs no conversion: under the byte 0x43, a code below 128 is the top half of the float 128 + code.
func planesByFloats(k *vec.Kernel, x vec.R) (func(upper, lower vec.V, odd int), func(vec.V) vec.V, int) {
	sums, exponent := []vec.V{k.Zero(), k.Zero(), k.Zero(), k.Zero()}, k.Load(k.Bits(0x43434343))
	add := func(upper, lower vec.V, odd int) {
		for high := range 2 {
			nibble := func(v vec.V) vec.V { return k.And(k.ShiftWords(v, -4*high), k.Bits(0x0f0f0f0f)) }
			first, second := k.ZipBytes(k.AddBytes(k.MulWords(nibble(upper), k.Bits(0x00090009)), nibble(lower)), exponent)
			for i, floats := range []vec.V{first, second} {
				ordered := x.At((4*(2*odd+high) + 2*i) * k.Bytes)
				k.MulAdd(sums[2*i+1], floats, ordered.At(k.Bytes))
				k.MulAdd(sums[2*i], k.ShiftLeft(floats, 16), ordered)
			}
		}
	}
	return add, func(bias vec.V) vec.V {
		return k.Sub(k.Reduce(k.Add(k.Add(sums[0], sums[1]), k.Add(sums[2], sums[3])), k.Add), bias)
	}, 16 * k.Bytes
}

// planesByWords multiplies the low nibbles' codes, and then 16 times the high nibbles' plus the low ones'.
func planesByWords(k *vec.Kernel, x vec.R) (func(upper, lower vec.V, odd int), func(vec.V) vec.V, int) {
	sums, nibbles, worths := k.PairSums(), k.Load(k.Bits(0x0f0f0f0f)), k.Load(k.Bits(vec.Pick[uint32](k, 0x01090109, 0x00090009)))
	add := func(upper, lower vec.V, odd int) {
		first, second := k.ZipBytes(upper, lower)
		for i, pairs := range []vec.V{k.And(first, nibbles), first, k.And(second, nibbles), second} {
			if k.NEON {
				pairs = k.AddPairs(k.MulWords(k.And(pairs, k.Bits(0x00ff00ff)), worths), k.ShiftWords(pairs, -8))
			} else {
				pairs = k.Binary(multiplyBytes, pairs, worths)
			}
			sums.Multiply(pairs, x.At((4*odd+i)*k.Bytes))()
		}
	}
	return add, func(bias vec.V) vec.V { return k.ToFloat(k.SubInt(k.Reduce(sums.Total(), k.AddInt), bias)) }, 8 * k.Bytes
}
