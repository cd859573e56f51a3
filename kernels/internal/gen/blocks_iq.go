package main

import "qeval/kernels/internal/vec"

func init() {
	addBlockFormats("blocks_iq",
		&blockFormat{name: "iq1_s", weights: 256, bytes: 50, group: 32, unpack: unpackIQ1S},
		&blockFormat{name: "iq1_m", weights: 256, bytes: 56, group: 16, unpack: unpackIQ1M},
		&blockFormat{name: "iq2_xxs", weights: 256, bytes: 66, group: 32, unpack: unpackIQ2XXS},
		&blockFormat{name: "iq2_xs", weights: 256, bytes: 74, group: 16, unpack: unpackIQ2XS},
		&blockFormat{name: "iq2_s", weights: 256, bytes: 82, group: 16, unpack: unpackIQ2S},
		&blockFormat{name: "iq3_xxs", weights: 256, bytes: 98, group: 32, unpack: unpackIQ3XXS},
		&blockFormat{name: "iq3_s", weights: 256, bytes: 110, group: 32, unpack: unpackIQ3S},
	)
}

// An indexer loads the codebook index of one of a row's points.
type indexer func(part, point int) vec.R

// inFours reads indices of 1 or 2 bytes, in order, with one load for four, as loads are what limits a lookup.
func (s *step) inFours(size int, at func(part, point int) vec.Mem) indexer {
	four := make([]vec.R, s.Parts())
	return func(part, point int) vec.R {
		if point%4 == 0 {
			four[part] = s.LoadUnsigned(at(part, point), 4*size)
		}
		return s.NextField(four[part], size, point%4, point%4 == 3)
	}
}

func (s *step) byteIndices(offset func(point int) int) indexer {
	return s.inFours(1, func(part, point int) vec.Mem { return s.rows[part].At(offset(point)) })
}

// wordIndices passes indices through the stack, eight to a vector.
func (s *step) wordIndices(vectors int, words func(i int) vec.V) indexer {
	stack := s.Stack(vectors * s.Bytes)
	for i := range vectors {
		s.Store(stack.At(i*s.Bytes), words(i))
	}
	return s.inFours(2, func(part, point int) vec.Mem { return stack.At(point/8*s.Bytes + 16*part + point%8*2) })
}

// splitIndices joins a byte for each point, from offset on, with n more bits of high.
func (s *step) splitIndices(points, offset int, high vec.V, n int, bit func(point int) int) indexer {
	var low []vec.V
	return s.wordIndices(points/8, func(i int) vec.V {
		if i%2 == 0 {
			low = s.unsignedWords(s.load(offset + 8*i))
		}
		return s.Or(low[i%2], s.raisedFields(high, n, func(j int) int { return bit(8*i + j) }))
	})
}

// points looks up the weights from 16*i on. Plain loads beat the gather instructions.
func (s *step) points(dim, i int, index indexer) vec.V {
	return s.LoadItems(dim, func(part, item int) vec.Mem { return s.Indexed(s.table, index(part, 16/dim*i+item), dim) })
}

// signedPoints emits the step's points. signs holds a bit for each weight, 128 to a vector.
func (s *step) signedPoints(dim int, index indexer, signs []vec.V) {
	for i := range 16 {
		var factors vec.V
		if s.NEON {
			factors = s.Or(s.ifBit(signs[i/8], -1, func(j int) int { return 16*(i%8) + j }), s.everyByte(1))
		} else {
			// The bit, if set, carries into the sign; no sum is zero.
			spread := s.pick(signs[i/8], func(j int) int { return 2*(i%8) + j/8 })
			factors = s.AddBytes(s.And(spread, s.hold(func(j int) int { return 1 << (j % 8) })), s.hold(func(j int) int { return max(1, 0x80-1<<(j%8)) }))
		}
		s.sink.take(codes{v: s.points(dim, i, index), at: placesFrom(16*i, 1), signs: &factors})
	}
}

// evenSigns gives bytes of seven bits the eighth that makes their count even.
func (s *step) evenSigns(seven vec.V) vec.V {
	parity := s.Load(s.constant(func(j int) int { return 0x6996 >> j & 1 << 7 }))
	return s.Or(seven, s.Shuffle(parity, s.moved(s.Xor(seven, s.ShiftWords(seven, -4)), 4, 0, 0)))
}

// oddMultiples gives scales of factor*(2*field + 1), for fields of n bits.
func (s *step) oddMultiples(factor, v vec.V, n int, bit func(group int) int) {
	var words []vec.V
	for first := 0; first < s.groups(); first += 8 {
		fields := s.raisedFields(v, n, func(j int) int { return bit(first + j) })
		words = append(words, s.Or(s.ShiftWords(fields, -7), s.Bits(0x00010001)))
	}
	s.multiples(wholeScales{factor, words}, nil)
}

