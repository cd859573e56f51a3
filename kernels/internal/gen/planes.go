package main

import (
	"slices"

	"qeval/kernels/internal/vec"
)

func init() {
	const parameters = "dst []float32, a, b, c, d []byte, lanes, steps, last int, x []byte, bias *uint32"
	families["planes"] = wide([]vec.Function{
		{Name: "FourPlanes", Parameters: parameters, Body: fourPlanes(planesByFloats)},
		{Name: "FourPlanesInt16", Parameters: parameters, Body: fourPlanes(planesByWords)},
		{Name: "DecodePlanes", Parameters: "dst []float32, planes *[8][]byte, lanes, steps, last int, scale float32", Body: decodePlanes},
	})
}

// digits joins the planes' base-3 digits, which are stored plus 1 at 2 bits each.
type digits struct {
	*vec.Kernel
	evenFields, lowNibbles vec.V
}

func newDigits(k *vec.Kernel) digits {
	return digits{k, k.Load(k.Bits(0x33333333)), k.Load(k.Bits(0x0f0f0f0f))}
}

// eachStep passes over a row, a vector of each plane at a time. The last step starts at the byte last, and may overlap the one before.
// body takes so many steps at once, and then single ones.
func (d digits) eachStep(last vec.R, together int, body func(starts []vec.R)) {
	at, steps := d.Int(0), d.Arg("steps")
	for _, count := range slices.Compact([]int{together, 1}) {
		d.Loop(steps, count, func() {
			var starts []vec.R
			for i := range count {
				start := d.Address(at.At(i * d.Bytes))
				if i == count-1 {
					d.Emit(vec.Pick(d.Kernel, "CMPQ %[1]v, %[2]v", "CMP %[2]v, %[1]v"), start, last)
					d.Emit(vec.Pick(d.Kernel, "CMOVQGT %[2]v, %[1]v", "CSEL GT, %[2]v, %[1]v, %[1]v"), start, last)
				}
				starts = append(starts, start)
			}
			body(starts)
			d.Advance(at, count*d.Bytes)
		})
	}
}

// nibbles returns 3*high + low in nibbles, for the even weights and for the odd.
func (d digits) nibbles(high, low vec.V) [2]vec.V {
	mean := vec.Op{AVX2: "VPAVGB", NEON: "urhadd.16b", Opcode: 0x6e201400}
	even := d.AddBytes(d.MulWords(d.And(high, d.evenFields), d.Bits(0x00030003)), d.And(low, d.evenFields))
	// The odd fields are four times too large, and two means make (3*high + low)/4.
	high = d.AndNot(high, d.evenFields)
	return [2]vec.V{even, d.Binary(mean, high, d.Binary(mean, high, d.AndNot(low, d.evenFields)))}
}

// fourPlanes returns the nibbles of the first two planes, and of the last two.
func (d digits) fourPlanes(plane func(i int) vec.Mem) (upper, lower [2]vec.V) {
	return d.nibbles(d.Load(plane(0)), d.Load(plane(1))), d.nibbles(d.Load(plane(2)), d.Load(plane(3)))
}

// bytes returns 9*upper + lower, of the low nibbles or the high.
func (d digits) bytes(upper, lower vec.V, high int) vec.V {
	nibble := func(v vec.V) vec.V { return d.And(d.ShiftWords(v, -4*high), d.lowNibbles) }
	return d.AddBytes(d.MulWords(nibble(upper), d.Bits(0x00090009)), nibble(lower))
}

// weigher returns what turns each word into worth times its low byte, plus its high byte.
func (d digits) weigher(worth uint32) func(pairs vec.V) vec.V {
	worths := d.Load(d.Bits(0x00010001*worth + vec.Pick[uint32](d.Kernel, 0x01000100, 0)))
	return func(pairs vec.V) vec.V {
		if d.NEON {
			return d.AddPairs(d.MulWords(d.And(pairs, d.Bits(0x00ff00ff)), worths), d.ShiftWords(pairs, -8))
		}
		return d.Binary(multiplyBytes, pairs, worths)
	}
}

// A planesSum starts a row. add takes nibbles that hold two planes' digits each, for the even or the odd weights;
// total leaves the row's sum, less the bias, in the first lane. A step reads xBytes of x.
type planesSum func(d digits, x vec.R) (add func(upper, lower vec.V, odd int), total func(bias vec.V) vec.V, xBytes int)

