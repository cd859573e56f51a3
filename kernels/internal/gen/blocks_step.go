package main

import "qeval/kernels/internal/vec"

// A step is what a fragment works with. It states the codes' range, then gives the scales, then the codes.
type step struct {
	*vec.Kernel
	*blockFormat
	// rows has a pointer for each part, from the pass's firstRow on.
	rows          []vec.R
	firstRow      int
	record, table vec.R
	// held and computed are what this step has loaded and made, and pause gives other rows their turn.
	held     map[vec.Mem]vec.V
	computed map[any]vec.V
	pause    func()
	sink     interface {
		take(codes)
		finish()
		takeScales(scales, offsets []vec.V)
	}
	// anyOrder says that the sink takes codes in any order, not only sixteen neighbours at a time.
	anyOrder bool

	// A weight is scale*(code - zero) + offset. Codes reach from 0 to largest, or are any signed bytes.
	zero, largest int
	signed        bool
}

// places says which weight of the step each byte of a part belongs to.
type places [16]int

func placesFrom(first, stride int) (at places) {
	for j := range at {
		at[j] = first + j*stride
	}
	return at
}

func (p places) plus(n int) places {
	for j := range p {
		p[j] += n
	}
	return p
}

func (p places) consecutive() bool { return p == placesFrom(p[0], 1) }

// codes are sixteen codes of each row, or the packed bytes that hold them.
type codes struct {
	v  vec.V
	at places
	// shift is how far left the codes still are, and negate changes the signs of some.
	shift  int
	negate func(vec.V) vec.V
}

// inLockstep says that two steps take turns at every vector of codes, and share what they load.
func (s *step) inLockstep() bool { return s.NEON || s.lockstep }

func (s *step) give(c codes) {
	if s.sink.take(c); s.inLockstep() {
		s.pause()
	}
}

func (s *step) emit(v vec.V, at places) { s.give(codes{v: v, at: at}) }

// loadOnce loads 16 bytes into every part, once a step.
func (s *step) loadOnce(m vec.Mem) vec.V {
	if s.Wide {
		return s.Constant(m)
	}
	if _, ok := s.held[m]; !ok {
		s.held[m] = s.LoadEveryPart(m)
	}
	return s.held[m]
}

// shared is an operand that all rows read.
func (s *step) shared(m vec.Mem) vec.Src {
	if s.NEON {
		return s.loadOnce(m)
	}
	return m
}

// hold keeps constant bytes in a register.
func (s *step) hold(byteAt func(j int) int) vec.V { return s.loadOnce(s.EveryPart(byteAt)) }

func (s *step) everyByte(x int) vec.V { return s.hold(func(int) int { return x }) }

// mask is everyByte for a last operand, which takes no register unless the format keeps one for it.
func (s *step) mask(x int) vec.Src {
	m := s.EveryPart(func(int) int { return x })
	if v, ok := s.held[m]; ok {
		return v
	}
	return s.shared(m)
}

func (s *step) everyWord(x int) vec.V { return s.hold(inWords(func(int) int { return x })) }

func inWords(wordAt func(j int) int) func(int) int {
	return func(j int) int { return wordAt(j/2) >> (8 * (j % 2)) }
}

// none is the index that picks a zero.
const none = 0x80

// widen returns eight bytes as words, or four as 32-bit lanes.
func (s *step) widen(v vec.V, first, size int) vec.V {
	return s.Rearrange(v, func(j int) int {
		if j%size > 0 {
			return none
		}
		return first + j/size
	})
}

func (s *step) load(offset int) vec.V {
	if offset+16 > s.bytes {
		panic("a load passes the end of the step")
	}
	return s.once(offset, func() vec.V { return s.LoadParts(func(part int) vec.Mem { return s.rows[part].At(offset) }) })
}

// once reuses an earlier result in AVX-512, which has the registers to keep it.
func (s *step) once(key any, compute func() vec.V) vec.V {
	if _, ok := s.computed[key]; !ok || !s.Wide {
		s.computed[key] = compute()
	}
	return s.computed[key]
}

func (s *step) rearrangeOnce(v vec.V, index func(j int) int) vec.V {
	var from places
	for j := range from {
		from[j] = index(j)
	}
	return s.once([2]any{v, from}, func() vec.V { return s.Rearrange(v, index) })
}

// run loads bytes whose lowest fields are sixteen weights from first on.
func (s *step) run(offset, first int) codes {
	return codes{v: s.load(offset), at: placesFrom(first, 1)}
}

// zip is Zip for codes.
func (s *step) zip(size int, a, b codes) (first, second codes) {
	first.v, second.v = s.Zip(size, a.v, b.v)
	for j := range 16 {
		from, item := []places{a.at, b.at}[j/size%2], j/(2*size)*size+j%size
		first.at[j], second.at[j] = from[item], from[8+item]
	}
	return first, second
}

// mix transposes two or four vectors where order is free, so that all have the same groups in the same lanes.
func (s *step) mix(runs ...codes) []codes {
	if !s.anyOrder || len(runs) == 1 {
		return runs
	}
	mixed := make([]codes, len(runs))
	if len(runs) == 2 {
		mixed[0], mixed[1] = s.zip(8, runs[0], runs[1])
		return mixed
	}
	a, b := s.zip(4, runs[0], runs[1])
	c, d := s.zip(4, runs[2], runs[3])
	mixed[0], mixed[1] = s.zip(8, a, c)
	mixed[2], mixed[3] = s.zip(8, b, d)
	return mixed
}

