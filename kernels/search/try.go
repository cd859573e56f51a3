package search

import (
	"qeval/kernels"
	"qeval/kernels/internal/asm"
)

// A Guess is a scale and an offset for each group, in the batch's normalized units.
type Guess struct{ Scale, Offset Lanes }

// Sums is all that a fit needs to know of the codes q of a trial.
type Sums struct {
	// Cross, Square and Code are Σwxq, Σwq² and Σwq. Only TryAffine sets Code.
	Cross, Square, Code Lanes
}

// TryIntegers rounds to whole numbers from low to high, at stretch times the guessed scale.
func (b *Batch) TryIntegers(sums *Sums, guess *Guess, stretch, low, high float32) {
	if simd() {
		asm.SearchTryIntegers(&sums.Cross[0], &b.x[0][0], &guess.Scale[0], b.size, padded(b.groups), stretch, low, high)
		return
	}
	const magic = 3 << 22
	b.try(sums, guess, stretch, func(x, inverse float32, _ int) float32 {
		return min(max(fma(x, inverse, magic)-magic, low), high)
	})
}

// iq4Curve is a polynomial, highest power first, that takes each midpoint of
// kernels.LevelsIQ4 to within 0.04 of the midpoint of their indices.
var iq4Curve = [6]float32{8.46852e-11, 3.22745e-11, -2.755233e-6, -4.757836e-6, 0.08521226, 7.88744}

// TryIQ4 rounds to kernels.LevelsIQ4, very nearly to the nearest, at stretch times the guessed scale.
func (b *Batch) TryIQ4(sums *Sums, guess *Guess, stretch float32) {
	levels := &kernels.LevelsIQ4
	low, high := float32(levels[0]), float32(levels[15])
	if simd() {
		asm.SearchTryCurve(&sums.Cross[0], &b.x[0][0], &guess.Scale[0], b.size, padded(b.groups), stretch, low, high, &levels[0], &iq4Curve[0])
		return
	}
	b.try(sums, guess, stretch, func(x, inverse float32, _ int) float32 {
		t, code := min(max(x*inverse, low), high), iq4Curve[0]
		for _, c := range iq4Curve[1:] {
			code = fma(code, t, c)
		}
		return float32(levels[int(round(code))])
	})
}

// TryAffine rounds (x - offset)/(stretch*scale) + shift to whole numbers from 0 to high.
func (b *Batch) TryAffine(sums *Sums, guess *Guess, stretch, shift, high float32) {
	if simd() {
		asm.SearchTryAffine(&sums.Cross[0], &b.x[0][0], &guess.Scale[0], b.size, padded(b.groups), stretch, shift, high)
		return
	}
	b.try(sums, guess, stretch, func(x, inverse float32, g int) float32 {
		return min(max(round(fma(x, inverse, fma(-inverse, guess.Offset[g], shift))), 0), high)
	})
}

func (b *Batch) try(sums *Sums, guess *Guess, stretch float32, code func(x, inverse float32, g int) float32) {
	for g := range b.groups {
		scale := stretch * guess.Scale[g]
		inverse := scale / (float32(scale*scale) + tiny)
		var cross, square, total float32
		for i := range b.size {
			q := code(b.x[i][g], inverse, g)
			wq := float32(q * b.w[i][g])
			cross, square, total = fma(wq, b.x[i][g], cross), fma(wq, q, square), total+wq
		}
		sums.Cross[g], sums.Square[g], sums.Code[g] = cross, square, total
	}
}

// A Lattice is the scales and offsets that a format can store: (n + Half)*Unit for whole n
// from Low to High, and n*OffsetUnit likewise. No unit is zero, and with offsets Half is zero.
type Lattice struct {
	Unit, OffsetUnit                       Lanes
	Half, Low, High, OffsetLow, OffsetHigh float32
}

// Best is each group's best fit y so far.
type Best struct {
	// Loss is Σw(x-y)² less Energy, and Overlap is Σwxy.
	Loss, Overlap Lanes
	// Steps and OffsetSteps are the scale and the offset, in the lattice's units.
	Steps, OffsetSteps Lanes
	// Trial is the number of the trial whose codes it has.
	Trial Lanes
}

// leastSquare keeps divisions by a sum of squares finite.
const leastSquare = 1e-6

// KeepScale fits a scale of the lattice to a trial's codes, and keeps it where it lowers the loss.
func (b *Batch) KeepScale(best *Best, sums *Sums, l *Lattice, trial int) {
	if simd() {
		asm.SearchKeepScale(&best.Loss[0], &sums.Cross[0], &b.x[0][0], &l.Unit[0], padded(b.groups), float32(trial))
		return
	}
	for g := range b.groups {
		exact := sums.Cross[g] / (max(sums.Square[g], leastSquare) * l.Unit[g])
		steps := l.within(round(exact-l.Half), l.Low, l.High)
		scale := steps * l.Unit[g]
		overlap := float32(scale * sums.Cross[g])
		if loss := float32(scale*sums.Square[g]*scale) - (overlap + overlap); loss < best.Loss[g] {
			best.Loss[g], best.Overlap[g], best.Steps[g], best.Trial[g] = loss, overlap, steps, float32(trial)
		}
	}
}

// KeepAffine is KeepScale with an offset. It takes the least-squares offset within the lattice's
// range, then the lattice's best scale for that, and then its best offset for that scale.
func (b *Batch) KeepAffine(best *Best, sums *Sums, l *Lattice, trial int) {
	if simd() {
		asm.SearchKeepAffine(&best.Loss[0], &sums.Cross[0], &b.x[0][0], &l.Unit[0], padded(b.groups), float32(trial))
		return
	}
	less := func(from, a, b float32) float32 { return from - float32(a*b) }
	for g := range b.groups {
		cross, square, code, weight, sum := sums.Cross[g], sums.Square[g], sums.Code[g], b.Weight[g], b.Sum[g]
		mean, perOffset := code/weight, 1/(weight*l.OffsetUnit[g])
		scale := less(cross, mean, sum) / max(less(square, mean, code), leastSquare)
		offset := l.within(less(sum, scale, code)*perOffset, l.OffsetLow, l.OffsetHigh) * l.OffsetUnit[g]
		steps := l.within(round(less(cross, offset, code)/(max(square, leastSquare)*l.Unit[g])), l.Low, l.High)
		scale = steps * l.Unit[g]
		offsetSteps := l.within(round(less(sum, scale, code)*perOffset), l.OffsetLow, l.OffsetHigh)
		offset = offsetSteps * l.OffsetUnit[g]

		overlap, mixed := float32(scale*cross)+float32(offset*sum), float32(offset*code)
		energy := float32(scale*(float32(scale*square)+(mixed+mixed))) + float32(offset*weight*offset)
		if loss := energy - (overlap + overlap); loss < best.Loss[g] {
			best.Loss[g], best.Overlap[g], best.Trial[g] = loss, overlap, float32(trial)
			best.Steps[g], best.OffsetSteps[g] = steps, offsetSteps
		}
	}
}

// within adds Half even when it is zero, which clears the sign of a zero.
func (l *Lattice) within(n, low, high float32) float32 { return min(max(n, low), high) + l.Half }
