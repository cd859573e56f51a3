package ggml

import "encoding/binary"

var le = binary.LittleEndian

// A field says where a block keeps some numbers of one kind, such as its groups' scales.
type field struct {
	// pieces[starts[i]:starts[i+1]] make up number i.
	pieces []piece
	starts []uint16
}

// A piece is the bits of a number, from one on, that lie together in a byte.
type piece struct {
	number, at        uint16
	from, shift, mask uint8
}

// A part is some bits of each number, and the bit of the block where number i has them.
type part struct {
	bits int
	at   func(i int) int
}

// newField describes count numbers by their parts, the lowest bits first.
func newField(count int, parts ...part) *field {
	f := &field{starts: []uint16{0}}
	for i := range count {
		from := 0
		for _, p := range parts {
			for at, left := p.at(i), p.bits; left > 0; {
				bits := min(left, 8-at%8)
				f.pieces = append(f.pieces, piece{uint16(i), uint16(at / 8), uint8(from), uint8(at % 8), uint8(1<<bits - 1)})
				at, left, from = at+bits, left-bits, from+bits
			}
		}
		f.starts = append(f.starts, uint16(len(f.pieces)))
	}
	return f
}

// packed is a part whose numbers follow one another from a byte on.
func packed(first, bits int) part { return runs(first, 1, bits) }

// runs is a part laid out in runs of width bytes. Numbers fill the lowest bits of a whole run first.
func runs(first, width, bits int) part {
	perRun := width * 8 / bits
	return part{bits, func(i int) int { return 8*(first+i/perRun*width+i%width) + i%perRun/width*bits }}
}

// records is a part with count neighbouring numbers at a bit of each record of size bytes.
func records(first, size, bit, count, bits int) part {
	return part{bits, func(i int) int { return 8*(first+i/count*size) + bit + i%count*bits }}
}

func (f *field) count() int { return len(f.starts) - 1 }

func (f *field) get(block []byte, i int) (number int) {
	for _, p := range f.pieces[f.starts[i]:f.starts[i+1]] {
		number |= int(block[p.at]>>(p.shift&7)&p.mask) << (p.from & 15)
	}
	return number
}

func (f *field) set(block []byte, i, number int) {
	for _, p := range f.pieces[f.starts[i]:f.starts[i+1]] {
		block[p.at] = block[p.at]&^(p.mask<<(p.shift&7)) | byte(number>>(p.from&15))&p.mask<<(p.shift&7)
	}
}

// fill stores the numbers of several blocks, whose bits for this field are still zero.
func (f *field) fill(dst []byte, blockBytes int, numbers []uint16) {
	for ; len(dst) > 0; dst, numbers = dst[blockBytes:], numbers[f.count():] {
		for _, p := range f.pieces {
			dst[p.at] |= byte(numbers[p.number]>>(p.from&15)) & p.mask << (p.shift & 7)
		}
	}
}

// A codeStore lays out one code for each weight.
type codeStore interface {
	// pack stores the codes of all the blocks of dst.
	pack(dst []byte, blockBytes int, codes []byte)
	set(block []byte, i, code int)
}

// A plane is some bits of every code, laid out as runs does. Its width is 1 or a multiple of 8.
type plane struct{ first, width, bits int }

// planes stores codes in planes, the lowest bits first, and packs them eight at a time.
type planes struct {
	*field
	planes []plane
}

func newPlanes(weights int, list ...plane) planes {
	var parts []part
	for _, p := range list {
		parts = append(parts, runs(p.first, p.width, p.bits))
	}
	return planes{newField(weights, parts...), list}
}

func (s planes) pack(dst []byte, blockBytes int, codes []byte) {
	weights, from := s.count(), 0
	for _, p := range s.planes {
		step := stride{blockBytes, weights, uint(from)}
		if p.width == 1 {
			for at := 0; at < weights; at += 32 {
				step.gather(dst[p.first+at*p.bits/8:], codes[at:], p.bits)
			}
		} else {
			for at := 0; at < weights*p.bits/8; at += 8 {
				step.stack(dst[p.first+at:], codes[at/p.width*p.width*8/p.bits+at%p.width:], p.width, p.bits)
			}
		}
		from += p.bits
	}
}

// A stride writes the same word of each block, from the codes' bits that start at from.
type stride struct {
	bytes, weights int
	from           uint
}

