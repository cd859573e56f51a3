package kernels

import (
	"math"

	"qeval/kernels/internal/asm"
)

// The kernels of this file cut finite values x into groups of consecutive values, of which the last
// may be short. Every path gives the same bits.

// simdGroups returns how many groups of n values the assembly takes.
func simdGroups(n, group int) int {
	if !simd || group%8 != 0 {
		return 0
	}
	return n / group
}

// nthGroup returns the values of group g.
func nthGroup(x []float32, g, group int) []float32 { return x[g*group : min(len(x), (g+1)*group)] }

// WidenRanges lowers lows and raises highs to take in the values of each group.
func WidenRanges(lows, highs, x []float32, group int) {
	done := simdGroups(len(x), group)
	if done > 0 {
		asm.WidenRanges(lows[:done], highs[:done], x, group)
	} else if group == 1 && inVectors(len(x)) > 0 {
		done = inVectors(len(x))
		asm.WidenColumnRanges(lows[:done], highs[:done], x)
	}
	for g := done; g*group < len(x); g++ {
		low, high := lows[g], highs[g]
		for _, v := range nthGroup(x, g, group) {
			low, high = min(low, v), max(high, v)
		}
		// Adding zero turns a negative zero positive.
		lows[g], highs[g] = low+0, high+0
	}
}

// LargestMagnitude returns max |x|, or 0 for no values.
func LargestMagnitude(x []float32) float32 { return peakOrNaN(x) }

// partialSums is a sum in eight lanes, added up in the order that the vectors use.
type partialSums [8]float32

func (s *partialSums) total() float32 {
	return ((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]))
}

// GroupMagnitudes sets sums to each group's Σ|x|.
func GroupMagnitudes(sums, x []float32, group int) {
	done := simdGroups(len(x), group)
	if done > 0 {
		asm.GroupMagnitudes(sums[:done], x, group)
	}
	for g := done; g*group < len(x); g++ {
		var sum partialSums
		for i, v := range nthGroup(x, g, group) {
			sum[i%8] += max(v, -v)
		}
		sums[g] = sum.total()
	}
}

// MultiplyGroups sets dst to x*factor + offset, in two roundings, with each group's factor and offset.
func MultiplyGroups(dst, x []float32, group int, factors, offsets []float32) {
	for i := rescale(asm.MultiplyGroups, asm.MultiplyEach, dst, x, group, factors, offsets); i < len(x); i++ {
		dst[i] = float32(x[i]*factors[i/group]) + offsets[i/group]
	}
}

// DivideGroups sets dst to x/divisor + offset, with each group's divisor and offset.
func DivideGroups(dst, x []float32, group int, divisors, offsets []float32) {
	for i := rescale(asm.DivideGroups, asm.DivideEach, dst, x, group, divisors, offsets); i < len(x); i++ {
		dst[i] = x[i]/divisors[i/group] + offsets[i/group]
	}
}

type rescaler func(dst, x []float32, group int, scales, offsets []float32)

// rescale gives the assembly what it can take, and returns how many values that was.
func rescale(groups, columns rescaler, dst, x []float32, group int, scales, offsets []float32) int {
	kernel, done := groups, simdGroups(len(x), group)
	if group == 1 {
		kernel, done = columns, inVectors(len(x))
	}
	if done > 0 {
		kernel(dst[:done*group], x, group, scales[:done], offsets[:done])
	}
	return done * group
}

// RefineZeros is one step of half-quadratic quantization (HQQ), on whole groups. A value's code is
// x*inverse + zero, rounded into [0, top]. Each zero becomes the one that best fits those codes once the
// errors that an L0.7 loss forgives are set aside. It returns the sum of the errors' magnitudes before the step.
func RefineZeros(zeros, inverses, x []float32, group int, top float32) (missed float64) {
	const batch = 64
	var sums, misses, peaks [batch]float32
	for len(zeros) > 0 {
		n := min(len(zeros), batch)
		vectors := simdGroups(n*group, group) > 0
		if vectors {
			asm.RefineZeros(sums[:n], misses[:], peaks[:], x[:n*group], group, inverses[:n], zeros, top)
		}
		for g := range n {
			if !vectors || peaks[g] > neverForgiven {
				sums[g], misses[g] = refineZero(nthGroup(x, g, group), inverses[g], zeros[g], top)
			}
			zeros[g] = sums[g] / float32(group)
			missed += float64(misses[g])
		}
		zeros, inverses, x = zeros[n:], inverses[n:], x[n*group:]
	}
	return missed
}

// HQQ forgives max(0, |e| - |e|^(p-1)/beta) of an error e, which is zero up to just above neverForgiven.
const hqqNorm, hqqBeta, neverForgiven = 0.7, 10, 0.17

func refineZero(x []float32, inverse, zero, top float32) (sum, missed float32) {
	var sums, misses partialSums
	for i, v := range x {
		code := roundEven(max(0, min(top, float32(v*inverse)+zero)))
		e := float64(v - (code-zero)/inverse)
		if size := math.Abs(e); size > neverForgiven {
			v -= float32(math.Copysign(max(0, size-math.Pow(size, hqqNorm-1)/hqqBeta), e))
		}
		sums[i%8] += code - float32(v*inverse)
		misses[i%8] += float32(math.Abs(e))
	}
	return sums.total(), misses.total()
}
