package main

import "qeval/kernels/internal/vec"

func init() {
	addBlockFormats("blocks_k",
		&blockFormat{name: "q2_k", weights: 256, bytes: 84, group: 16, unpack: unpackQ2K, masks: []int{3, 12}},
		&blockFormat{name: "q3_k", weights: 256, bytes: 110, group: 16, unpack: unpackQ3K, masks: []int{15}},
		&blockFormat{name: "q4_k", weights: 256, bytes: 144, group: 32, unpack: q4kq5k(4), masks: []int{15}},
		&blockFormat{name: "q5_k", weights: 256, bytes: 176, group: 32, unpack: q4kq5k(5), masks: []int{15}},
		&blockFormat{name: "q6_k", weights: 256, bytes: 210, group: 16, unpack: unpackQ6K, masks: []int{0x33, 0xf0}},
		&blockFormat{name: "iq4_xs", weights: 256, bytes: 136, group: 32, unpack: unpackIQ4XS, masks: []int{15}},
		&blockFormat{name: "tq1_0", weights: 256, bytes: 54, group: 256, unpack: unpackTQ1},
		&blockFormat{name: "tq2_0", weights: 256, bytes: 66, group: 256, unpack: unpackTQ2, masks: []int{3, 12}},
	)
}

// pairAt loads 32 bytes, whose lowest fields are two groups of 16 weights.
func (s *step) pairAt(offset, first int) []codes {
	return s.mix(s.run(offset, first), s.run(offset+16, first+16))
}

// nibbles emits the runs' low nibbles, and then their high ones, which are so many weights on.
func (s *step) nibbles(runs []codes, apart int) {
	for high := range 2 {
		for _, r := range runs {
			s.emit(s.moved(r.v, 4, 4*high, 0), r.at.plus(apart*high))
		}
	}
}

func fieldsApart(weights int) func(int) int { return func(field int) int { return field * weights } }

func (s *step) signedWords(v vec.V) []vec.V {
	first, second := s.Zip(1, v, v)
	return []vec.V{s.ShiftWordsSigned(first, 8), s.ShiftWordsSigned(second, 8)}
}

func unpackQ2K(s *step) {
	s.largest = 3
	both := s.load(0)
	s.multiples(s.unsignedScales(s.half(80), s.moved(both, 4, 0, 0)), new(s.unsignedScales(s.half(82), s.moved(both, 4, 4, 0))))
	s.smallFields(s.mix(s.run(16, 0), s.run(32, 16), s.run(48, 128), s.run(64, 144)), 2, fieldsApart(32))
}

func unpackQ3K(s *step) {
	s.zero, s.largest = 4, 7
	tail := s.load(94)
	low := s.ShiftLanesRight(s.Rearrange(tail, func(j int) int { return 2 + j%8 }), 0, 0, 4, 4)
	high := s.ShiftLanesRight(s.Rearrange(tail, func(j int) int { return 10 + j%4 }), 0, 2, 4, 6)
	scales := s.AddBytes(s.Or(s.moved(low, 4, 0, 0), s.moved(high, 2, 0, 4)), s.EveryPart(func(int) int { return -32 }))
	s.multiples(wordScales(s.half(108), s.signedWords(scales)...), nil)

	thirds := s.pairAt(0, 0)
	for half := range 2 {
		// Lookups put two fields' third bits in place, so that a byte holds two whole codes.
		var both [2][]codes
		for i, r := range s.pairAt(32+32*half, 128*half) {
			four := s.moved(thirds[i].v, 4, 4*half, 0)
			for odd := range both {
				placed := s.Shuffle(s.Load(s.EveryPart(func(bits int) int { return bits>>odd&1<<2 | bits>>odd&4<<4 })), four)
				both[odd] = append(both[odd], codes{v: s.Or(s.And(s.ShiftWords(r.v, -2*odd), s.mask(0x33)), placed), at: r.at.plus(32 * odd)})
			}
		}
		s.nibbles(both[0], 64)
		s.nibbles(both[1], 64)
	}
}

func q4kq5k(bits int) func(*step) {
	return func(s *step) {
		s.largest = 1<<bits - 1
		head := s.load(0)
		lanes := func(order ...int) vec.V { return s.Rearrange(head, func(j int) int { return 4*order[j/4] + j%4 }) }
		masks := func(mask ...int) vec.Mem { return s.EveryPart(func(j int) int { return mask[j/4] }) }
		// The lanes become the scales 0-3 and 4-7, and the minimums 0-3 and 4-7.
		low := s.ShiftLanesRight(lanes(1, 3, 2, 3), 0, 0, 0, 4)
		both := s.Or(s.And(low, masks(63, 15, 63, 15)), s.And(s.ShiftWords(lanes(1, 1, 2, 2), -2), masks(0, 48, 0, 48)))
		floats := s.FirstHalves(head)
		s.multiples(s.unsignedScales(s.spread(floats, 0), both), new(wordScales(s.spread(floats, 1), s.widen(both, 8, 2))))

		var fifths []vec.V
		if bits == 5 {
			fifths = []vec.V{s.load(16), s.load(32)}
		}
		for g := 0; g < 8; g += 2 {
			offset := s.bytes - 128 + 16*g
			runs := []codes{s.run(offset, 32*g), s.run(offset+16, 32*g+16)}
			if bits == 4 {
				s.nibbles(runs, 32)
				continue
			}
			placed := []vec.V{s.ShiftWords(fifths[0], 4-g), s.ShiftWords(fifths[1], 4-g)}
			for high := range 2 {
				shift := s.mayStayShifted(high)
				for i, r := range runs {
					v := s.Or(s.moved(r.v, 4, 4*high, shift), s.moved(placed[i], 1, 4+high, 4+shift))
					s.give(codes{v: v, at: r.at.plus(32 * high), shift: shift})
				}
			}
		}
	}
}

