package main

import "qeval/kernels/internal/vec"

func init() {
	const (
		widening  = "dst []float32, src []byte"
		narrowing = "dst []byte, src []float32"
		fourRows  = "sums *[4]float32, src []byte, gap int, x []float32"
		decoding  = "dst []float32, src []byte, bits, groups, group int, picks *[16]uint32, scales, extra []float32"
	)
	loadF32 := func(k *vec.Kernel, m vec.Mem) vec.V { return k.Load(m) }
	families["floats"] = []vec.Function{
		{Name: "F16ToF32", Parameters: widening, Body: widenFloats((*vec.Kernel).LoadF16)},
		{Name: "BF16ToF32", Parameters: widening, Body: widenFloats((*vec.Kernel).LoadBF16)},
		{Name: "F32ToF16", Parameters: narrowing, Body: narrowFloats((*vec.Kernel).StoreF16)},
		{Name: "F32ToBF16", Parameters: narrowing, Body: narrowFloats(storeBF16)},
		{Name: "TopBits", Parameters: "top *uint32, x []float32", Body: topBits},
		{Name: "RoundActivations", Parameters: "dst, x []float32, inverse, scale float32", Body: roundActivations},
		{Name: "DotF32", Parameters: fourRows, Body: dotFourRows(4, loadF32)},
		{Name: "DotF16", Parameters: fourRows, Body: dotFourRows(2, (*vec.Kernel).LoadF16)},
		{Name: "DotBF16", Parameters: fourRows, Body: dotFourRows(2, (*vec.Kernel).LoadBF16)},
		{Name: "ReadAll", Parameters: "mixed *uint32, src []byte, gap int", Body: readFourStreams},
		{Name: "DecodeAffine", Parameters: decoding, Body: decodePacked(affineValues)},
		{Name: "DecodeSixteen", Parameters: decoding, Body: decodePacked(valuesOfSixteen)},
		{Name: "DecodeGathered", Parameters: decoding, Body: decodePacked(gatheredValues)},
	}
}

// readAhead is how many bytes ahead a kernel that streams from memory asks for them.
const readAhead = 1024

type floatLoader func(*vec.Kernel, vec.Mem) vec.V

func widenFloats(load floatLoader) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		dst, src, count := k.Arg("dst"), k.Arg("src"), k.Len("dst")
		for _, vectors := range []int{4, 1} {
			k.Loop(count, vectors*k.Lanes, func() {
				for i := range vectors {
					k.Store(dst.At(i*k.Bytes), load(k, src.At(i*k.Bytes/2)))
				}
				k.Advance(dst, vectors*k.Bytes)
				k.Advance(src, vectors*k.Bytes/2)
			})
		}
	}
}

func narrowFloats(store func(*vec.Kernel, vec.Mem, vec.V)) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		dst, src := k.Arg("dst"), k.Arg("src")
		stream(k, k.Len("src"), []vec.R{src}, func() {
			store(k, dst.At(0), k.Load(src.At(0)))
			k.Advance(dst, k.Bytes/2)
		})
	}
}

func storeBF16(k *vec.Kernel, m vec.Mem, x vec.V) {
	rounded := k.AddInt(k.AddInt(x, k.Bits(0x7fff)), k.And(k.ShiftRight(x, 16), k.Bits(1)))
	isNaN := k.ShiftRightSigned(k.SubInt(k.Load(k.Bits(0x7f800000)), k.Abs(x)), 31)
	k.StoreTops(m, k.Select(isNaN, k.Or(x, k.Bits(0x400000)), rounded))
}

// topBits finds the largest magnitude by its bits, so that a NaN beats every number.
func topBits(k *vec.Kernel) {
	x, top := k.Arg("x"), k.Zero()
	stream(k, k.Len("x"), []vec.R{x}, func() { k.Set(top, k.MaxInt(top, k.Abs(k.Load(x.At(0))))) })
	k.StoreFirst(k.Arg("top").At(0), k.Reduce(top, k.MaxInt))
}

func roundActivations(k *vec.Kernel) {
	dst, x, inverse, scale := k.Arg("dst"), k.Arg("x"), k.FloatArg("inverse"), k.FloatArg("scale")
	stream(k, k.Len("x"), []vec.R{dst, x}, func() {
		k.Store(dst.At(0), k.Mul(k.Round(k.Mul(inverse, x.At(0))), scale))
	})
}

