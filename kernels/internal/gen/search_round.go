package main

import (
	"math"

	"qeval/kernels/internal/vec"
)

// roundGroups stores a byte for each value. For each group, start returns the group's rounding.
func roundGroups(k *vec.Kernel, start func(factor vec.V) func(x vec.V) vec.V) {
	codes, x, factors := k.Arg("codes"), k.Arg("x"), k.Arg("factors")
	k.Loop(k.Len("factors"), 1, func() {
		round := start(k.Broadcast(factors.At(0)))
		k.Loop(k.Arg("size"), 16, func() {
			var rounded []vec.V
			for at := 0; at < 64; at += k.Bytes {
				rounded = append(rounded, round(k.Load(x.At(at))))
			}
			k.StoreCodes(codes.At(0), rounded)
			k.Advance(x, 64)
			k.Advance(codes, 16)
		})
		k.Advance(factors, 4)
	})
}

func searchRoundDown(k *vec.Kernel) {
	offsets, bias, zero, high := k.Arg("offsets"), k.FloatArg("bias"), k.Zero(), k.FloatArg("high")
	roundGroups(k, func(factor vec.V) func(vec.V) vec.V {
		offset := k.Broadcast(offsets.At(0))
		k.Advance(offsets, 4)
		return func(x vec.V) vec.V {
			return k.TruncToInt(k.MinInt(k.MaxInt(k.Add(k.Mul(k.Sub(x, offset), factor), bias), zero), high))
		}
	})
}

func searchRoundAway(k *vec.Kernel) {
	zero, sign, underHalf := k.ToInt(k.FloatArg("zero")), k.Load(k.Bits(floatSignBit)), k.Load(k.Const(math.Nextafter32(0.5, 0)))
	roundGroups(k, func(factor vec.V) func(vec.V) vec.V {
		return func(x vec.V) vec.V {
			t := k.Mul(x, factor)
			return k.AddInt(k.TruncToInt(k.Add(t, k.Or(k.And(t, sign), underHalf))), zero)
		}
	})
}

func searchRoundLevels(k *vec.Kernel) {
	rank, names := ranker(k, k.Arg("bounds")), k.LoadEveryPart(k.Arg("names").At(0))
	roundGroups(k, func(divisor vec.V) func(vec.V) vec.V {
		return func(x vec.V) vec.V { return k.And(k.Shuffle(names, rank(k.Div(x, divisor))), k.Bits(15)) }
	})
}

// ranker returns what counts how many of 15 bounds each lane is above.
func ranker(k *vec.Kernel, bounds vec.R) func(x vec.V) vec.V {
	spread := spreadEach(k, bounds.At(0), 15)
	return func(x vec.V) vec.V {
		rank := k.Zero()
		for _, bound := range spread {
			rank = k.SubInt(rank, k.Greater(x, bound))
		}
		return rank
	}
}

// spreadEach makes a spare vector of each of so many floats.
func spreadEach(k *vec.Kernel, floats vec.Mem, count int) (spread []vec.Src) {
	for i := range count {
		spread = append(spread, k.Spare(k.Broadcast(floats.At(4*i))))
	}
	return spread
}

// searchStack packs so many bits of the codes into 16 bytes of each block.
func searchStack(bits int) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		dst, codes, bytes, weights, width := k.Arg("dst"), k.Arg("codes"), k.Arg("bytes"), k.Arg("weights"), k.Arg("width")
		mask, down := k.Load(k.Bits((1<<bits-1)*0x01010101)), k.ShiftsRight(k.Arg("from"))
		k.Repeat(k.Arg("count"), func() {
			from := k.Clone(codes)
			word := k.And(down(k.LoadEveryPart(from.At(0))), mask)
			for shift := bits; shift < 8; shift += bits {
				k.AdvanceBy(from, width)
				word = k.Or(word, k.ShiftLeft(k.And(down(k.LoadEveryPart(from.At(0))), mask), shift))
			}
			k.StoreLow16(dst.At(0), word)
			k.AdvanceBy(dst, bytes)
			k.AdvanceBy(codes, weights)
		})
	}
}