func unpackQ6K(s *step) {
	s.zero, s.largest = 32, 63
	s.multiples(wordScales(s.half(208), s.signedWords(s.load(192))...), nil)
	for half := range 2 {
		tops := s.pairAt(128+32*half, 0)
		for part := range 2 {
			runs := s.pairAt(64*half+32*part, 128*half+32*part)
			// The runs trade their high nibbles for the low nibbles of two fields of top bits.
			var highs []vec.V
			for i, r := range runs {
				two := s.And(s.ShiftWords(tops[i].v, -2*part), s.everyByte(0x33))
				differ := s.And(s.Xor(r.v, s.ShiftWords(two, 4)), s.everyByte(0xf0))
				s.emit(s.Xor(r.v, differ), r.at)
				highs = append(highs, s.Xor(two, s.ShiftWords(differ, -4)))
			}
			for i, r := range runs {
				s.emit(highs[i], r.at.plus(64))
			}
		}
	}
}

func unpackIQ4XS(s *step) {
	s.signed = true
	head := s.load(0)
	low := s.raisedFields(head, 4, func(g int) int { return 32 + 4*g })
	high := s.raisedFields(head, 2, func(g int) int { return 16 + 2*g })
	scales := s.AddPairs(s.Or(s.ShiftWords(low, -8), s.ShiftWords(high, -4)), s.everyWord(-32))
	s.multiples(wordScales(s.half(0), scales), nil)
	s.nibbleBlocks(8, 16, s.throughLevels(iq4Levels))
}

func unpackTQ2(s *step) {
	s.zero, s.largest = 1, 3
	s.scales(s.half(64))
	for i := range 4 {
		s.smallFields([]codes{s.run(16*i, 128*(i/2)+16*(i%2))}, 2, fieldsApart(32))
	}
}

func unpackTQ1(s *step) {
	s.zero, s.largest = 1, 2
	tail := s.load(38)
	s.scales(s.half(52))
	s.fiveDigits(s.run(0, 0), 32)
	s.fiveDigits(s.run(16, 16), 32)
	s.fiveDigits(s.run(32, 160), 16)

	// The last four bytes have four digits each: the even weights', then the odd ones'.
	var digits [2]vec.V
	for odd := range digits {
		words := s.Rearrange(tail, func(j int) int { return []int{10 + j%4 + odd, none}[j%2] })
		fractions := s.And(s.MulWords(words, s.EveryPart(inWords(func(j int) int { return []int{1, 3, 9, 27}[j/2] }))), s.everyWord(0xff))
		digits[odd] = s.MulWords(fractions, s.everyWord(3))
	}
	s.emit(s.Or(s.ShiftWords(digits[0], -8), s.And(digits[1], s.everyWord(0xff00))), placesFrom(240, 1))
}

// fiveDigits emits the base-3 digits of bytes that are fractions of 256.
func (s *step) fiveDigits(r codes, apart int) {
	if s.NEON {
		for n := range 5 {
			threeQuarters := s.Binary(vec.Op{NEON: "uhadd.16b", Opcode: 0x6e200400}, r.v, s.moved(r.v, 7, 1, 0))
			s.emit(s.moved(threeQuarters, 2, 6, 0), r.at.plus(n*apart))
			if n < 4 {
				r.v = s.SignBytes(r.v, s.everyByte(3))
			}
		}
		return
	}
	if s.Wide {
		for n := range 5 {
			digits := s.Vector()
			s.Emit("VMOVDQU8.Z %v, %v, %v", s.everyByte(1), s.Compare("VPCMPUB $6,", r.v, s.everyByte(256/3)), digits)
			s.Emit("VMOVDQU8 %v, %v, %v", s.everyByte(2), s.Compare("VPCMPUB $6,", r.v, s.everyByte(2*256/3)), digits)
			s.emit(digits, r.at.plus(n*apart))
			r.v = s.AddBytes(r.v, s.AddBytes(r.v, r.v))
		}
		return
	}
	// With a fraction at the top of a word, the high half of its product by 9 is two digits, and the low half the rest.
	even, odd := s.ShiftWords(r.v, 8), s.And(r.v, s.everyWord(0xff00))
	leading := func(base uint32) vec.V {
		high, v := vec.Op{AVX2: "VPMULHUW"}, s.Vector()
		s.Emit("VPBLENDVB %v, %v, %v, %v", s.everyWord(0xff00),
			s.Binary(high, odd, s.Bits(0x01000100*base)), s.Binary(high, even, s.Bits(0x00010001*base)), v)
		return v
	}
	for n := 0; n < 4; n += 2 {
		both := leading(9)
		even, odd = s.MulWords(even, s.everyWord(9)), s.MulWords(odd, s.everyWord(9))
		s.emit(s.Shuffle(s.hold(func(j int) int { return j / 3 }), both), r.at.plus(n*apart))
		s.emit(s.Shuffle(s.hold(func(j int) int { return j % 3 }), both), r.at.plus((n+1)*apart))
	}
	s.emit(leading(3), r.at.plus(4*apart))
}
