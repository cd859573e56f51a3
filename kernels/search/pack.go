package search

import (
	"encoding/binary"

	"qeval/kernels/internal/asm"
)

// Blocks is a count of blocks, each of so many bytes for so many weights.
type Blocks struct{ Count, Bytes, Weights int }

// Pack stores, at the start of each block, 1, 2, 4 or 8 bits of each code, from a bit on.
// They go in runs of width bytes, whose lowest bits are filled first. Width is a multiple of 8, or else 1.
func (b Blocks) Pack(dst, codes []byte, from, bits, width int) {
	size := b.Weights * bits / 8
	dst, codes = dst[:(b.Count-1)*b.Bytes+size], codes[:b.Count*b.Weights]
	if width == 1 {
		for at := 0; at < b.Weights; at += 32 {
			b.gather(dst[at*bits/8:], codes[at:], from, bits)
		}
		return
	}
	for run := 0; run < size; run += width {
		if simd() && width%16 == 0 {
			for at := 0; at < width; at += 16 {
				stackKernels[bits](&dst[run+at], &codes[run*8/bits+at], b.Count, b.Bytes, b.Weights, width, from)
			}
			continue
		}
		for at := 0; at < width; at += 8 {
			b.stack(dst[run+at:], codes[run*8/bits+at:], from, bits, width)
		}
	}
}

var stackKernels = [...]func(dst, codes *byte, count, bytes, weights, width, from int){
	1: asm.SearchStack1, 2: asm.SearchStack2, 4: asm.SearchStack4, 8: asm.SearchStack8,
}

const eachByte = 0x0101010101010101

var le = binary.LittleEndian

// stack makes eight bytes of each block from words of codes that are width apart.
func (b Blocks) stack(dst, codes []byte, from, bits, width int) {
	mask := uint64(1<<bits-1) * eachByte
	for to, first := 0, 0; to < len(dst); to, first = to+b.Bytes, first+b.Weights {
		var word uint64
		for shift, at := 0, first; shift < 8; shift, at = shift+bits, at+width {
			word |= le.Uint64(codes[at:at+8]) >> (from & 7) & mask << (shift & 7)
		}
		le.PutUint64(dst[to:to+8], word)
	}
}

// gather packs one or two bits of 32 neighbouring codes of each block. A product moves all of a word's at once.
func (b Blocks) gather(dst, codes []byte, from, bits int) {
	shift := uint(from) & 7
	ones := func(src []byte) byte { return byte(le.Uint64(src) >> shift & eachByte * 0x0102040810204080 >> 56) }
	twos := func(src []byte) uint64 {
		pairs := le.Uint64(src) >> shift & (3 * eachByte) * 0x01041040
		return pairs>>24&0x00ff | pairs>>48&0xff00
	}
	for to, at := 0, 0; to < len(dst); to, at = to+b.Bytes, at+b.Weights {
		src := (*[32]byte)(codes[at : at+32])
		if bits == 1 {
			out := (*[4]byte)(dst[to : to+4])
			out[0], out[1], out[2], out[3] = ones(src[:]), ones(src[8:]), ones(src[16:]), ones(src[24:])
		} else {
			le.PutUint64(dst[to:to+8], twos(src[:])|twos(src[8:])<<16|twos(src[16:])<<32|twos(src[24:])<<48)
		}
	}
}
