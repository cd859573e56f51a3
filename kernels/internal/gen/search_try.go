package main

import "qeval/kernels/internal/vec"

// A trialGrid emits how one kind of grid rounds.
type trialGrid struct {
	// start takes a vector of groups' guesses and inverse scales, and returns their rounding.
	start func(guess vec.Mem, inverse vec.V) func(x vec.V) vec.V
	// gain is the factor that the rounded values are too large by.
	gain   float32
	affine bool
}

// byteGain is what a signed byte is multiplied by when it is moved to the top of its lane.
const byteGain = 1 << 24

// levelOf returns byteGain times the level of each code.
func levelOf(k *vec.Kernel, table, codes vec.V) vec.V {
	return k.ToFloat(k.ShiftLeft(k.Shuffle(table, codes), 24))
}

func tryIntegers(k *vec.Kernel) trialGrid {
	// Adding this rounds to a whole number, and leaves a float that compares as an integer.
	magic := k.Load(k.Const(3 << 22))
	low, high := k.Add(k.FloatArg("low"), magic), k.Add(k.FloatArg("high"), magic)
	return trialGrid{gain: 1, start: func(_ vec.Mem, inverse vec.V) func(vec.V) vec.V {
		return func(x vec.V) vec.V {
			return k.Sub(k.MinInt(k.MaxInt(k.Horner(x, inverse, magic), low), high), magic)
		}
	}}
}

func tryCurve(k *vec.Kernel) trialGrid {
	terms := spreadEach(k, k.Arg("curve").At(0), 6)
	low, high, table := k.FloatArg("low"), k.FloatArg("high"), k.LoadEveryPart(k.Arg("levels").At(0))
	return trialGrid{gain: byteGain, start: func(_ vec.Mem, inverse vec.V) func(vec.V) vec.V {
		return func(x vec.V) vec.V {
			t, code := k.Min(k.Max(k.Mul(x, inverse), low), high), k.Copy(terms[0])
			for _, term := range terms[1:] {
				code = k.Horner(code, t, term)
			}
			return levelOf(k, table, k.ToInt(code))
		}
	}}
}

func tryAffine(k *vec.Kernel) trialGrid {
	zero, high := k.Zero(), k.FloatArg("high")
	return trialGrid{gain: 1, affine: true, start: func(guess vec.Mem, inverse vec.V) func(vec.V) vec.V {
		bias := k.FloatArg("shift")
		k.MulSub(bias, inverse, guess.At(searchRow))
		return func(x vec.V) vec.V {
			return k.MinInt(k.MaxInt(k.Round(k.Horner(x, inverse, bias)), zero), high)
		}
	}}
}

func searchTry(newGrid func(*vec.Kernel) trialGrid) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		sums, batch, guess, grid := k.Arg("sums"), k.Arg("batch"), k.Arg("guess"), newGrid(k)
		chains := make([]struct {
			round               func(vec.V) vec.V
			cross, square, code vec.V
		}, vec.Pick(k, 2, 4))
		overGroups(k, len(chains), []vec.R{sums, batch, guess}, func() {
			for i := range chains {
				c, scale := &chains[i], k.Mul(k.FloatArg("stretch"), guess.At(i*k.Bytes))
				c.round = grid.start(guess.At(i*k.Bytes), k.Div(scale, k.Add(k.Mul(scale, scale), k.Const(searchTiny))))
				c.cross, c.square = k.Zero(), k.Zero()
				if grid.affine {
					c.code = k.Zero()
				}
			}
			downTile(k, batch, func(row vec.Mem) {
				for i, c := range chains {
					x := row.At(i * k.Bytes)
					q := c.round(k.Load(x))
					wq := k.Mul(q, x.At(searchTile))
					k.MulAdd(c.cross, wq, x)
					k.MulAdd(c.square, wq, q)
					if grid.affine {
						k.Set(c.code, k.Add(c.code, wq))
					}
				}
			})
			for i, c := range chains {
				at := sums.At(i * k.Bytes)
				if grid.gain != 1 {
					c.cross, c.square = k.Mul(c.cross, k.Const(1/grid.gain)), k.Mul(c.square, k.Const(1/grid.gain/grid.gain))
				}
				k.Store(at.At(sumsCross), c.cross)
				k.Store(at.At(sumsSquare), c.square)
				if grid.affine {
					k.Store(at.At(sumsCode), c.code)
				}
			}
		})
	}
}

// A trialFit is one vector of groups in a kernel that fits scales to sums.
type trialFit struct {
	k *vec.Kernel
	// kept is rows on the stack, which one stage leaves for the next.
	best, sums, batch, units, kept vec.R
	// These follow the two rows of a search.Lattice.
	half, low, high, offsetLow, offsetHigh vec.V
}

