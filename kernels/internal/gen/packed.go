package main

import "qeval/kernels/internal/vec"

func init() {
	const parameters = "dst []float32, src []byte, bits, groups, group int, plan *byte, scales, zeros []float32"
	families["packed"] = []vec.Function{
		{Name: "DecodeAffine", Parameters: parameters, Body: decodePacked(affineValues)},
		{Name: "DecodeSixteen", Parameters: parameters, Body: decodePacked(valuesOfSixteen)},
		{Name: "DecodeMinifloats", Parameters: parameters, Body: decodePacked(minifloatValues)},
	}
}

// The offsets in a kernels.decoding.
const (
	planPicks, planRaises   = 0, 32
	planShift, planMask     = 64, 68
	planLargest, planFactor = 72, 76
	planValueBytes          = 80
)

// A valuation sets up for a call, and then for a group.
type valuation func(k *vec.Kernel, plan vec.R) (group func() wordValues)

// wordValues takes words with a code at the top, and their fields. It gives the unscaled values
// of each part's first four words, and of its last four.
type wordValues func(words, fields vec.V) (first, second vec.V)

// decodePacked takes sixteen codes at a time, and at the end of a group perhaps eight.
func decodePacked(value valuation) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		dst, src, bits, plan, scales := k.Arg("dst"), k.Arg("src"), k.Arg("bits"), k.Arg("plan"), k.Arg("scales")
		down, mask := k.ShiftsRight(k.LoadUnsigned(plan.At(planShift), 4)), k.Broadcast(plan.At(planMask))
		var picks, raises []vec.V
		for at := 0; at < 32; at += k.Bytes {
			picks, raises = append(picks, k.Load(plan.At(planPicks+at))), append(raises, k.Load(plan.At(planRaises+at)))
		}
		startGroup := value(k, plan)
		perGroup(k, k.Arg("groups"), []vec.R{scales}, func() {
			scale, values, left := k.Broadcast(scales.At(0)), startGroup(), k.Arg("group")
			sixteen := func(out vec.Mem, eights int) {
				packed := k.LoadEveryPart(src.At(0))
				for i := range picks {
					words := k.MulWords(k.Shuffle(packed, picks[i]), raises[i])
					first, second := values(words, k.And(down(words), mask))
					for eight, v := range []vec.V{first, second}[:eights] {
						k.Store(out.At(32*eight+i*k.Bytes), k.Mul(v, scale))
					}
				}
				for range eights {
					k.AdvanceBy(src, bits)
				}
			}
			for _, count := range []int{64, 32, 16, 8} {
				k.Loop(left, count, func() {
					k.Interleave(10, func() {
						for at := 0; at < count; at += 16 {
							sixteen(dst.At(4*at), min(2, count/8))
						}
					})
					k.Advance(dst, 4*count)
				})
			}
		})
	}
}

func affineValues(k *vec.Kernel, _ vec.R) func() wordValues {
	zeros, nothing := k.Arg("zeros"), k.Zero()
	return func() wordValues {
		zero := k.Broadcast(zeros.At(0))
		k.Advance(zeros, 4)
		return func(_, codes vec.V) (vec.V, vec.V) {
			first, second := k.Zip(2, codes, nothing)
			return k.Sub(k.ToFloat(first), zero), k.Sub(k.ToFloat(second), zero)
		}
	}
}

// valuesOfSixteen looks up each byte of the floats by itself.
func valuesOfSixteen(k *vec.Kernel, plan vec.R) func() wordValues {
	var tables [4]vec.V
	for i := range tables {
		tables[i] = k.LoadEveryPart(plan.At(planValueBytes + 16*i))
	}
	lowBytes := k.Load(k.EveryPart(func(j int) int { return j % 8 * 2 }))
	return func() wordValues {
		return func(_, fields vec.V) (vec.V, vec.V) {
			codes := k.Shuffle(fields, lowBytes)
			low, _ := k.Zip(1, k.Shuffle(tables[0], codes), k.Shuffle(tables[1], codes))
			high, _ := k.Zip(1, k.Shuffle(tables[2], codes), k.Shuffle(tables[3], codes))
			return k.Zip(2, low, high)
		}
	}
}

func minifloatValues(k *vec.Kernel, plan vec.R) func() wordValues {
	largest, factor, signs := k.Broadcast(plan.At(planLargest)), k.Broadcast(plan.At(planFactor)), k.Load(k.Bits(0x80008000))
	return func() wordValues {
		return func(words, magnitudes vec.V) (vec.V, vec.V) {
			notNumbers := k.Binary(vec.Op{AVX2: "VPCMPGTW", NEON: "cmgt.8h", Opcode: 0x4e603400}, magnitudes, largest)
			halves := k.Or(k.Or(magnitudes, k.And(words, signs)), notNumbers)
			return k.Mul(k.FirstHalves(halves), factor), k.Mul(k.LastHalves(halves), factor)
		}
	}
}