// moved returns n bits of each byte, taken from one position to another.
func (s *step) moved(v vec.V, n, from, to int) vec.V {
	if s.NEON && to == 0 && from+n == 8 {
		return s.Shift(vec.Op{NEON: "ushr.16b", Opcode: 0x6f000400 | uint32(16-from)<<16}, v, from)
	}
	return s.And(s.ShiftWords(v, to-from), s.mask((1<<n-1)<<to))
}

// mayStayShifted returns bits if the sink takes codes that are so far left, and otherwise 0.
func (s *step) mayStayShifted(bits int) int {
	if s.anyOrder && !s.NEON {
		return bits
	}
	return 0
}

// smallFields emits the fields of 1 or 2 bits in each byte of some runs, where place(field) is each one's
// distance from the run's places. Where it can, it leaves every other field shifted, which halves the shifts.
func (s *step) smallFields(runs []codes, bits int, place func(field int) int) {
	for field := 0; field < 8/bits; field += 2 {
		shifted := make([]vec.V, len(runs))
		for i, r := range runs {
			shifted[i] = s.ShiftWords(r.v, -field*bits)
		}
		for odd := range 2 {
			for i, r := range runs {
				c := codes{at: r.at.plus(place(field + odd)), shift: s.mayStayShifted(bits * odd)}
				c.v = s.moved(shifted[i], bits, bits*odd, c.shift)
				s.give(c)
			}
		}
	}
}

// ifBit returns value in byte j if bit(j) of v is set, and otherwise 0.
func (s *step) ifBit(v vec.V, value int, bit func(j int) int) vec.V {
	spread, bits := s.Rearrange(v, func(j int) int { return bit(j) / 8 }), s.hold(func(j int) int { return 1 << (bit(j) % 8) })
	if s.NEON {
		return s.And(s.Binary(vec.Op{NEON: "cmtst.16b", Opcode: 0x4e208c00}, spread, bits), s.everyByte(value))
	}
	if s.Wide {
		v := s.Vector()
		s.Emit("VMOVDQU8.Z %v, %v, %v", s.everyByte(value), s.Compare("VPTESTMB", spread, bits), v)
		return v
	}
	// A byte's top bit is a negative number, so the value there is negated twice.
	return s.SignBytes(s.hold(func(j int) int { return value * (1 - bit(j)%8/7*2) }), s.And(spread, bits))
}

// raisedFields returns eight words, of which word j holds, from bit 8 up, the n bits of v at bit(j).
func (s *step) raisedFields(v vec.V, n int, bit func(j int) int) vec.V {
	words := s.Rearrange(v, func(j int) int { return min(15, bit(j/2)/8+j%2) })
	raised := s.MulWords(words, s.EveryPart(inWords(func(j int) int { return 256 >> (bit(j) % 8) })))
	return s.And(raised, s.EveryPart(inWords(func(int) int { return (1<<n - 1) << 8 })))
}

// halves returns count f16 values of each row, stride bytes apart.
func (s *step) halves(offset, stride, count int) vec.V {
	return s.LoadHalfItems(count, stride, s.bytes-offset, func(part int) vec.Mem { return s.rows[part].At(offset) })
}

// spread fills each part with one of its lanes.
func (s *step) spread(v vec.V, lane int) vec.V {
	return s.Rearrange(v, func(j int) int { return 4*lane + j%4 })
}

func (s *step) half(offset int) vec.V {
	return s.SpreadHalves(func(part int) vec.Mem { return s.rows[part].At(offset) })
}

// items returns 4 bytes from each of four blocks, or 8 from each of two.
func (s *step) items(size, offset, stride int) vec.V {
	return s.LoadItems(size, func(part, item int) vec.Mem { return s.rows[part].At(offset + item*stride) })
}

// scales gives the groups' scales, four to a vector.
func (s *step) scales(vectors ...vec.V) { s.sink.takeScales(vectors, nil) }

// wholeScales are one float, in every lane, times a signed word for each group.
type wholeScales struct {
	factor vec.V
	words  []vec.V
	// bytes, if set, has the same numbers in one vector.
	bytes *vec.V
}

// unsignedScales takes a byte for each group.
func (s *step) unsignedScales(factor, bytes vec.V) wholeScales {
	first, second := s.Zip(1, bytes, s.Zero())
	return wholeScales{factor, []vec.V{first, second}[:s.groups()/8], &bytes}
}

// wordScales takes a word for each group.
func wordScales(factor vec.V, words ...vec.V) wholeScales {
	return wholeScales{factor: factor, words: words}
}

// multiples gives the groups' scales, and perhaps minimums to subtract.
func (s *step) multiples(scales wholeScales, minimums *wholeScales) {
	if d, ok := s.sink.(*dot); ok && !s.NEON {
		d.takeMultiples(scales, minimums)
		return
	}
	floats := func(w wholeScales) (out []vec.V) {
		for i := range s.groups() / 4 {
			doubled := s.Rearrange(w.words[i/2], func(j int) int { return 8*(i%2) + j/4*2 + j%2 })
			out = append(out, s.Mul(s.ToFloat(s.ShiftRightSigned(doubled, 16)), w.factor))
		}
		return out
	}
	var offsets []vec.V
	if minimums != nil {
		offsets = floats(wordScales(s.Xor(minimums.factor, s.Bits(1<<31)), minimums.words...))
	}
	s.sink.takeScales(floats(scales), offsets)
}