const eachByte = 0x0101010101010101

// stack makes eight bytes from words of codes that are width apart.
func (s stride) stack(dst, codes []byte, width, bits int) {
	from, mask := s.from&7, uint64(1<<bits-1)*eachByte
	word := func(at int) uint64 { return le.Uint64(codes[at:at+8]) >> from & mask }
	switch bits {
	case 8:
		for to, at := 0, 0; to < len(dst); to, at = to+s.bytes, at+s.weights {
			le.PutUint64(dst[to:to+8], word(at))
		}
	case 4:
		for to, at := 0, 0; to < len(dst); to, at = to+s.bytes, at+s.weights {
			le.PutUint64(dst[to:to+8], word(at)|word(at+width)<<4)
		}
	case 2:
		for to, at := 0, 0; to < len(dst); to, at = to+s.bytes, at+s.weights {
			le.PutUint64(dst[to:to+8], word(at)|word(at+width)<<2|word(at+2*width)<<4|word(at+3*width)<<6)
		}
	default:
		for to, at := 0, 0; to < len(dst); to, at = to+s.bytes, at+s.weights {
			var all uint64
			for n := 7; n >= 0; n-- {
				all = all<<1 | word(at+n*width)
			}
			le.PutUint64(dst[to:to+8], all)
		}
	}
}

// gather packs one or two bits of 32 neighbouring codes.
func (s stride) gather(dst, codes []byte, bits int) {
	from := s.from & 7
	ones := func(src []byte) byte { return byte(le.Uint64(src) >> from & eachByte * 0x0102040810204080 >> 56) }
	twos := func(src []byte) uint16 {
		pairs := le.Uint64(src) >> from & (3 * eachByte) * 0x01041040
		return uint16(pairs>>24&0x00ff | pairs>>48&0xff00)
	}
	for to, at := 0, 0; to < len(dst); to, at = to+s.bytes, at+s.weights {
		src := (*[32]byte)(codes[at:])
		if bits == 1 {
			out := (*[4]byte)(dst[to:])
			out[0], out[1], out[2], out[3] = ones(src[:]), ones(src[8:]), ones(src[16:]), ones(src[24:])
		} else {
			le.PutUint64(dst[to:], uint64(twos(src[:]))|uint64(twos(src[8:]))<<16|uint64(twos(src[16:]))<<32|uint64(twos(src[24:]))<<48)
		}
	}
}

// trits is tq1_0's layout: five digits a byte, as a base-3 fraction, in runs of 32, 16 and 4 bytes.
type trits struct{}

// fraction stores a number below 243 so that multiplying by 3 brings out its digits.
func fraction(number int) byte { return byte((number*256 + 242) / 243) }

var fractions = func() (all [256]byte) {
	for number := range 243 {
		all[number] = fraction(number)
	}
	return all
}()

func (trits) pack(dst []byte, blockBytes int, codes []byte) {
	for ; len(dst) > 0; dst, codes = dst[blockBytes:], codes[256:] {
		src, out := (*[256]byte)(codes), (*[52]byte)(dst)
		var numbers [52]byte
		five := func(src []byte, width int) uint64 {
			return 81*le.Uint64(src) + 27*le.Uint64(src[width:]) + 9*le.Uint64(src[2*width:]) + 3*le.Uint64(src[3*width:]) + le.Uint64(src[4*width:])
		}
		for at := 0; at < 32; at += 8 {
			le.PutUint64(numbers[at:], five(src[at:], 32))
		}
		le.PutUint64(numbers[32:], five(src[160:], 16))
		le.PutUint64(numbers[40:], five(src[168:], 16))
		le.PutUint32(numbers[48:], 81*le.Uint32(src[240:])+27*le.Uint32(src[244:])+9*le.Uint32(src[248:])+3*le.Uint32(src[252:]))
		for i, number := range &numbers {
			out[i] = fractions[number]
		}
	}
}

func (trits) set(block []byte, i, code int) {
	at, digit := i%32, i/32
	if i >= 240 {
		at, digit = 48+i%4, (i-240)/4
	} else if i >= 160 {
		at, digit = 32+i%16, (i-160)/16
	}
	number, worth := int(block[at])*243>>8, [5]int{81, 27, 9, 3, 1}[digit]
	block[at] = fractions[number+(code-number/worth%3)*worth]
}
