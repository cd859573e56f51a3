package kernels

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
	for i := range dst {
		dst[i] = scales[i/group] * (float32(p.At(first+i)) - zeros[i/group])
	}
}

// Lookup fills dst with scale * table[code], for the codes from first on. The table has
// 1<<Bits entries. Each group of values, counted from the start of dst, has its own scale.
func (p Packed) Lookup(dst []float32, first, group int, scales, table []float32) {
	for i := range dst {
		dst[i] = scales[i/group] * table[p.At(first+i)]
	}
}