// searchKeep runs each stage over all groups. Short loops let the groups' divisions overlap.
func searchKeep(stages ...func(trialFit)) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		lattice, kept := k.Arg("lattice"), k.Stack(2*searchRow)
		limit := func(i int) vec.V { return k.Broadcast(lattice.At(2*searchRow + 4*i)) }
		f := trialFit{k: k, half: limit(0), low: limit(1), high: limit(2), offsetLow: limit(3), offsetHigh: limit(4)}
		for _, stage := range stages {
			f.best, f.sums, f.batch, f.units, f.kept = k.Arg("best"), k.Arg("sums"), k.Arg("batch"), k.Arg("lattice"), k.Address(kept)
			overGroups(k, 1, []vec.R{f.best, f.sums, f.batch, f.units, f.kept}, func() { stage(f) })
		}
	}
}

// keep sets the first rows of a search.Best, and its Trial, where the first of them is lower.
func (f trialFit) keep(rows ...vec.V) {
	const trialRow = 4
	k := f.k
	better := k.Greater(k.Load(f.best.At(0)), rows[0])
	set := func(row int, v vec.V) {
		k.Store(f.best.At(row*searchRow), k.Select(better, v, k.Load(f.best.At(row*searchRow))))
	}
	for row, v := range rows {
		set(row, v)
	}
	set(trialRow, k.FloatArg("trial"))
}

func (f trialFit) within(v, low, high vec.V) vec.V {
	return f.k.Add(f.k.Min(f.k.Max(v, low), high), f.half)
}

// less returns from - a*Σwq.
func (f trialFit) less(from vec.Mem, a vec.V) vec.V {
	return f.k.Sub(f.k.Load(from), f.k.Mul(a, f.sums.At(sumsCode)))
}

// leastSquare keeps divisions by a sum of squares finite.
const leastSquare = 1e-6

// inSteps returns cross/Σwq², in the lattice's units.
func (f trialFit) inSteps(cross vec.V) vec.V {
	k := f.k
	return k.Div(cross, k.Mul(k.Max(k.Load(f.sums.At(sumsSquare)), k.Const(leastSquare)), f.units.At(0)))
}

func (f trialFit) scale() {
	k, cross := f.k, f.k.Load(f.sums.At(sumsCross))
	steps := f.within(k.Round(k.Sub(f.inSteps(cross), f.half)), f.low, f.high)
	scale := k.Mul(steps, f.units.At(0))
	overlap := k.Mul(scale, cross)
	f.keep(k.Sub(k.Mul(k.Mul(scale, f.sums.At(sumsSquare)), scale), k.Add(overlap, overlap)), overlap, steps)
}

func (f trialFit) freeOffset() {
	k, weight, sum, unit := f.k, f.batch.At(batchWeight), f.batch.At(batchSum), f.units.At(searchRow)
	mean := k.Div(k.Load(f.sums.At(sumsCode)), weight)
	scale := k.Div(k.Sub(k.Load(f.sums.At(sumsCross)), k.Mul(mean, sum)), k.Max(f.less(f.sums.At(sumsSquare), mean), k.Const(leastSquare)))
	perOffset := k.Div(k.Load(k.Const(1)), k.Mul(k.Load(weight), unit))
	k.Store(f.kept.At(0), k.Mul(f.within(k.Mul(f.less(sum, scale), perOffset), f.offsetLow, f.offsetHigh), unit))
	k.Store(f.kept.At(searchRow), perOffset)
}

func (f trialFit) affineSteps() {
	k := f.k
	steps := f.within(k.Round(f.inSteps(f.less(f.sums.At(sumsCross), k.Load(f.kept.At(0))))), f.low, f.high)
	exact := k.Mul(f.less(f.batch.At(batchSum), k.Mul(steps, f.units.At(0))), f.kept.At(searchRow))
	k.Store(f.kept.At(0), steps)
	k.Store(f.kept.At(searchRow), f.within(k.Round(exact), f.offsetLow, f.offsetHigh))
}

func (f trialFit) affineLoss() {
	k, steps, offsetSteps := f.k, f.k.Load(f.kept.At(0)), f.k.Load(f.kept.At(searchRow))
	scale, offset := k.Mul(steps, f.units.At(0)), k.Mul(offsetSteps, f.units.At(searchRow))
	overlap, mixed := k.Add(k.Mul(scale, f.sums.At(sumsCross)), k.Mul(offset, f.batch.At(batchSum))), k.Mul(offset, f.sums.At(sumsCode))
	energy := k.Add(k.Mul(scale, k.Add(k.Mul(scale, f.sums.At(sumsSquare)), k.Add(mixed, mixed))), k.Mul(k.Mul(offset, f.batch.At(batchWeight)), offset))
	f.keep(k.Sub(energy, k.Add(overlap, overlap)), overlap, steps, offsetSteps)
}
