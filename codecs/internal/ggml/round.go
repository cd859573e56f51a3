package ggml

import (
	"math"
	"math/bits"

	"qeval/kernels/search"
)

// Choosing codes again under the scales that a row already has. This runs once for each weight of a model.

// over divides by a power of two.
func over(n, power int) int { return n >> (bits.TrailingZeros64(uint64(power)) & 63) }

// Step is the number of weights that Round takes.
func (f *Format) Step() int { return f.grid.step() }

// Round stores the codes nearest to values at a column of an encoded row, and replaces
// values by what they decode to.
func (f *Format) Round(row []byte, column int, values, importance []float32) {
	block, i := row[over(column, f.Weights)*f.Bytes:], column&(f.Weights-1)
	group := over(i, f.group)
	var offset float32
	if f.offset != nil {
		offset = f.offset.at(block, group)
	}
	f.grid.round(block, i, f.scale.at(block, group), offset, values, importance)
}

func (s *scalarGrid) step() int { return 1 }

func (s *scalarGrid) round(block []byte, i int, scale, offset float32, values, _ []float32) {
	cell := 256
	if scale != 0 {
		// A NaN fails both comparisons.
		if halves := float32(2*(values[0]-offset)/scale) + 256; halves >= 511 {
			cell = 511
		} else if halves > 0 {
			cell = int(halves)
		} else {
			cell = 0
		}
	}
	nearest := s.nearest[cell]
	s.codes.set(block, i, int(nearest.code))
	values[0] = float32(scale*float32(nearest.value)) + offset
}

func (p *pointGrid) step() int { return 8 }

func (p *pointGrid) round(block []byte, i int, scale, _ float32, values, importance []float32) {
	x, w := [8]float32(values), [8]float32(orEven(importance))
	peak, mass := scale, float32(0)
	for n := range x {
		peak, mass = larger(peak, x[n]), larger(mass, w[n])
	}
	// Numbers near 1 neither overflow nor vanish when squared. Magnitudes need a positive scale.
	norm, perMass := inverse(abs(peak)), inverse(mass)
	if scale < 0 {
		norm = -norm
	}
	var roots [8]float32
	for n := range x {
		x[n], w[n] = x[n]*norm, float32(w[n]*perMass)+importanceFloor/8
		roots[n] = sqrt(w[n])
	}
	vector := i / 8
	switch {
	case p.shifts == nil:
		p.signs.set(block, vector, int(search.FoldSigns(x[:], w[:], p.even)))
		for dim, n := p.points.Dim, 0; n < 8; n += dim {
			index, _ := p.books[0].Nearest(x[n:], roots[n:], scale*norm)
			p.indices.set(block, over(i+n, dim), index)
		}
	case p.shiftRun == 8:
		index, loss := p.books[0].Nearest(x[:], roots[:], scale*norm)
		shift := 0
		if other, otherLoss := p.books[1].Nearest(x[:], roots[:], scale*norm); otherLoss < loss {
			index, shift = other, 1
		}
		p.indices.set(block, vector, index)
		p.shifts.set(block, vector, shift)
	default:
		index, _ := p.books[p.shifts.get(block, over(i, p.shiftRun))].Nearest(x[:], roots[:], scale*norm)
		p.indices.set(block, vector, index)
	}
	p.decode(values, block, i, scale)
}

// decode sets the eight values from i on.
func (p *pointGrid) decode(values []float32, block []byte, i int, scale float32) {
	var signs uint32
	var down int8
	if p.shifts != nil {
		down = 2 * int8(p.shifts.get(block, over(i, p.shiftRun)))
	} else if signs = uint32(p.signs.get(block, i/8)); p.even {
		signs |= uint32(bits.OnesCount32(signs)) << 7
	}
	for dim, n := p.points.Dim, 0; n < 8; {
		for _, x := range p.points.Point(p.indices.get(block, over(i+n, dim))) {
			values[n] = math.Float32frombits(math.Float32bits(scale*float32(x-down)) ^ signs>>n<<31)
			n++
		}
	}
}
