package main

import "qeval/kernels/internal/vec"

// The kernels of package search. Its structs are rows of 64 floats, passed by their first row.
const (
	searchRow    = 4 * 64
	searchTile   = 32 * searchRow
	batchNorm    = 2 * searchTile
	batchMass    = batchNorm + searchRow
	batchWeight  = batchMass + searchRow
	batchSum     = batchWeight + searchRow
	batchEnergy  = batchSum + searchRow
	sumsCross    = 0
	sumsSquare   = searchRow
	sumsCode     = 2 * searchRow
	searchTiny   = 1e-30
	floatSignBit = 1 << 31
)

func init() {
	const (
		try   = "sums, batch, guess *float32, size, groups int, stretch, "
		keep  = "best, sums, batch, lattice *float32, groups int, trial float32"
		round = "codes *byte, x *float32, factors []float32, size int, "
		stack = "dst, codes *byte, count, bytes, weights, width, from int"
		one   = "least *int32, terms *float32, columns []float32"
		near  = "keys *int32, sums, x, scales *float32, book *byte, lists []uint16, groups int, stretch float32"
	)
	families["search"] = []vec.Function{
		{Name: "SearchExtremes", Parameters: "low []float32, high, x *float32, size int", Body: searchExtremes, Wide: true},
		{Name: "SearchInterleave", Parameters: "tile, x *float32, size, groups int", Body: searchInterleave},
		{Name: "SearchMagnitudes", Parameters: "sums, tile *float32, size, groups int", Body: searchMagnitudes, Wide: true},
		{Name: "SearchWeigh", Parameters: "batch *float32, size, groups int, share, floor float32", Body: searchWeigh, Wide: true},
		{Name: "SearchFold", Parameters: "signs *int32, x *float32, groups int, oddSign float32", Body: searchFold, Wide: true},
		{Name: "SearchTryIntegers", Parameters: try + "low, high float32", Body: searchTry(tryIntegers), Wide: true},
		{Name: "SearchTryCurve", Parameters: try + "low, high float32, levels *int8, curve *float32", Body: searchTry(tryCurve), Wide: true},
		{Name: "SearchTryAffine", Parameters: try + "shift, high float32", Body: searchTry(tryAffine), Wide: true},
		{Name: "SearchKeepScale", Parameters: keep, Body: searchKeep(trialFit.scale), Wide: true},
		{Name: "SearchKeepAffine", Parameters: keep, Body: searchKeep(trialFit.freeOffset, trialFit.affineSteps, trialFit.affineLoss), Wide: true},
		{Name: "SearchNearest8", Parameters: near, Body: nearestShape{dim: 8, levels: 3}.body, Wide: true},
		{Name: "SearchNearest4", Parameters: near, Body: nearestShape{dim: 4, levels: 8}.body, Wide: true},
		{Name: "SearchSingle8", Parameters: one, Body: searchSingle(8)},
		{Name: "SearchSingle4", Parameters: one, Body: searchSingle(4)},
		{Name: "SearchRoundDown", Parameters: round + "offsets *float32, bias, high float32", Body: searchRoundDown, Wide: true},
		{Name: "SearchRoundAway", Parameters: round + "zero float32", Body: searchRoundAway, Wide: true},
		{Name: "SearchRoundLevels", Parameters: round + "bounds *float32, names *byte", Body: searchRoundLevels, Wide: true},
		{Name: "SearchStack1", Parameters: stack, Body: searchStack(1)},
		{Name: "SearchStack2", Parameters: stack, Body: searchStack(2)},
		{Name: "SearchStack4", Parameters: stack, Body: searchStack(4)},
		{Name: "SearchStack8", Parameters: stack, Body: searchStack(8)},
	}
}

// overGroups runs body for each so many vectors of groups, and moves the pointers along their rows.
func overGroups(k *vec.Kernel, vectors int, pointers []vec.R, body func()) {
	k.Loop(k.Arg("groups"), vectors*k.Lanes, func() {
		body()
		for _, p := range pointers {
			k.Advance(p, vectors*k.Bytes)
		}
	})
}

// downTile runs body on each row of the tile that starts at top.
func downTile(k *vec.Kernel, top vec.R, body func(row vec.Mem)) {
	const unrolled = 4
	row := k.Clone(top)
	k.Loop(k.Arg("size"), unrolled, func() {
		for i := range unrolled {
			body(row.At(i * searchRow))
		}
		k.Advance(row, unrolled*searchRow)
	})
}

