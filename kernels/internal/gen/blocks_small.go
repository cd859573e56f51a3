package main

import (
	"fmt"

	"qeval/kernels/internal/vec"
)

func init() {
	addBlockFormats("blocks_small",
		&blockFormat{name: "q4_0", weights: 128, bytes: 4 * 18, group: 32, unpack: q4q5(4, false), masks: []int{15}},
		&blockFormat{name: "q4_1", weights: 128, bytes: 4 * 20, group: 32, unpack: q4q5(4, true), masks: []int{15}},
		&blockFormat{name: "q5_0", weights: 128, bytes: 4 * 22, group: 32, unpack: q4q5(5, false), masks: []int{15}},
		&blockFormat{name: "q5_1", weights: 128, bytes: 4 * 24, group: 32, unpack: q4q5(5, true), masks: []int{15}},
		&blockFormat{name: "q8_0", weights: 128, bytes: 4 * 34, group: 32, unpack: unpackQ8, broadcasts: true, lockstep: true},
		&blockFormat{name: "iq4_nl", weights: 128, bytes: 4 * 18, group: 32, unpack: unpackIQ4NL, masks: []int{15}},
		&blockFormat{name: "mxfp4", weights: 128, bytes: 4 * 17, group: 32, unpack: unpackMXFP4, masks: []int{15}},
		&blockFormat{name: "nvfp4", weights: 128, bytes: 2 * 36, group: 16, unpack: unpackNVFP4, masks: []int{15}},
		&blockFormat{name: "q1_0", weights: 128, bytes: 18, group: 32, unpack: unpackQ1, masks: []int{1, 2}},
		&blockFormat{name: "q2_0", weights: 128, bytes: 2 * 18, group: 32, unpack: unpackQ2, masks: []int{3, 12}},
	)
	// The scales at the end of a row are read first.
	const toRowEnd = 6 << 10
	for bits := 1; bits <= 8; bits++ {
		addBlockFormats("blocks_linear", &blockFormat{
			name: fmt.Sprint("int", bits), weights: 128, bytes: 16 * bits, group: 32, unpack: linearCodes(bits),
			further: toRowEnd, onePair: true, broadcasts: bits == 8,
		})
	}
	for _, block := range []int{64, 128} {
		addBlockFormats("blocks_linear", &blockFormat{name: fmt.Sprint("quarters", block), weights: 128, bytes: 32, group: 32, unpack: quarterCodes(block), onePair: true})
	}
}

// nibbleBlocks emits blocks of 32 weights in 16 bytes, whose low nibbles come first.
func (s *step) nibbleBlocks(offset, stride int, finish func(nibbles vec.V, at places) vec.V) {
	// Products of signed codes are widened one by one, so mixing would save nothing.
	together := 2
	if s.signed {
		together = 1
	}
	for first := 0; first < s.groups(); first += together {
		var runs []codes
		for g := first; g < first+together; g++ {
			runs = append(runs, s.run(offset+g*stride, 32*g))
		}
		for _, r := range s.mix(runs...) {
			for high := range 2 {
				at := r.at.plus(16 * high)
				s.emit(finish(s.moved(r.v, 4, 4*high, 0), at), at)
			}
		}
	}
}

func q4q5(bits int, hasMinimum bool) func(*step) {
	return func(s *step) {
		size := s.bytes / 4
		s.largest = 1<<bits - 1
		// starts has the first 4 bytes of each block.
		var starts vec.V
		finish := func(nibbles vec.V, _ places) vec.V { return nibbles }
		if bits == 5 {
			heads := []vec.V{s.items(8, 0, size), s.items(8, 2*size, size)}
			starts, _ = s.Unzip(heads[0], heads[1])
			finish = func(nibbles vec.V, at places) vec.V {
				return s.Or(nibbles, s.ifBit(heads[at[0]/64], 16, func(j int) int { return at[j]/32%2*64 + 8*(size-20) + at[j]%32 }))
			}
		} else if hasMinimum {
			starts = s.items(4, 0, size)
		}
		sorted := func() vec.V { return s.Rearrange(starts, func(j int) int { return j%8/2*4 + j/8*2 + j%2 }) }
		switch {
		case hasMinimum:
			halves := sorted()
			s.sink.takeScales([]vec.V{s.FirstHalves(halves)}, []vec.V{s.LastHalves(halves)})
		case bits == 5:
			s.zero = 16
			s.scales(s.FirstHalves(sorted()))
		default:
			s.zero = 8
			s.scales(s.halves(0, size, 4))
		}
		s.nibbleBlocks(size-16, size, finish)
	}
}

