package main

import "qeval/kernels/internal/vec"

func init() {
	addBlockFormats("blocks_iq",
		&blockFormat{name: "iq1_s", weights: 256, bytes: 50, group: 32, entries: 2048, unpack: unpackIQ1S, broadcasts: true},
		&blockFormat{name: "iq1_m", weights: 256, bytes: 56, group: 16, entries: 2048, unpack: unpackIQ1M, broadcasts: true},
		&blockFormat{name: "iq2_xxs", weights: 256, bytes: 66, group: 32, entries: 256, unpack: unpackIQ2XXS, broadcasts: true},
		&blockFormat{name: "iq2_xs", weights: 256, bytes: 74, group: 16, entries: 512, unpack: unpackIQ2XS, broadcasts: true},
		&blockFormat{name: "iq2_s", weights: 256, bytes: 82, group: 16, entries: 1024, unpack: unpackIQ2S, broadcasts: true},
		&blockFormat{name: "iq3_xxs", weights: 256, bytes: 98, group: 32, entries: 256, unpack: unpackIQ3XXS, broadcasts: true},
		&blockFormat{name: "iq3_s", weights: 256, bytes: 110, group: 32, entries: 512, unpack: unpackIQ3S, broadcasts: true},
	)
}

// evenSigns gives bytes of seven bits the eighth that makes their count even.
func (s *step) evenSigns(seven vec.V) vec.V {
	parity := s.Load(s.EveryPart(func(j int) int { return 0x6996 >> j & 1 << 7 }))
	return s.Or(seven, s.Shuffle(parity, s.moved(s.Xor(seven, s.ShiftWords(seven, -4)), 4, 0, 0)))
}

// oddMultiples gives scales of factor*(2*field + 1), for fields of n bits.
func (s *step) oddMultiples(factor, v vec.V, n int, bit func(group int) int) {
	var words []vec.V
	for first := 0; first < s.groups(); first += 8 {
		fields := s.raisedFields(v, n, func(j int) int { return bit(first + j) })
		words = append(words, s.Or(s.ShiftWords(fields, -7), s.Bits(0x00010001)))
	}
	s.multiples(wordScales(factor, words...), nil)
}

// signsUnderScales reads a 32-bit lane for each group, with four fields of 7 sign bits and a scale on top.
func (s *step) signsUnderScales(factor float32, lanes ...vec.V) (signs []vec.V) {
	tops := func(v vec.V) vec.V { return s.Rearrange(v, func(j int) int { return j%4*4 + 3 }) }
	both, _ := s.Zip(8, tops(lanes[0]), tops(lanes[1]))
	s.oddMultiples(s.Mul(s.half(0), s.Const(factor)), both, 4, func(g int) int { return 8*(g%4) + 64*(g/4) + 4 })
	for _, v := range lanes {
		v = s.And(v, s.Bits(1<<28-1))
		// Adding all that is above a field to itself opens a gap of one bit.
		for _, above := range []uint32{7, 15, 23} {
			v = s.AddInt(v, s.And(v, s.Bits(^uint32(0)<<above)))
		}
		signs = append(signs, s.evenSigns(v))
	}
	return signs
}

func unpackIQ2XXS(s *step) {
	s.largest = 43
	oddLanes := func(offset int) vec.V {
		_, odd := s.Unzip(s.load(offset), s.load(offset+16))
		return odd
	}
	signs := s.signsUnderScales(1.0/8, oddLanes(2), oddLanes(34))
	s.byteIndices(8, func(point int) int { return 2 + point/4*8 + point%4 }).signedPoints(signs)
}

func unpackIQ3XXS(s *step) {
	s.largest = 62
	signs := s.signsUnderScales(1.0/4, s.load(66), s.load(82))
	s.byteIndices(4, func(point int) int { return 2 + point }).signedPoints(signs)
}

func unpackIQ2XS(s *step) {
	s.largest = 43
	var sevens, signs []vec.V
	index := s.wordIndices(8, func(l *lookup, first int) vec.V {
		words := s.load(2 + 2*first)
		sevens = append(sevens, s.ShiftWords(words, -9))
		return s.Rearrange(s.And(words, s.everyWord(511)), func(j int) int { return l.point(j/2)*2 + j%2 })
	})
	for i := 0; i < 4; i += 2 {
		signs = append(signs, s.evenSigns(s.Binary(vec.Op{AVX2: "VPACKUSWB", NEON: "uzp1.16b", Opcode: 0x4e001800}, sevens[i], sevens[i+1])))
	}
	s.pause()
	s.oddMultiples(s.Mul(s.half(0), s.Const(1.0/8)), s.load(58), 4, func(g int) int { return 64 + 4*g })
	index.signedPoints(signs)
}

func unpackIQ2S(s *step) {
	s.largest = 43
	tail := s.load(66)
	index := s.splitIndices(8, 2, tail, 2, func(point int) int { return 2 * point })
	s.pause()
	s.oddMultiples(s.Mul(s.half(0), s.Const(1.0/8)), tail, 4, func(g int) int { return 64 + 4*g })
	index.signedPoints([]vec.V{s.load(34), s.load(50)})
}

func unpackIQ3S(s *step) {
	s.largest = 15
	index := s.splitIndices(4, 2, s.load(66), 1, func(point int) int { return point })
	s.pause()
	s.oddMultiples(s.half(0), s.load(94), 4, func(g int) int { return 96 + 4*g })
	index.signedPoints([]vec.V{s.load(74), s.load(90)})
}

// The table of the one-bit types holds 8*point + 10, so a code is 8*(point + 1/8) + 9, or 2 less for the other shift.
func (s *step) startOneBit() { s.zero, s.largest = 9, 18 }

func unpackIQ1S(s *step) {
	s.startOneBit()
	h := s.load(34)
	index := s.splitIndices(8, 2, h, 3, func(point int) int { return point/4*16 + point%4*3 })
	s.pause()
	factor := s.Mul(s.half(0), s.Const(1.0/8))
	scales := wordScales(factor, s.Or(s.And(s.ShiftWords(h, -11), s.Bits(0x000e000e)), s.Bits(0x00010001)))
	if !s.anyOrder {
		s.multiples(scales, nil)
		index.shiftedPoints(h, func(point int) int { return point/4*16 + 15 })
		return
	}
	// A group's zero and shift come off its sum together, as a minimum of 9 or 11 scales.
	s.zero = 0
	zeros := s.Or(s.And(s.ShiftWords(h, -14), s.Bits(0x00020002)), s.Bits(0x00090009))
	s.multiples(scales, new(wordScales(factor, s.MulWords(scales.words[0], zeros))))
	for i := range 16 {
		s.give(index.points(i))
	}
}

func unpackIQ1M(s *step) {
	s.startOneBit()
	h := s.load(32)
	index := s.splitIndices(8, 0, h, 3, func(point int) int { return 4 * point })
	s.pause()
	tail := s.load(40)
	// The top nibbles of the four words make up the f16 scale.
	tops := func(first int) vec.V { return s.Rearrange(tail, func(j int) int { return first + j%2*4 }) }
	d := s.FirstHalves(s.Or(s.moved(tops(9), 4, 4, 0), s.moved(tops(11), 4, 4, 4)))
	s.oddMultiples(s.Mul(d, s.Const(1.0/8)), tail, 3, func(g int) int { return 64 + g/4*16 + g%4*3 })
	index.shiftedPoints(h, func(point int) int { return 4*point + 3 })
}
