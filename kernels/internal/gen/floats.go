package main

import "qeval/kernels/internal/vec"

func init() {
	const (
		widening  = "dst []float32, src []byte"
		narrowing = "dst []byte, src []float32"
		fourRows  = "sums *[4]float32, src []byte, gap int, x []float32"
	)
	loadF32 := func(k *vec.Kernel, m vec.Mem) vec.V { return k.Load(m) }
	families["floats"] = []vec.Function{
		{Name: "F16ToF32", Parameters: widening, Body: widenFloats((*vec.Kernel).LoadF16), Wide: true},
		{Name: "BF16ToF32", Parameters: widening, Body: widenFloats((*vec.Kernel).LoadBF16), Wide: true},
		{Name: "F32ToF16", Parameters: narrowing, Body: narrowFloats((*vec.Kernel).StoreF16), Wide: true},
		{Name: "F32ToBF16", Parameters: narrowing, Body: narrowFloats(storeBF16)},
		{Name: "TopBits", Parameters: "top *uint32, x []float32", Body: topBits, Wide: true},
		{Name: "RoundActivations", Parameters: "dst, x []float32, inverse, scale float32", Body: roundActivations, Wide: true},
		{Name: "DotF32", Parameters: fourRows, Body: dotFourRows(4, loadF32), Wide: true},
		{Name: "DotF16", Parameters: fourRows, Body: dotFourRows(2, (*vec.Kernel).LoadF16), Wide: true},
		{Name: "DotBF16", Parameters: fourRows, Body: dotFourRows(2, (*vec.Kernel).LoadBF16), Wide: true},
		{Name: "Prefetch", Parameters: "src []byte, lines int", Body: prefetchLines},
		{Name: "ReadAll", Parameters: "mixed *uint32, src []byte, gap int", Body: readFourStreams, Wide: true},
	}
}

// readAhead is how many bytes ahead a kernel that streams from memory asks for them. Half as far suits those that
// come near the memory's speed.
const readAhead = 1024

type floatLoader func(*vec.Kernel, vec.Mem) vec.V

func widenFloats(load floatLoader) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		dst, src, count := k.Arg("dst"), k.Arg("src"), k.Len("dst")
		k.NeedMultiple(count, k.Lanes)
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
		k.NeedMultiple(count, k.Lanes)
		sums := zeros(k, 4)
		for _, step := range []int{64 / width, k.Lanes} {
			k.Loop(count, step, func() {
				for i := 0; i < step; i += k.Lanes {
					v := k.Load(x.At(4 * i))
					for r, row := range rows {
						k.MulAdd(sums[r], v, load(k, row.At(width*i)))
					}
				}
				for _, row := range rows {
					k.Prefetch(row.At(readAhead / 2))
					k.Advance(row, width*step)
				}
				k.Advance(x, 4*step)
			})
		}
		storeSums(k, k.Arg("sums").At(0), sums...)
	}
}

// readFourStreams does next to nothing but read. Its loads run far enough ahead by themselves, and prefetching slows them.
func readFourStreams(k *vec.Kernel) {
	streams, mixed := spaced(k, k.Arg("src"), k.Arg("gap"), 4), k.Zero()
	k.Loop(k.Arg("gap"), 64, func() {
		for _, p := range streams {
			line := k.Load(p.At(0))
			for at := k.Bytes; at < 64; at += k.Bytes {
				line = k.Xor(line, p.At(at))
			}
			k.Set(mixed, k.Xor(mixed, line))
			k.Advance(p, 64)
		}
	})
	k.StoreFirst(k.Arg("mixed").At(0), k.Reduce(mixed, k.Xor))
}

func prefetchLines(k *vec.Kernel) {
	src := k.Arg("src")
	k.Loop(k.Arg("lines"), 1, func() {
		k.Prefetch(src.At(0))
		k.Advance(src, 64)
	})
}
