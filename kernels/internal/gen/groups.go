package main

import "qeval/kernels/internal/vec"

func init() {
	const rescaling = "dst, x []float32, group int, scales, offsets []float32"
	families["groups"] = []vec.Function{
		{Name: "WidenRanges", Parameters: "lows, highs, x []float32, group int", Body: widenRanges},
		{Name: "WidenColumnRanges", Parameters: "lows, highs, x []float32", Body: widenColumnRanges},
		{Name: "GroupMagnitudes", Parameters: "sums, x []float32, group int", Body: groupMagnitudes},
		{Name: "MultiplyGroups", Parameters: rescaling, Body: rescaleGroups((*vec.Kernel).Mul)},
		{Name: "DivideGroups", Parameters: rescaling, Body: rescaleGroups((*vec.Kernel).Div)},
		{Name: "MultiplyEach", Parameters: rescaling, Body: rescaleColumns((*vec.Kernel).Mul)},
		{Name: "DivideEach", Parameters: rescaling, Body: rescaleColumns((*vec.Kernel).Div)},
		{Name: "RefineZeros", Parameters: "sums, misses, peaks, x []float32, group int, inverses, zeros []float32, top float32", Body: refineZeros},
	}
}

// perGroup runs body count times, and moves each pointer on by one float after each.
func perGroup(k *vec.Kernel, count vec.R, pointers []vec.R, body func()) {
	k.Repeat(count, func() {
		body()
		for _, p := range pointers {
			k.Advance(p, 4)
		}
	})
}

// eightLanes is a sum kept in eight lanes whatever the vectors' width, so that it rounds the same everywhere.
type eightLanes []vec.V

func zeroEightLanes(k *vec.Kernel) eightLanes { return zeros(k, 8/k.Lanes) }

func (s eightLanes) add(k *vec.Kernel, part int, v vec.V) { k.Set(s[part], k.Add(s[part], v)) }

// inEights gives body each vector of one group at x, with its part of an eightLanes.
func inEights(k *vec.Kernel, x vec.R, body func(part int, v vec.V)) {
	k.Loop(k.Arg("group"), 8, func() {
		for part := range 8 / k.Lanes {
			body(part, k.Load(x.At(part*k.Bytes)))
		}
		k.Advance(x, 32)
	})
}

// withoutNegativeZero hides the one way in which the architectures' Min and Max differ on numbers.
func withoutNegativeZero(k *vec.Kernel, v vec.V) vec.V { return k.Add(v, k.Const(0)) }

func widenRanges(k *vec.Kernel) {
	lows, highs, x := k.Arg("lows"), k.Arg("highs"), k.Arg("x")
	perGroup(k, k.Len("lows"), []vec.R{lows, highs}, func() {
		low, high := k.Broadcast(lows.At(0)), k.Broadcast(highs.At(0))
		inEights(k, x, func(_ int, v vec.V) {
			k.Set(low, k.Min(low, v))
			k.Set(high, k.Max(high, v))
		})
		k.StoreFirst(lows.At(0), withoutNegativeZero(k, k.Reduce(low, k.Min)))
		k.StoreFirst(highs.At(0), withoutNegativeZero(k, k.Reduce(high, k.Max)))
	})
}

func widenColumnRanges(k *vec.Kernel) {
	lows, highs, x := k.Arg("lows"), k.Arg("highs"), k.Arg("x")
	stream(k, k.Len("lows"), []vec.R{lows, highs, x}, func() {
		v := k.Load(x.At(0))
		k.Store(lows.At(0), withoutNegativeZero(k, k.Min(v, lows.At(0))))
		k.Store(highs.At(0), withoutNegativeZero(k, k.Max(v, highs.At(0))))
	})
}

func groupMagnitudes(k *vec.Kernel) {
	sums, x := k.Arg("sums"), k.Arg("x")
	perGroup(k, k.Len("sums"), []vec.R{sums}, func() {
		sum := zeroEightLanes(k)
		inEights(k, x, func(part int, v vec.V) { sum.add(k, part, k.Abs(v)) })
		k.StoreFirst(sums.At(0), k.ReduceAll(sum, k.Add))
	})
}

func rescaleGroups(op func(*vec.Kernel, vec.V, vec.Src) vec.V) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		dst, x, scales, offsets := k.Arg("dst"), k.Arg("x"), k.Arg("scales"), k.Arg("offsets")
		perGroup(k, k.Len("scales"), []vec.R{scales, offsets}, func() {
			scale, offset := k.Broadcast(scales.At(0)), k.Broadcast(offsets.At(0))
			stream(k, k.Arg("group"), []vec.R{dst, x}, func() {
				k.Store(dst.At(0), k.Add(op(k, k.Load(x.At(0)), scale), offset))
			})
		})
	}
}

func rescaleColumns(op func(*vec.Kernel, vec.V, vec.Src) vec.V) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		dst, x, scales, offsets := k.Arg("dst"), k.Arg("x"), k.Arg("scales"), k.Arg("offsets")
		stream(k, k.Len("scales"), []vec.R{dst, x, scales, offsets}, func() {
			k.Store(dst.At(0), k.Add(op(k, k.Load(x.At(0)), scales.At(0)), offsets.At(0)))
		})
	}
}

// refineZeros leaves out the shrinkage, and reports the peaks that would have needed it.
func refineZeros(k *vec.Kernel) {
	sums, misses, peaks, x := k.Arg("sums"), k.Arg("misses"), k.Arg("peaks"), k.Arg("x")
	inverses, zeros, top, bottom := k.Arg("inverses"), k.Arg("zeros"), k.FloatArg("top"), k.Zero()
	perGroup(k, k.Len("sums"), []vec.R{sums, misses, peaks, inverses, zeros}, func() {
		inverse, zero := k.Broadcast(inverses.At(0)), k.Broadcast(zeros.At(0))
		sum, missed, peak := zeroEightLanes(k), zeroEightLanes(k), k.Zero()
		inEights(k, x, func(part int, v vec.V) {
			scaled := k.Mul(v, inverse)
			code := k.Round(k.Min(k.Max(k.Add(scaled, zero), bottom), top))
			miss := k.Abs(k.Sub(v, k.Div(k.Sub(code, zero), inverse)))
			sum.add(k, part, k.Sub(code, scaled))
			missed.add(k, part, miss)
			k.Set(peak, k.Max(peak, miss))
		})
		k.StoreFirst(sums.At(0), k.ReduceAll(sum, k.Add))
		k.StoreFirst(misses.At(0), k.ReduceAll(missed, k.Add))
		k.StoreFirst(peaks.At(0), k.Reduce(peak, k.Max))
	})
}
