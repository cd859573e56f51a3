package kernels

import "qeval/kernels/internal/asm"

// PackQuarters stores whole blocks of 64 or 128 codes of 2 bits. Byte j of a block holds code j
// of each of the block's quarters, the first quarter's in the top bits.
func PackQuarters(dst, codes []byte, block int) {
	dst = dst[:len(codes)/4]
	if simd {
		asm.PackQuarters(dst, codes, block/4)
		return
	}
	clear(dst)
	for i, code := range codes {
		at, shift := inQuarters(i, block)
		dst[at] |= code << shift
	}
}

// TernaryQuarters fills whole blocks of dst with scale*(code-1), for codes that PackQuarters stored.
func TernaryQuarters(dst []float32, src []byte, block int, scale float32) {
	src = src[:len(dst)/4]
	if simd {
		asm.TernaryQuarters(dst, src, block/4, scale)
		return
	}
	for i := range dst {
		at, shift := inQuarters(i, block)
		dst[i] = scale * float32(field(src[at], shift, 2)-1)
	}
}

func inQuarters(i, block int) (at, shift int) {
	width := block / 4
	return i/block*width + i%width, 6 - 2*(i%block/width)
}
