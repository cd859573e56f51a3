package ggml

import (
	"encoding/binary"

	"qeval/kernels/search"
)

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

// A plane is some bits of every code, laid out as runs does.
type plane struct{ first, width, bits int }

// planes stores codes in planes, the lowest bits first.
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
	blocks := search.Blocks{Count: len(dst) / blockBytes, Bytes: blockBytes, Weights: s.count()}
	from := 0
	for _, p := range s.planes {
		blocks.Pack(dst[p.first:], codes, from, p.bits, p.width)
		from += p.bits
	}
}

// trits is tq1_0's layout: five digits a byte, as a base-3 fraction, in runs of 32, 16 and 4 bytes.
type trits struct{}

// fractions stores each number below 243 so that multiplying by 3 brings out its digits.
var fractions = func() (all [256]byte) {
	for number := range 243 {
		all[number] = byte((number*256 + 242) / 243)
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
