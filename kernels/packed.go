package kernels

import "qeval/kernels/internal/asm"

// Packed is a run of unsigned codes of 1 to 8 bits with no gaps, the first in the lowest bits.
type Packed struct {
	Bytes []byte
	Bits  int
}

// At returns one code.
func (p Packed) At(index int) int {
	bit := index * p.Bits
	word := uint16(p.Bytes[bit/8])
	if bit%8+p.Bits > 8 {
		word = le.Uint16(p.Bytes[bit/8:])
	}
	return field(word, bit%8, p.Bits)
}

// Affine fills dst with scale * (code - zero), for the codes from first on.
// Each group of values, counted from the start of dst, has its own scale and zero.
func (p Packed) Affine(dst []float32, first, group int, scales, zeros []float32) {
	zeros = zeros[:(len(dst)+group-1)/max(group, 1)]
	for i := p.decode(affineCodes, dst, first, group, scales, zeros); i < len(dst); i++ {
		dst[i] = scales[i/group] * (float32(p.At(first+i)) - zeros[i/group])
	}
}

// Lookup fills dst with scale * table[code], for the codes from first on. The table has
// 1<<Bits entries. Each group of values, counted from the start of dst, has its own scale.
func (p Packed) Lookup(dst []float32, first, group int, scales, table []float32) {
	for i := p.decode(tabledCodes, dst, first, group, scales, table[:1<<p.Bits]); i < len(dst); i++ {
		dst[i] = scales[i/group] * table[p.At(first+i)]
	}
}

// codeMeaning says whether a decoder's extra values are zero points or a table.
type codeMeaning bool

const affineCodes, tabledCodes codeMeaning = true, false

// codePicks tells the assembly, for each size of code, where eight codes are: their two bytes, then their shifts.
var codePicks = func() (picks [9][16]uint32) {
	for bits := range picks {
		for i := range 8 {
			at := uint32(i * bits)
			picks[bits][i], picks[bits][8+i] = 0x80800100+at/8*0x101, 8-at%8
		}
	}
	return picks
}()

// decode gives the assembly what it can take, and returns how many values that was.
func (p Packed) decode(meaning codeMeaning, dst []float32, first, group int, scales, extra []float32) int {
	if !simd || len(dst) < 8 || first*p.Bits%8 != 0 || group%8 != 0 && group < len(dst) {
		return 0
	}
	src := p.Bytes[first*p.Bits/8:]
	// The assembly reads 8 bytes for every 8 codes, within the capacity, so the last codes of all may be left to Go.
	n := min(len(dst)/8, max(0, min(len(src), cap(src)-8+p.Bits))/p.Bits) * 8
	var small [16]float32
	if meaning == tabledCodes && p.Bits < 4 {
		copy(small[:], extra)
		extra = small[:]
	}
	run := func(from, groups, size int) {
		if groups*size == 0 {
			return
		}
		out, codes, factors, picks := dst[from:], src[from/8*p.Bits:], scales[from/group:][:groups], &codePicks[p.Bits]
		switch {
		case meaning == affineCodes:
			asm.DecodeAffine(out, codes, p.Bits, groups, size, picks, factors, extra[from/group:])
		case p.Bits <= 4:
			asm.DecodeSixteen(out, codes, p.Bits, groups, size, picks, factors, extra)
		default:
			asm.DecodeGathered(out, codes, p.Bits, groups, size, picks, factors, extra)
		}
	}
	run(0, n/group, group)
	run(n-n%group, 1, n%group)
	return n
}
