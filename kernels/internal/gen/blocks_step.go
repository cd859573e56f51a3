package main

import (
	"bytes"

	"qeval/kernels/internal/vec"
)

// A step is what a fragment works with. It states the codes' range, then gives the scales, then the codes.
type step struct {
	*vec.Kernel
	*blockFormat
	rows          []vec.R
	record, table vec.R
	held          map[string]vec.V
	sink          interface {
		take(codes)
		takeScales(scales, offsets []vec.V)
	}
	// anyOrder says that the sink takes codes in any order, not only sixteen neighbours at a time.
	anyOrder, hasOffsets bool

	// A weight is scale*(code - zero) + offset. Codes reach from 0, or if signed from -largest, to largest.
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
	// shift is how far left the codes still are, and signs negates some of them.
	shift int
	signs *vec.V
}

func (s *step) emit(v vec.V, at places) { s.sink.take(codes{v: v, at: at}) }

// constant returns the address of 16 bytes, repeated in every part.
func (s *step) constant(byteAt func(j int) int) vec.Mem {
	return s.Table(bytes.Repeat(sixteenBytes(byteAt), s.Parts()))
}

func sixteenBytes(byteAt func(j int) int) (data []byte) {
	for j := range 16 {
		data = append(data, byte(byteAt(j)))
	}
	return data
}

// hold is constant, loaded once a step.
func (s *step) hold(byteAt func(j int) int) vec.V {
	key := string(sixteenBytes(byteAt))
	if _, ok := s.held[key]; !ok {
		s.held[key] = s.Load(s.constant(byteAt))
	}
	return s.held[key]
}

func (s *step) everyByte(x int) vec.V { return s.hold(func(int) int { return x }) }

func (s *step) everyWord(x int) vec.V { return s.hold(inWords(func(int) int { return x })) }

func inWords(wordAt func(j int) int) func(int) int {
	return func(j int) int { return wordAt(j/2) >> (8 * (j % 2)) }
}

// none is the index that picks a zero.
const none = 0x80

func (s *step) pick(v vec.V, index func(j int) int) vec.V {
	if bytes.Equal(sixteenBytes(index), sixteenBytes(func(j int) int { return j })) {
		return v
	}
	return s.Shuffle(v, s.constant(index))
}

// widen returns eight bytes as words, or four as 32-bit lanes.
func (s *step) widen(v vec.V, first, size int) vec.V {
	return s.pick(v, func(j int) int {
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
	return s.LoadParts(func(part int) vec.Mem { return s.rows[part].At(offset) })
}

// run loads bytes whose lowest fields are sixteen weights from first on.
func (s *step) run(offset, first int) codes {
	return codes{v: s.load(offset), at: placesFrom(first, 1)}
}

// pair mixes two vectors where order is free, so that both have the same groups in the same lanes.
func (s *step) pair(a, b codes) []codes {
	if !s.anyOrder {
		return []codes{a, b}
	}
	var first, second codes
	first.v, second.v = s.ZipHalves(a.v, b.v)
	for j := range 8 {
		first.at[j], first.at[8+j], second.at[j], second.at[8+j] = a.at[j], b.at[j], a.at[8+j], b.at[8+j]
	}
	return []codes{first, second}
}

// moved returns n bits of each byte, taken from one position to another.
func (s *step) moved(v vec.V, n, from, to int) vec.V {
	if s.NEON && to == 0 && from+n == 8 {
		return s.Shift(vec.Op{NEON: "ushr.16b", Opcode: 0x6f000400 | uint32(16-from)<<16}, v, from)
	}
	return s.And(s.ShiftWords(v, to-from), s.everyByte((1<<n-1)<<to))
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
				c := codes{at: r.at.plus(place(field + odd))}
				if s.anyOrder && !s.NEON {
					c.shift = bits * odd
				}
				c.v = s.moved(shifted[i], bits, bits*odd, c.shift)
				s.sink.take(c)
			}
		}
	}
}

// ifBit returns value in byte j if bit(j) of v is set, and otherwise 0.
func (s *step) ifBit(v vec.V, value int, bit func(j int) int) vec.V {
	spread, bits := s.pick(v, func(j int) int { return bit(j) / 8 }), s.hold(func(j int) int { return 1 << (bit(j) % 8) })
	if s.NEON {
		return s.And(s.Binary(vec.Op{NEON: "cmtst.16b", Opcode: 0x4e208c00}, spread, bits), s.everyByte(value))
	}
	// A byte's top bit is a negative number, so the value there is negated twice.
	return s.SignBytes(s.hold(func(j int) int { return value * (1 - bit(j)%8/7*2) }), s.And(spread, bits))
}

// raisedFields returns eight words, of which word j holds, from bit 8 up, the n bits of v at bit(j).
func (s *step) raisedFields(v vec.V, n int, bit func(j int) int) vec.V {
	words := s.pick(v, func(j int) int { return min(15, bit(j/2)/8+j%2) })
	raised := s.MulWords(words, s.constant(inWords(func(j int) int { return 256 >> (bit(j) % 8) })))
	return s.And(raised, s.constant(inWords(func(int) int { return (1<<n - 1) << 8 })))
}

// halves returns count f16 values of each row, stride bytes apart.
func (s *step) halves(offset, stride, count int) vec.V {
	return s.LoadHalfItems(count, func(part, item int) vec.Mem { return s.rows[part].At(offset + item*stride) })
}

// spread fills each part with one of its lanes.
func (s *step) spread(v vec.V, lane int) vec.V {
	return s.pick(v, func(j int) int { return 4*lane + j%4 })
}

func (s *step) half(offset int) vec.V {
	return s.SpreadHalves(func(part int) vec.Mem { return s.rows[part].At(offset) })
}

// dwords returns 32 bits from each of four blocks.
func (s *step) dwords(offset, stride int) vec.V {
	return s.LoadItems(4, func(part, item int) vec.Mem { return s.rows[part].At(offset + item*stride) })
}

// scales gives the groups' scales, four to a vector.
func (s *step) scales(vectors ...vec.V) { s.sink.takeScales(vectors, nil) }

// wholeScales are one float, in every lane, times a signed word for each group.
type wholeScales struct {
	factor vec.V
	words  []vec.V
}

// multiples gives the groups' scales, and perhaps minimums to subtract.
func (s *step) multiples(scales wholeScales, minimums *wholeScales) {
	if d, ok := s.sink.(*dot); ok && !s.NEON {
		d.takeMultiples(scales, minimums)
		return
	}
	floats := func(w wholeScales) (out []vec.V) {
		for i := range s.groups() / 4 {
			doubled := s.pick(w.words[i/2], func(j int) int { return 8*(i%2) + j/4*2 + j%2 })
			out = append(out, s.Mul(s.ToFloat(s.ShiftRightSigned(doubled, 16)), w.factor))
		}
		return out
	}
	var offsets []vec.V
	if minimums != nil {
		offsets = floats(wholeScales{s.Xor(minimums.factor, s.Bits(1<<31)), minimums.words})
	}
	s.sink.takeScales(floats(scales), offsets)
}
