package main

import (
	"fmt"

	"qeval/kernels/internal/vec"
)

func init() {
	const fixing, unfixing = "dst []byte, x []float32, factor float32", "dst []float32, src []byte, factor float32"
	functions := []vec.Function{
		{Name: "RoundToRange", Parameters: "codes []byte, x []float32, low, high float32", Body: roundToRange},
		{Name: "RoundToBins", Parameters: "codes []byte, x, bounds []float32", Body: roundToBins},
		{Name: "RoundToMinifloat", Parameters: "codes []byte, x []float32, largest, smallestNormal, stride, sign float32", Body: roundToMinifloat},
		{Name: "PeelTrits", Parameters: "codes []byte, x []float32", Body: peelTrits},
		{Name: "RoundToFixed8", Parameters: fixing, Body: toFixed(8, (*vec.Kernel).ToInt)},
		{Name: "RoundToFixed16", Parameters: fixing, Body: toFixed(16, (*vec.Kernel).ToInt)},
		{Name: "TruncateToFixed8", Parameters: fixing, Body: toFixed(8, (*vec.Kernel).TruncToInt)},
		{Name: "TruncateToFixed16", Parameters: fixing, Body: toFixed(16, (*vec.Kernel).TruncToInt)},
		{Name: "FromFixed8", Parameters: unfixing, Body: fromFixed(8)},
		{Name: "FromFixed16", Parameters: unfixing, Body: fromFixed(16)},
	}
	for bits := 1; bits < 8; bits++ {
		functions = append(functions, vec.Function{Name: fmt.Sprint("PackCodes", bits), Parameters: "dst, codes []byte", Body: packCodes(bits)})
	}
	families["rounding"] = functions
}

// The instructions that narrow int16 lanes to bytes with saturation.
var (
	toUnsignedBytes = vec.Op{AVX2: "VPACKUSWB", NEON: "sqxtun", Opcode: 0x2e212800}
	toSignedBytes   = vec.Op{AVX2: "VPACKSSWB", NEON: "sqxtn", Opcode: 0x0e214800}
)

// storeNarrowed walks the parameter x, and stores the int32 lanes that convert makes of each vector
// as integers of 8 or 16 bits.
func storeNarrowed(k *vec.Kernel, dst vec.R, bits int, narrow vec.Op, convert func(x vec.Mem) vec.V) {
	x, vectors := k.Arg("x"), 32/bits
	pair := func(i int) vec.V { return k.NarrowToInt16(convert(x.At(i*k.Bytes)), convert(x.At((i+1)*k.Bytes))) }
	k.Loop(k.Len("x"), vectors*k.Lanes, func() {
		v := pair(0)
		switch {
		case bits == 8 && k.NEON:
			const upperHalf = 1 << 30
			v = k.Unary(narrow, v)
			k.Word(narrow.NEON+"2", narrow.Opcode|upperHalf, v, pair(2))
		case bits == 8:
			v = k.Unary(vec.Op{AVX2: "VPERMQ $0xd8,"}, k.Binary(narrow, v, pair(2)))
		}
		k.Store(dst.At(0), v)
		k.Advance(dst, k.Bytes)
		k.Advance(x, vectors*k.Bytes)
	})
}

func roundToRange(k *vec.Kernel) {
	low, high := k.FloatArg("low"), k.FloatArg("high")
	first := k.ToInt(low)
	storeNarrowed(k, k.Arg("codes"), 8, toUnsignedBytes, func(x vec.Mem) vec.V {
		return k.SubInt(k.ToInt(k.Min(k.Max(low, x), high)), first)
	})
}

func roundToBins(k *vec.Kernel) {
	rank := ranker(k, k.Arg("bounds"))
	storeNarrowed(k, k.Arg("codes"), 8, toUnsignedBytes, func(x vec.Mem) vec.V { return rank(k.Load(x)) })
}

// roundToMinifloat adds a power of two whose last place is the small format's spacing, so that the
// addition rounds. Stride is 2^23 over the codes in a binade.
func roundToMinifloat(k *vec.Kernel) {
	largest, smallestNormal, stride := k.FloatArg("largest"), k.FloatArg("smallestNormal"), k.FloatArg("stride")
	sign, zero, perStride := k.ToInt(k.FloatArg("sign")), k.Zero(), k.Div(k.Load(k.Const(1)), stride)
	storeNarrowed(k, k.Arg("codes"), 8, toUnsignedBytes, func(x vec.Mem) vec.V {
		v := k.Load(x)
		magnitude := k.Min(k.Abs(v), largest)
		binade := k.Max(k.And(magnitude, k.Bits(0xff<<23)), smallestNormal)
		rounder := k.Mul(binade, stride)
		steps := k.SubInt(k.Add(magnitude, rounder), rounder)
		below := k.ToInt(k.Mul(k.ToFloat(k.SubInt(binade, smallestNormal)), perStride))
		return k.Or(k.AddInt(steps, below), k.And(k.Greater(zero, v), sign))
	})
}

