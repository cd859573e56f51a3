package kernels

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/x448/float16"

	"qeval/kernels/internal/asm"
)

var le = binary.LittleEndian

// FloatBytes views floats as bytes. Like the rest of qeval, it takes the machine to be little-endian.
func FloatBytes(values []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), 4*len(values))
}

// half reads one little-endian f16.
func half(src []byte) float32 { return float16.Frombits(le.Uint16(src)).Float32() }

func brainHalf(src []byte) float32 { return math.Float32frombits(uint32(le.Uint16(src)) << 16) }

// F16ToF32 fills dst from the little-endian f16 values at the start of src.
func F16ToF32(dst []float32, src []byte) {
	n := inVectors(len(dst))
	if n > 0 {
		asm.F16ToF32(dst[:n], src[:2*n])
	}
	for i := n; i < len(dst); i++ {
		dst[i] = half(src[2*i:])
	}
}

// BF16ToF32 fills dst from the little-endian bf16 values at the start of src.
func BF16ToF32(dst []float32, src []byte) {
	n := inVectors(len(dst))
	if n > 0 {
		asm.BF16ToF32(dst[:n], src[:2*n])
	}
	for i := n; i < len(dst); i++ {
		dst[i] = brainHalf(src[2*i:])
	}
}

// F32ToF16 rounds src to the nearest f16, ties to even. Magnitudes from 65520 become infinite.
func F32ToF16(dst []byte, src []float32) {
	n := inVectors(len(src))
	if n > 0 {
		asm.F32ToF16(dst[:2*n], src[:n])
	}
	for i := n; i < len(src); i++ {
		le.PutUint16(dst[2*i:], float16.Fromfloat32(src[i]).Bits())
	}
}

// F32ToBF16 rounds src to the nearest bf16, ties to even. A NaN stays a NaN.
func F32ToBF16(dst []byte, src []float32) {
	n := inVectors(len(src))
	if n > 0 {
		asm.F32ToBF16(dst[:2*n], src[:n])
	}
	for i := n; i < len(src); i++ {
		x := src[i]
		bits := math.Float32bits(x)
		if x != x {
			bits |= 0x40 << 16
		} else {
			bits += 0x7fff + bits>>16&1
		}
		le.PutUint16(dst[2*i:], uint16(bits>>16))
	}
}

// AllFinite reports whether x is free of infinities and NaNs.
func AllFinite(x []float32) bool { return peakOrNaN(x) <= math.MaxFloat32 }

// peakOrNaN returns max |x|, or NaN if any value is one.
func peakOrNaN(x []float32) float32 {
	var top uint32
	n := inVectors(len(x))
	if n > 0 {
		asm.TopBits(&top, x[:n])
	}
	for _, v := range x[n:] {
		top = max(top, math.Float32bits(v)&^(1<<31))
	}
	return math.Float32frombits(top)
}