// fourPlanes multiplies rows by their digits in four planes. Package kernels orders x to suit, and corrects it for the shortcuts below.
func fourPlanes(sum planesSum) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		k.NeedMultiple(k.Arg("lanes"), k.Lanes)
		dst, planes, last := k.Arg("dst"), []vec.R{k.Arg("a"), k.Arg("b"), k.Arg("c"), k.Arg("d")}, k.Arg("last")
		d := newDigits(k)
		perGroup(k, k.Len("dst"), []vec.R{dst}, func() {
			x := k.Arg("x")
			add, total, xBytes := sum(d, x)
			d.eachStep(last, 2, func(starts []vec.R) {
				// Planes often lie whole pages apart, and should not all ask for a new one at once.
				for i, plane := range planes {
					k.Prefetch(k.Indexed(plane, starts[0], 1).At(readAhead/2 + i*readAhead/4))
				}
				k.Interleave(7, func() {
					for _, at := range starts {
						upper, lower := d.fourPlanes(func(i int) vec.Mem { return k.Indexed(planes[i], at, 1) })
						for odd := range 2 {
							add(upper[odd], lower[odd], odd)
						}
						k.Advance(x, xBytes)
					}
				})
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
func planesByFloats(d digits, x vec.R) (func(upper, lower vec.V, odd int), func(vec.V) vec.V, int) {
	sums, exponent := zeros(d.Kernel, 4), d.Load(d.Bits(0x43434343))
	add := func(upper, lower vec.V, odd int) {
		for high := range 2 {
			first, second := d.Zip(1, d.bytes(upper, lower, high), exponent)
			for i, floats := range []vec.V{first, second} {
				ordered := x.At((4*(2*odd+high) + 2*i) * d.Bytes)
				d.MulAdd(sums[2*i+1], floats, ordered.At(d.Bytes))
				d.MulAdd(sums[2*i], d.ShiftLeft(floats, 16), ordered)
			}
		}
	}
	return add, func(bias vec.V) vec.V {
		return d.Sub(d.Reduce(d.Add(d.Add(sums[0], sums[1]), d.Add(sums[2], sums[3])), d.Add), bias)
	}, 16 * d.Bytes
}

// planesByWords multiplies the low nibbles' codes, and then 16 times the high nibbles' plus the low ones'.
func planesByWords(d digits, x vec.R) (func(upper, lower vec.V, odd int), func(vec.V) vec.V, int) {
	sums, weigh := d.PairSums(), d.weigher(9)
	add := func(upper, lower vec.V, odd int) {
		first, second := d.Zip(1, upper, lower)
		for i, pairs := range []vec.V{d.And(first, d.lowNibbles), first, d.And(second, d.lowNibbles), second} {
			sums.Multiply(weigh(pairs), x.At((4*odd+i)*d.Bytes))()
		}
	}
	return add, func(bias vec.V) vec.V { return d.ToFloat(d.SubInt(d.Reduce(sums.Total(), d.AddInt), bias)) }, 8 * d.Bytes
}

func decodePlanes(k *vec.Kernel) {
	const sliceBytes, allOnes = 24, (6561 - 1) / 2
	k.NeedMultiple(k.Arg("lanes"), k.Lanes)
	planes, scale, d := k.Arg("planes"), k.FloatArg("scale"), newDigits(k)
	weigh := d.weigher(81)
	d.eachStep(k.Arg("last"), 1, func(starts []vec.R) {
		at := starts[0]
		// inOrder gives four planes' codes as bytes, for each sixteen of a part's 64 weights.
		inOrder := func(first int) (codes [4]vec.V) {
			upper, lower := d.fourPlanes(func(i int) vec.Mem {
				return k.Indexed(k.LoadUnsigned(planes.At(sliceBytes*(first+i)), 8), at, 1)
			})
			var early, late [2]vec.V
			for high := range 2 {
				early[high], late[high] = k.Zip(1, d.bytes(upper[0], lower[0], high), d.bytes(upper[1], lower[1], high))
			}
			codes[0], codes[1] = k.Zip(2, early[0], early[1])
			codes[2], codes[3] = k.Zip(2, late[0], late[1])
			return codes
		}
		highs, lows, dst := inOrder(0), inOrder(4), k.Shifted(at, 4)
		k.AdvanceBy(dst, k.Arg("dst"))
		nothing := k.Zero()
		for i := range highs {
			first, second := k.Zip(1, highs[i], lows[i])
			for j, pairs := range []vec.V{first, second} {
				first, second := k.Zip(2, weigh(pairs), nothing)
				for l, sums := range []vec.V{first, second} {
					k.StoreParts(func(part int) vec.Mem { return dst.At(256*part + 64*i + 32*j + 16*l) }, k.Mul(k.Sub(k.ToFloat(sums), k.Const(allOnes)), scale))
				}
			}
		}
	})
}