func peelTrits(k *vec.Kernel) {
	one, minusOne, three := k.Load(k.Const(1)), k.Load(k.Const(-1)), k.Load(k.Const(3))
	storeNarrowed(k, k.Arg("codes"), 8, toUnsignedBytes, func(x vec.Mem) vec.V {
		v := k.Load(x)
		trit := k.Round(k.Min(k.Max(v, minusOne), one))
		k.Store(x, k.Mul(k.Sub(v, trit), three))
		return k.ToInt(k.Add(trit, one))
	})
}

func toFixed(bits int, convert func(*vec.Kernel, vec.Src) vec.V) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		// Narrowing saturates; these limits only keep the conversion in range.
		factor, low, high := k.FloatArg("factor"), k.Load(k.Const(-1<<16)), k.Load(k.Const(1<<16))
		storeNarrowed(k, k.Arg("dst"), bits, toSignedBytes, func(x vec.Mem) vec.V {
			return convert(k, k.Min(k.Max(k.Mul(factor, x), low), high))
		})
	}
}

// loadSignedItems reads an integer of 8 or 16 bits for each lane.
func loadSignedItems(k *vec.Kernel, src vec.Mem, bits int) vec.V {
	widenShorts := vec.Op{AVX2: "VPMOVSXWD", NEON: "sxtl.4s", Opcode: 0x0f10a400}
	widenBytes := vec.Op{AVX2: "VPMOVSXBD", NEON: "sxtl.8h", Opcode: 0x0f08a400}
	switch {
	case !k.NEON && bits == 8:
		return k.Unary(widenBytes, src)
	case !k.NEON:
		return k.Unary(widenShorts, src)
	case bits == 8:
		return k.Unary(widenShorts, k.Unary(widenBytes, k.Broadcast(src)))
	}
	items := k.Vector()
	k.Emit("FMOVD %v, %v", src, items.Low())
	return k.Unary(widenShorts, items)
}

func fromFixed(bits int) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		dst, src, factor := k.Arg("dst"), k.Arg("src"), k.FloatArg("factor")
		stream(k, k.Len("dst"), []vec.R{dst}, func() {
			k.Store(dst.At(0), k.Mul(k.ToFloat(loadSignedItems(k, src.At(0), bits)), factor))
			k.Advance(src, k.Lanes*bits/8)
		})
	}
}

// packCodes closes the gaps between neighbours in 16, 32 and 64 bits, and then gathers the bytes.
// It writes up to 16 bytes beyond the packed ones.
func packCodes(bits int) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		repeated := func(pattern ...byte) vec.V {
			table := make([]byte, k.Bytes)
			for i := range table {
				table[i] = pattern[i%len(pattern)]
			}
			return k.Load(k.Table(table))
		}
		order := make([]byte, 16)
		for i := range 2 * bits {
			order[i] = byte(i/bits*8 + i%bits)
		}
		gather := repeated(order...)
		uppers := []vec.V{repeated(0, 255), repeated(0, 0, 255, 255), repeated(0, 0, 0, 0, 255, 255, 255, 255)}

		dst, codes := k.Arg("dst"), k.Arg("codes")
		k.Loop(k.Len("codes"), k.Bytes, func() {
			v := k.Load(codes.At(0))
			for step, mask := range uppers {
				gap, upper := (8-bits)<<step, k.And(v, mask)
				moved := k.Shift(vec.Op{AVX2: "VPSRLQ", NEON: "ushr.2d", Opcode: 0x6f000400 | uint32(128-gap)<<16}, upper, gap)
				v = k.Or(k.Xor(v, upper), moved)
			}
			v = k.Binary(vec.Op{AVX2: "VPSHUFB", NEON: "tbl", Opcode: 0x4e000000}, v, gather)
			k.Emit(vec.Pick(k, "VMOVUPS", "FMOVQ")+" %v, %v", v.Low(), dst.At(0))
			if !k.NEON {
				k.Emit("VEXTRACTI128 $1, %v, %v", v, dst.At(2*bits))
			}
			k.Advance(codes, k.Bytes)
			k.Advance(dst, k.Bytes*bits/8)
		})
	}
}