// signsUnderScales reads a 32-bit lane for each group, with four fields of 7 sign bits and a scale on top.
func (s *step) signsUnderScales(factor float32, lanes ...vec.V) (signs []vec.V) {
	tops := func(v vec.V) vec.V { return s.pick(v, func(j int) int { return j%4*4 + 3 }) }
	both, _ := s.ZipHalves(tops(lanes[0]), tops(lanes[1]))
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
		return s.Binary(vec.Op{AVX2: "VSHUFPS $0xdd,", NEON: "uzp2.4s", Opcode: 0x4e805800}, s.load(offset), s.load(offset+16))
	}
	signs := s.signsUnderScales(1.0/8, oddLanes(2), oddLanes(34))
	s.signedPoints(8, s.byteIndices(func(point int) int { return 2 + point/4*8 + point%4 }), signs)
}

func unpackIQ3XXS(s *step) {
	s.largest = 62
	signs := s.signsUnderScales(1.0/4, s.load(66), s.load(82))
	s.signedPoints(4, s.byteIndices(func(point int) int { return 2 + point }), signs)
}

func unpackIQ2XS(s *step) {
	s.largest = 43
	var sevens, signs []vec.V
	index := s.wordIndices(4, func(i int) vec.V {
		words := s.load(2 + 16*i)
		sevens = append(sevens, s.ShiftWords(words, -9))
		return s.And(words, s.everyWord(511))
	})
	for i := 0; i < 4; i += 2 {
		signs = append(signs, s.evenSigns(s.Binary(vec.Op{AVX2: "VPACKUSWB", NEON: "uzp1.16b", Opcode: 0x4e001800}, sevens[i], sevens[i+1])))
	}
	s.oddMultiples(s.Mul(s.half(0), s.Const(1.0/8)), s.load(58), 4, func(g int) int { return 64 + 4*g })
	s.signedPoints(8, index, signs)
}

func unpackIQ2S(s *step) {
	s.largest = 43
	tail := s.load(66)
	index := s.splitIndices(32, 2, tail, 2, func(point int) int { return 2 * point })
	s.oddMultiples(s.Mul(s.half(0), s.Const(1.0/8)), tail, 4, func(g int) int { return 64 + 4*g })
	s.signedPoints(8, index, []vec.V{s.load(34), s.load(50)})
}

func unpackIQ3S(s *step) {
	s.largest = 15
	index := s.splitIndices(64, 2, s.load(66), 1, func(point int) int { return point })
	s.oddMultiples(s.half(0), s.load(94), 4, func(g int) int { return 96 + 4*g })
	s.signedPoints(4, index, []vec.V{s.load(74), s.load(90)})
}

// The table of the one-bit types holds 8*point + 10, so a code is 8*(point + 1/8) + 9, or 2 less for the other shift.
func (s *step) startOneBit() { s.zero, s.largest = 9, 18 }

func unpackIQ1S(s *step) {
	s.startOneBit()
	h := s.load(34)
	index := s.splitIndices(32, 2, h, 3, func(point int) int { return point/4*16 + point%4*3 })
	s.oddMultiples(s.Mul(s.half(0), s.Const(1.0/8)), h, 3, func(g int) int { return 16*g + 12 })
	lowered := s.ifBit(h, -2, func(j int) int { return j%8*16 + 15 })
	for g := range 8 {
		shift := s.pick(lowered, func(int) int { return g })
		for i := 2 * g; i < 2*g+2; i++ {
			s.emit(s.AddBytes(s.points(8, i, index), shift), placesFrom(16*i, 1))
		}
	}
}

func unpackIQ1M(s *step) {
	s.startOneBit()
	h, tail := s.load(32), s.load(40)
	index := s.splitIndices(32, 0, h, 3, func(point int) int { return 4 * point })
	// The top nibbles of the four words make up the f16 scale.
	tops := func(first int) vec.V { return s.pick(tail, func(j int) int { return first + j%2*4 }) }
	d := s.FirstHalves(s.Or(s.moved(tops(9), 4, 4, 0), s.moved(tops(11), 4, 4, 4)))
	s.oddMultiples(s.Mul(d, s.Const(1.0/8)), tail, 3, func(g int) int { return 64 + g/4*16 + g%4*3 })
	for half := range 2 {
		lowered := s.ifBit(h, -2, func(j int) int { return 64*half + 4*j + 3 })
		for g := range 8 {
			shift := s.pick(lowered, func(j int) int { return 2*g + j/8 })
			s.emit(s.AddBytes(s.points(8, 8*half+g, index), shift), placesFrom(128*half+16*g, 1))
		}
	}
}
