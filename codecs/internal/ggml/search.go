package ggml

import (
	"math"

	"qeval/kernels/search"
)

// maxTrials bounds a plan's trials, the refining one included.
const maxTrials = 16

// A trial rounds at stretch times the guessed scale, with shift added to the codes first.
type trial struct{ stretch, shift float32 }

// A plan is what one format's search tries.
type plan struct {
	trials []trial
	// refine adds a last trial, at the best fit of the others.
	refine bool
	// boost is how much of the shrinkage of least squares is undone, from 0 to 1.
	boost float64
}

const (
	// importanceFloor is the share of its group's mean importance that is added to each weight's,
	// so that a column which the calibration text never used is still stored.
	importanceFloor = 1.0 / 256
	leastHalf       = 0x1p-24
	// negligible is a magnitude that f16 scales are too coarse for. A group within it counts as zeros.
	negligible = 16 * leastHalf
	// fineUnit is the unit, in a group's largest magnitudes, of a lattice that stands for any number.
	fineUnit = 0x1p-22
)

// encodeBySearch chooses each group's scale and offset by trial, and then its codes.
func (j *job) encodeBySearch() error {
	j.explore()
	if j.scale.steps == nil {
		return j.finishOneLevel()
	}
	j.chooseFactors(&j.d, j.scale, &j.best.Steps)
	if j.offset != nil {
		j.chooseFactors(&j.m, j.offset, &j.best.OffsetSteps)
	}
	if err := j.settle(); err != nil {
		return err
	}
	perBlock := j.Weights / j.group
	for b := range j.blocks {
		var sums balance
		sums.add(j, b*perBlock, perBlock)
		gain := sums.gain(j.plan.boost)
		j.d[b], j.m[b] = j.d[b]*gain, j.m[b]*gain
	}
	return j.storeFactors()
}

// explore runs the plan's trials, and leaves the best fits with no limit on their precision.
func (j *job) explore() {
	j.findExtremes()
	for g := range j.groups {
		if span := abs(larger(j.high[g], j.low[g])); span > negligible {
			j.span[g], j.batch.Norm[g] = span, 1/span
		} else {
			j.span[g], j.batch.Norm[g] = 0, 0
		}
	}
	j.batch.Load(j.values, j.importance, j.group, importanceFloor)
	j.grid.guess(j)
	for number, t := range j.plan.trials {
		j.grid.try(j, t, number)
	}
	j.lattice = freeLattice
	if j.offset != nil && j.offset.steps != nil {
		j.lattice.Low, j.lattice.OffsetHigh = 0, 0
	}
	j.review()
}

var (
	freeLattice = search.Lattice{Unit: filled(fineUnit), OffsetUnit: filled(fineUnit), Low: -1 << 24, High: 1 << 24, OffsetLow: -1 << 24, OffsetHigh: 1 << 24}
	noFit       = filled(math.MaxFloat32)
)

func filled(x float32) (lanes search.Lanes) {
	for g := range lanes {
		lanes[g] = x
	}
	return lanes
}

// review finds the best fit of the lattice to any of the plan's trials.
func (j *job) review() {
	j.best.Loss = noFit
	for number := range j.plan.trials {
		j.keep(number)
	}
}

func (j *job) keep(number int) {
	if j.offset != nil {
		j.batch.KeepAffine(&j.best, &j.sums[number], &j.lattice, number)
	} else {
		j.batch.KeepScale(&j.best, &j.sums[number], &j.lattice, number)
	}
}

func (j *job) refine() {
	if !j.plan.refine {
		return
	}
	multiply(j.guess.Scale[:j.groups], &j.best.Steps, &j.lattice.Unit)
	if j.offset != nil {
		multiply(j.guess.Offset[:j.groups], &j.best.OffsetSteps, &j.lattice.OffsetUnit)
	}
	j.grid.try(j, trial{stretch: 1}, len(j.plan.trials))
	j.keep(len(j.plan.trials))
}

func multiply(dst []float32, a, b *search.Lanes) {
	for g := range dst {
		dst[g] = a[g] * b[g]
	}
}