func unpackQ8(s *step) {
	s.signed = true
	s.scales(s.halves(0, 34, 4))
	for i := range 8 {
		s.give(s.run(2+34*(i/2)+16*(i%2), 16*i))
	}
}

// throughLevels translates nibbles to signed levels, raised by the step's zero.
func (s *step) throughLevels(levels [16]int) func(vec.V, places) vec.V {
	return func(nibbles vec.V, _ places) vec.V {
		return s.Shuffle(s.hold(func(j int) int { return levels[j] + s.zero }), nibbles)
	}
}

// The generator cannot import these from package kernels, which needs its output to build.
var (
	iq4Levels = [16]int{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
	fp4Levels = [16]int{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}
)

func unpackIQ4NL(s *step) {
	s.signed = true
	s.scales(s.halves(0, 18, 4))
	s.nibbleBlocks(2, 18, s.throughLevels(iq4Levels))
}

// raiseBy makes codes unsigned for amd64's byte product, which is cheaper than moving their signs.
func (s *step) raiseBy(zero int) {
	if s.largest = 2 * zero; s.anyOrder {
		s.zero = zero
	}
}

func unpackMXFP4(s *step) {
	s.raiseBy(12)
	e := s.And(s.items(4, 0, 17), s.Bits(0xff))
	// The exponents 0 and 1 give subnormal scales, whose bits are greater than the usual rule's.
	subnormal := s.ShiftLeft(s.MinInt(s.AddInt(e, s.Bits(1)), s.Bits(2)), 21)
	s.scales(s.MaxInt(s.ShiftLeft(s.SubInt(e, s.Bits(1)), 23), subnormal))
	s.nibbleBlocks(1, 17, s.throughLevels(fp4Levels))
}

func unpackNVFP4(s *step) {
	s.raiseBy(12)
	var scales []vec.V
	for b := range 2 {
		raw := s.widen(s.load(36*b), 0, 4)
		raw = s.AndNot(raw, s.Or(s.EqualBytes(raw, s.Bits(0x7f)), s.Bits(0x80)))
		normal := s.AddInt(s.ShiftLeft(raw, 20), s.Bits(119<<23))
		scales = append(scales, s.Min(normal, s.Sub(s.Add(normal, normal), s.Const(0x1p-7))))
	}
	s.scales(scales...)
	level := s.throughLevels(fp4Levels)
	for i := range 4 {
		// The bytes hold two groups' first halves in their low nibbles, as mix would have left them.
		v := s.load(4 + 36*(i/2) + 16*(i%2))
		low, high, at := s.moved(v, 4, 0, 0), s.moved(v, 4, 4, 0), placesFrom(32*i, 1)
		second := at.plus(16)
		if s.anyOrder {
			copy(at[8:], second[:])
			second = at.plus(8)
		} else {
			low, high = s.Zip(8, low, high)
		}
		s.emit(level(low, at), at)
		s.emit(level(high, second), second)
	}
}

// sequence emits the codes of 1, 2 or 4 bits that v holds in order, the first in the lowest bits.
func (s *step) sequence(v vec.V, bits, first int) {
	packed := codes{v: v, at: placesFrom(first, 8/bits)}
	switch {
	case !s.anyOrder:
		s.unzip(v, 8, bits, first)
	case bits == 4:
		s.emit(s.moved(v, 4, 0, 0), packed.at)
		s.emit(s.moved(v, 4, 4, 0), packed.at.plus(1))
	default:
		s.smallFields([]codes{packed}, bits, fieldsApart(1))
	}
}

// unzip halves the width of the bytes' contents until each holds one code.
func (s *step) unzip(v vec.V, width, bits, first int) {
	if width == bits {
		s.emit(s.moved(v, bits, 0, 0), placesFrom(first, 1))
		return
	}
	low, high := s.Zip(1, v, s.ShiftWords(v, -width/2))
	s.unzip(low, width/2, bits, first)
	s.unzip(high, width/2, bits, first+8*width/bits)
}

func unpackQ1(s *step) {
	s.largest = 1
	d, bits := s.half(0), s.load(2)
	if s.anyOrder {
		s.sink.takeScales([]vec.V{s.Add(d, d)}, []vec.V{s.Xor(d, s.Bits(1<<31))})
		s.sequence(bits, 1, 0)
		return
	}
	s.zero = 1
	s.scales(d)
	for first := 0; first < 128; first += 16 {
		s.emit(s.ifBit(bits, 2, func(j int) int { return first + j }), placesFrom(first, 1))
	}
}

func unpackQ2(s *step) {
	s.zero, s.largest = 1, 3
	s.scales(s.Rearrange(s.halves(0, 18, 2), func(j int) int { return j/8*4 + j%4 }))
	s.sequence(s.load(2), 2, 0)
	s.sequence(s.load(20), 2, 64)
}

// sideScales takes scales from the table, where each row has its scales and then, half a gap on, its zero points.
func (s *step) sideScales(bits int) {
	halfGap, first := s.Arg("tableGap"), s.LoadUnsigned(s.record.At(recordSide), 4)
	s.Emit(vec.Pick(s.Kernel, "SHRQ", "LSR")+" $1, %v", halfGap)
	s.AdvanceBy(first, s.table)
	picks := s.LoadEveryPart(s.record.At(recordSidePicks))
	side := func(kind int) vec.V {
		array, skips := s.Clone(first), 2*s.firstRow+kind
		return s.Shuffle(s.LoadParts(func(int) vec.Mem {
			for range skips {
				s.AdvanceBy(array, halfGap)
			}
			skips = 2
			return array.At(0)
		}), picks)
	}
	s.largest = 1<<bits - 1
	var middle float32
	if bits == 8 {
		s.signed, middle = true, 128
	}
	scales := side(0)
	s.sink.takeScales([]vec.V{scales}, []vec.V{s.Mul(s.Sub(s.Load(s.Const(middle)), side(1)), scales)})
}

func linearCodes(bits int) func(*step) {
	return func(s *step) {
		s.sideScales(bits)
		for first := 0; first < 128; first += 16 {
			offset := first * bits / 8
			switch {
			case bits == 8:
				s.emit(s.Xor(s.load(offset), s.everyByte(0x80)), placesFrom(first, 1))
			case 8%bits != 0:
				start := min(offset, s.bytes-16)
				v, skipped := s.load(start), 8*(offset-start)
				even := s.raisedFields(v, bits, func(j int) int { return skipped + 2*j*bits })
				odd := s.raisedFields(v, bits, func(j int) int { return skipped + (2*j+1)*bits })
				s.emit(s.Or(s.ShiftWords(even, -8), odd), placesFrom(first, 1))
			case offset%16 == 0:
				s.sequence(s.load(offset), bits, first)
			}
		}
	}
}

// quarterCodes reads blocks whose four quarters share its bytes, the first in the top bits.
func quarterCodes(block int) func(*step) {
	return func(s *step) {
		s.sideScales(2)
		place := func(field int) int { return (3 - field) * block / 4 }
		if block == 128 {
			s.smallFields([]codes{s.run(0, 0), s.run(16, 16)}, 2, place)
		} else {
			s.smallFields(s.mix(s.run(0, 0), s.run(16, 64)), 2, place)
		}
	}
}
