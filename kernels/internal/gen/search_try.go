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
	const terms = 6
	curve, spread := k.Arg("curve"), k.Stack(terms*k.Bytes)
	for i := range terms {
		k.Store(spread.At(i*k.Bytes), k.Broadcast(curve.At(4*i)))
	}
	low, high, table := k.FloatArg("low"), k.FloatArg("high"), k.LoadEveryPart(k.Arg("levels").At(0))
	return trialGrid{gain: byteGain, start: func(_ vec.Mem, inverse vec.V) func(vec.V) vec.V {
		return func(x vec.V) vec.V {
			t, code := k.Min(k.Max(k.Mul(x, inverse), low), high), k.Load(spread)
			for i := 1; i < terms; i++ {
				code = k.Horner(code, t, spread.At(i*k.Bytes))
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

// A trialFit holds the first rows of a search.Best. The last is absent without offsets.
type trialFit struct{ loss, overlap, steps, offsetSteps vec.V }

// trialLimits are the numbers that follow the two rows of a search.Lattice.
type trialLimits struct{ half, low, high, offsetLow, offsetHigh vec.V }

func searchKeep(fit func(k *vec.Kernel, sums, batch, units vec.R, limits trialLimits) trialFit) func(*vec.Kernel) {
	return func(k *vec.Kernel) {
		best, sums, batch, lattice, trial := k.Arg("best"), k.Arg("sums"), k.Arg("batch"), k.Arg("lattice"), k.FloatArg("trial")
		limit := func(i int) vec.V { return k.Broadcast(lattice.At(2*searchRow + 4*i)) }
		limits := trialLimits{limit(0), limit(1), limit(2), limit(3), limit(4)}
		overGroups(k, 1, []vec.R{best, sums, batch, lattice}, func() {
			f := fit(k, sums, batch, lattice, limits)
			better := k.Greater(k.Load(best.At(0)), f.loss)
			for i, v := range []vec.V{f.loss, f.overlap, f.steps, f.offsetSteps, trial} {
				if v != (vec.V{}) {
					k.Store(best.At(i*searchRow), k.Select(better, v, k.Load(best.At(i*searchRow))))
				}
			}
		})
	}
}

// leastSquare keeps divisions by a sum of squares finite.
const leastSquare = 1e-6

func fitScale(k *vec.Kernel, sums, _, units vec.R, limits trialLimits) trialFit {
	cross, square := k.Load(sums.At(sumsCross)), k.Load(sums.At(sumsSquare))
	exact := k.Div(cross, k.Mul(k.Max(square, k.Const(leastSquare)), units.At(0)))
	steps := k.Add(k.Min(k.Max(k.Round(k.Sub(exact, limits.half)), limits.low), limits.high), limits.half)
	scale := k.Mul(steps, units.At(0))
	overlap := k.Mul(scale, cross)
	return trialFit{loss: k.Sub(k.Mul(k.Mul(scale, square), scale), k.Add(overlap, overlap)), overlap: overlap, steps: steps}
}

func fitAffine(k *vec.Kernel, sums, batch, units vec.R, limits trialLimits) trialFit {
	cross, square, code := sums.At(sumsCross), sums.At(sumsSquare), k.Load(sums.At(sumsCode))
	weight, sum, unit, offsetUnit := batch.At(batchWeight), batch.At(batchSum), units.At(0), units.At(searchRow)
	less := func(from vec.Src, a vec.V, b vec.Src) vec.V { return k.Sub(k.Load(from), k.Mul(a, b)) }
	within := func(v, low, high vec.V) vec.V { return k.Add(k.Min(k.Max(v, low), high), limits.half) }

	mean := k.Div(code, weight)
	scale := k.Div(less(cross, mean, sum), k.Max(less(square, mean, code), k.Const(leastSquare)))
	perOffset := k.Div(k.Load(k.Const(1)), k.Mul(k.Load(weight), offsetUnit))
	offset := k.Mul(within(k.Mul(less(sum, scale, code), perOffset), limits.offsetLow, limits.offsetHigh), offsetUnit)
	exact := k.Div(less(cross, offset, code), k.Mul(k.Max(k.Load(square), k.Const(leastSquare)), unit))
	steps := within(k.Round(exact), limits.low, limits.high)
	scale = k.Mul(steps, unit)
	offsetSteps := within(k.Round(k.Mul(less(sum, scale, code), perOffset)), limits.offsetLow, limits.offsetHigh)
	offset = k.Mul(offsetSteps, offsetUnit)

	overlap, mixed := k.Add(k.Mul(scale, cross), k.Mul(offset, sum)), k.Mul(offset, code)
	energy := k.Add(k.Mul(scale, k.Add(k.Mul(scale, square), k.Add(mixed, mixed))), k.Mul(k.Mul(offset, weight), offset))
	return trialFit{k.Sub(energy, k.Add(overlap, overlap)), overlap, steps, offsetSteps}
}