// finishOneLevel stores blocks of one group, whose scale and offset are f16.
func (j *job) finishOneLevel() error {
	j.refine()
	for g := range j.groups {
		unit := j.span[g] * fineUnit
		j.d[g], j.m[g] = j.best.Steps[g]*unit, j.best.OffsetSteps[g]*unit
		if d := j.d[g]; abs(d) < leastHalf && d != 0 {
			j.d[g] = float32(math.Copysign(leastHalf, float64(d)))
		}
	}
	if err := j.storeFactors(); err != nil {
		return err
	}
	j.final.Scale, j.final.Offset = j.d, j.m
	j.grid.store(j)
	return nil
}

// chooseFactors sets each block's factor so that the farthest step reaches its groups' largest fit.
func (j *job) chooseFactors(factors *search.Lanes, s *scaling, fits *search.Lanes) {
	perBlock := j.Weights / j.group
	reach := larger(float32(s.high)+s.half, float32(s.low)) * s.worth / fineUnit
	for b := range j.blocks {
		var largest float32
		for g := b * perBlock; g < (b+1)*perBlock; g++ {
			largest = larger(largest, fits[g]*j.span[g])
		}
		factors[b] = 0
		if d := largest / reach; d != 0 {
			// A subnormal f16 is coarse, and must not fall short.
			factors[b] = d + float32(math.Copysign(0.51*leastHalf, float64(d)))
		}
	}
}

// settle rounds the blocks' factors, finds the best fits that they allow, and stores the steps and the codes.
func (j *job) settle() error {
	l := &j.lattice
	l.Half, l.Low, l.High = j.scale.half, float32(j.scale.low), float32(j.scale.high)
	if err := j.setUnits(&l.Unit, j.scale, &j.d); err != nil {
		return err
	}
	if j.offset != nil {
		l.OffsetLow, l.OffsetHigh = float32(j.offset.low), float32(j.offset.high)
		if err := j.setUnits(&l.OffsetUnit, j.offset, &j.m); err != nil {
			return err
		}
	}
	j.review()
	j.refine()
	j.storeSteps(&j.final.Scale, j.scale, &j.d, &j.best.Steps)
	if j.offset != nil {
		j.storeSteps(&j.final.Offset, j.offset, &j.m, &j.best.OffsetSteps)
	}
	j.grid.store(j)
	return nil
}

func (j *job) setUnits(units *search.Lanes, s *scaling, factors *search.Lanes) error {
	err, perBlock := j.toHalves(factors), j.Weights/j.group
	for b, d := range factors[:j.blocks] {
		step := d * s.worth
		for g := b * perBlock; g < (b+1)*perBlock; g++ {
			if units[g] = step * j.batch.Norm[g]; units[g] == 0 {
				units[g] = 0x1p-60
			}
		}
	}
	return err
}

func (j *job) storeSteps(final *search.Lanes, s *scaling, factors, steps *search.Lanes) {
	perBlock, lowest, flip := j.Weights/j.group, float32(s.low)+s.half, int32(s.flip)
	for b, d := range factors[:j.blocks] {
		step := d * s.worth
		for g := b * perBlock; g < (b+1)*perBlock; g++ {
			final[g], j.numbers[g] = step*steps[g], uint16(int32(steps[g]-lowest)^flip)
		}
	}
	s.steps.fill(j.dst, j.Bytes, j.numbers[:])
}

func (j *job) storeFactors() error {
	if j.offset != nil {
		if err := j.storeHalves(j.offset, &j.m); err != nil {
			return err
		}
	}
	return j.storeHalves(j.scale, &j.d)
}

// A balance has the weighted sums of x², xy and y² - 2xy, for weights x and their fit y.
type balance struct{ xx, xy, loss float64 }

func (b *balance) add(j *job, first, count int) {
	for g := first; g < first+count; g++ {
		span := float64(j.span[g])
		mass := float64(j.batch.Mass[g]) * span * span
		b.xx += float64(mass * float64(j.batch.Energy[g]))
		b.xy += float64(mass * float64(j.best.Overlap[g]))
		b.loss += float64(mass * float64(j.best.Loss[g]))
	}
}

// gain is what to multiply the fit by. With no boost it gives the least squared error, which
// shrinks the weights; with a boost of 1, the fit's projection on the weights is the weights.
func (b balance) gain(boost float64) float32 {
	yy := b.loss + b.xy + b.xy
	if b.xy <= 0 || yy <= 0 {
		return 1
	}
	least := b.xy / yy
	return float32(least + float64(boost*min(b.xx/b.xy-least, least/2)))
}
