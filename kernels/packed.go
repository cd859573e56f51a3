package kernels

import (
	"math/bits"
	"unsafe"

	"github.com/x448/float16"

	"qeval/kernels/internal/asm"
)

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

// Affine fills dst with scale * (code - zero). Each group of values has its own scale and zero.
func (p Packed) Affine(dst []float32, group int, scales, zeros []float32) {
	zeros = zeros[:(len(dst)+group-1)/max(group, 1)]
	for i := p.decode(asm.DecodeAffine, &wholeCodes[p.Bits], dst, group, scales, zeros); i < len(dst); i++ {
		dst[i] = scales[i/group] * (float32(p.At(i)) - zeros[i/group])
	}
}

// A Table is what the codes of some size stand for.
type Table struct {
	// Values has an entry for each code. Do not change it.
	Values []float32
	kernel decoder
	plan   decoding
}

// NewTable takes any values for codes of 4 bits.
func NewTable(values *[16]float32) *Table {
	t := &Table{Values: values[:], kernel: asm.DecodeSixteen, plan: wholeCodes[4]}
	for i, b := range FloatBytes(t.Values) {
		t.plan.valueBytes[i%4][i/4] = b
	}
	return t
}

// Table returns the format's values. Its exponent has at most 5 bits, so the assembly takes it for a short f16.
func (f Minifloat) Table() *Table {
	t := &Table{Values: f.Values(), kernel: asm.DecodeMinifloats, plan: wholeCodes[f.Bits()]}
	t.plan.shift, t.plan.mask = uint32(5-f.ExponentBits), bothWords((1<<(f.Bits()-1)-1)<<(10-f.MantissaBits))
	t.plan.factor = powerOfTwo(14 + f.leastExponent())
	t.plan.largest = bothWords(float16.Fromfloat32(f.Largest / t.plan.factor).Bits())
	return t
}

// Decode fills dst with scale * Values[code], for codes stored as Packed. Each group of values has its own scale.
func (t *Table) Decode(dst []float32, src []byte, group int, scales []float32) {
	p := Packed{src, bits.Len(uint(len(t.Values) - 1))}
	for i := p.decode(t.kernel, &t.plan, dst, group, scales, scales); i < len(dst); i++ {
		dst[i] = scales[i/group] * t.Values[p.At(i)]
	}
}

type decoder func(dst []float32, src []byte, bits, groups, group int, plan *byte, scales, zeros []float32)

// A decoding tells the assembly how to read sixteen codes into words. It relies on the order of the fields.
type decoding struct {
	// picks moves each code's two bytes to its word, and raises multiplies it to the top.
	picks  [32]byte
	raises [16]uint16
	// shift and mask then take a field of the word.
	shift, mask uint32
	// A minifloat is factor times an f16, or NaN if that field is above largest.
	largest uint32
	factor  float32
	// valueBytes has the first bytes of sixteen floats, then their second bytes, and so on.
	valueBytes [4][16]byte
}

func bothWords(word uint16) uint32 { return uint32(word) * 0x00010001 }

// wholeCodes has, for each size of code, the decoding whose field is the code.
var wholeCodes = func() (all [9]decoding) {
	for bits := 1; bits < len(all); bits++ {
		d := &all[bits]
		d.shift, d.mask = uint32(16-bits), bothWords(1<<bits-1)
		for word := range d.raises {
			// Widening takes four words from each half, twice.
			at := (word%4 + word/8*4 + word/4%2*8) * bits
			d.picks[2*word], d.picks[2*word+1] = byte(at/8), byte(min(15, at/8+1))
			d.raises[word] = 1 << (16 - bits - at%8)
		}
	}
	return all
}()

// decode gives the assembly what it can take, and returns how many values that was.
func (p Packed) decode(kernel decoder, plan *decoding, dst []float32, group int, scales, zeros []float32) int {
	if !simd || len(dst) < 8 || group%8 != 0 && group < len(dst) {
		return 0
	}
	// The assembly reads 16 bytes for as few as 8 codes, within the capacity, so the last codes of all may be left to Go.
	n := min(len(dst)/8, max(0, min(len(p.Bytes), cap(p.Bytes)-16+p.Bits))/p.Bits) * 8
	run := func(from, groups, size int) {
		if groups*size > 0 {
			kernel(dst[from:], p.Bytes[from/8*p.Bits:], p.Bits, groups, size, (*byte)(unsafe.Pointer(plan)), scales[from/group:][:groups], zeros[from/group:])
		}
	}
	run(0, n/group, group)
	run(n-n%group, 1, n%group)
	return n
}