// spaced returns count pointers, gap bytes apart.
func spaced(k *vec.Kernel, first, gap vec.R, count int) []vec.R {
	pointers := []vec.R{first}
	for i := range count - 1 {
		pointers = append(pointers, k.Clone(pointers[i]))
		k.AdvanceBy(pointers[i+1], gap)
	}
	return pointers
}

func dotFourRows(width int, load floatLoader) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		rows, x, count := spaced(k, k.Arg("src"), k.Arg("gap"), 4), k.Arg("x"), k.Len("x")
		sums := []vec.V{k.Zero(), k.Zero(), k.Zero(), k.Zero()}
		for _, step := range []int{64 / width, k.Lanes} {
			k.Loop(count, step, func() {
				for i := 0; i < step; i += k.Lanes {
					v := k.Load(x.At(4 * i))
					for r, row := range rows {
						k.MulAdd(sums[r], v, load(k, row.At(width*i)))
					}
				}
				for _, row := range rows {
					k.Prefetch(row.At(readAhead))
					k.Advance(row, width*step)
				}
				k.Advance(x, 4*step)
			})
		}
		storeSums(k, k.Arg("sums").At(0), sums...)
	}
}

// readFourStreams reads as the fastest products do, and does next to nothing else.
func readFourStreams(k *vec.Kernel) {
	streams, mixed := spaced(k, k.Arg("src"), k.Arg("gap"), 4), k.Zero()
	k.Loop(k.Arg("gap"), 64, func() {
		for _, p := range streams {
			line := k.Load(p.At(0))
			for at := k.Bytes; at < 64; at += k.Bytes {
				line = k.Xor(line, p.At(at))
			}
			k.Set(mixed, k.Xor(mixed, line))
			k.Prefetch(p.At(readAhead))
			k.Advance(p, 64)
		}
	})
	k.StoreFirst(k.Arg("mixed").At(0), k.Reduce(mixed, k.Xor))
}

// A valuation sets up for a call, then for a group, and then gives the unscaled values of codes.
type valuation func(k *vec.Kernel, extra vec.R) (group func() (values func(codes vec.V) vec.V))

// decodePacked takes eight codes at a time. The first half of picks moves each code's bytes
// to its lane, and the second half shifts the code up to bit 8.
func decodePacked(value valuation) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		dst, src, bits, picks, scales := k.Arg("dst"), k.Arg("src"), k.Arg("bits"), k.Arg("picks"), k.Arg("scales")
		mask := k.SubInt(k.ShiftLeftBy(k.Load(k.Bits(1)), k.Splat(k.FromRegister(bits))), k.Bits(1))
		startGroup := value(k, k.Arg("extra"))
		perGroup(k, k.Arg("groups"), []vec.R{scales}, func() {
			scale, values := k.Broadcast(scales.At(0)), startGroup()
			k.Loop(k.Arg("group"), 8, func() {
				packed := k.LoadEight(src.At(0))
				for at := 0; at < 32; at += k.Bytes {
					raised := k.ShiftLeftBy(k.Shuffle(packed, picks.At(at)), picks.At(32+at))
					k.Store(dst.At(at), k.Mul(values(k.And(k.ShiftRight(raised, 8), mask)), scale))
				}
				k.AdvanceBy(src, bits)
				k.Advance(dst, 32)
			})
		})
	}
}

func affineValues(k *vec.Kernel, zeros vec.R) func() func(vec.V) vec.V {
	return func() func(vec.V) vec.V {
		zero := k.Broadcast(zeros.At(0))
		k.Advance(zeros, 4)
		return func(codes vec.V) vec.V { return k.Sub(k.ToFloat(codes), zero) }
	}
}

func valuesOfSixteen(k *vec.Kernel, table vec.R) func() func(vec.V) vec.V {
	var held []vec.V
	for at := 0; at < 64; at += k.Bytes {
		held = append(held, k.Load(table.At(at)))
	}
	return func() func(vec.V) vec.V {
		return func(codes vec.V) vec.V { return k.PickOfSixteen(held, codes) }
	}
}

func gatheredValues(k *vec.Kernel, table vec.R) func() func(vec.V) vec.V {
	return func() func(vec.V) vec.V {
		return func(codes vec.V) vec.V { return k.GatherFloats(table, codes) }
	}
}