func searchExtremes(k *vec.Kernel) {
	lows, highs, x, zero := k.Arg("low"), k.Arg("high"), k.Arg("x"), k.Zero()
	sixteen := func() (low, high vec.V) {
		low, high = k.Load(x.At(0)), k.Load(x.At(0))
		for at := k.Bytes; at < 64; at += k.Bytes {
			v := k.Load(x.At(at))
			low, high = k.Min(low, v), k.Max(high, v)
		}
		k.Advance(x, 64)
		return low, high
	}
	k.Repeat(k.Len("low"), func() {
		low, high := sixteen()
		left := k.Arg("size")
		k.Advance(left, -16)
		k.Loop(left, 16, func() {
			nextLow, nextHigh := sixteen()
			k.Set(low, k.Min(low, nextLow))
			k.Set(high, k.Max(high, nextHigh))
		})
		k.StoreFirst(lows.At(0), k.Add(k.Reduce(low, k.Min), zero))
		k.StoreFirst(highs.At(0), k.Add(k.Reduce(high, k.Max), zero))
		k.Advance(lows, 4)
		k.Advance(highs, 4)
	})
}

func searchInterleave(k *vec.Kernel) {
	tile, x, stride := k.Arg("tile"), k.Arg("x"), k.Shifted(k.Arg("size"), 2)
	overGroups(k, 1, []vec.R{tile}, func() {
		row, column := k.Clone(tile), k.Clone(x)
		k.Loop(k.Arg("size"), k.Lanes, func() {
			from, square := k.Clone(column), make([]vec.V, k.Lanes)
			for i := range square {
				square[i] = k.Load(from.At(0))
				k.AdvanceBy(from, stride)
			}
			for i, v := range k.Transpose(square) {
				k.Store(row.At(i*searchRow), v)
			}
			k.Advance(row, k.Lanes*searchRow)
			k.Advance(column, k.Bytes)
		})
		for range k.Lanes {
			k.AdvanceBy(x, stride)
		}
	})
}

func searchMagnitudes(k *vec.Kernel) {
	sums, tile := k.Arg("sums"), k.Arg("tile")
	vectors := min(4, 32/k.Lanes)
	overGroups(k, vectors, []vec.R{sums, tile}, func() {
		totals := zeros(k, vectors)
		downTile(k, tile, func(row vec.Mem) {
			for i, total := range totals {
				k.Set(total, k.Add(total, k.Abs(k.Load(row.At(i*k.Bytes)))))
			}
		})
		for i, total := range totals {
			k.Store(sums.At(i*k.Bytes), total)
		}
	})
}

func searchWeigh(k *vec.Kernel) {
	batch := k.Arg("batch")
	share, floor := k.FloatArg("share"), k.FloatArg("floor")
	overGroups(k, 1, []vec.R{batch}, func() {
		norm, mass := k.Load(batch.At(batchNorm)), k.Zero()
		downTile(k, batch, func(row vec.Mem) { k.MulAdd(mass, share, row.At(searchTile)) })
		mass = k.Max(mass, k.Const(searchTiny))
		k.Store(batch.At(batchMass), mass)
		perMass := k.Div(k.Load(k.Const(1)), mass)
		weight, sum, energy := k.Zero(), k.Zero(), k.Zero()
		downTile(k, batch, func(row vec.Mem) {
			x, w := k.Mul(norm, row), k.Horner(k.Load(row.At(searchTile)), perMass, floor)
			k.Store(row, x)
			k.Store(row.At(searchTile), w)
			wx := k.Mul(w, x)
			k.Set(weight, k.Add(weight, w))
			k.Set(sum, k.Add(sum, wx))
			k.MulAdd(energy, wx, x)
		})
		k.Store(batch.At(batchWeight), weight)
		k.Store(batch.At(batchSum), sum)
		k.Store(batch.At(batchEnergy), energy)
	})
}

func searchFold(k *vec.Kernel) {
	signs, x, oddSign := k.Arg("signs"), k.Arg("x"), k.FloatArg("oddSign")
	rank := func(j int) vec.V {
		cost := k.Mul(k.Load(x.At(j*searchRow)), x.At(searchTile+j*searchRow))
		return k.Or(k.And(cost, k.Bits(0x7ffffff8)), k.Bits(uint32(j)))
	}
	overGroups(k, 1, []vec.R{signs, x}, func() {
		least, parity := rank(0), k.Load(x.At(0))
		for j := 1; j < 8; j++ {
			least, parity = k.MinInt(least, rank(j)), k.Xor(parity, x.At(j*searchRow))
		}
		parity, bits := k.And(parity, oddSign), k.Zero()
		for j := range 8 {
			flip, v := k.And(k.EqualInt(rank(j), least), parity), k.Load(x.At(j*searchRow))
			sign := k.Xor(k.And(v, k.Bits(floatSignBit)), flip)
			k.Store(x.At(j*searchRow), k.Xor(v, sign))
			bits = k.Or(bits, k.ShiftRight(sign, 31-j))
		}
		k.Store(signs.At(0), bits)
	})
}
