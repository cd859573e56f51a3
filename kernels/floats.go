package kernels

import (
	"encoding/binary"
	"math"

	"github.com/x448/float16"
)

var le = binary.LittleEndian

// half reads one little-endian f16.
func half(src []byte) float32 { return float16.Frombits(le.Uint16(src)).Float32() }

// F16ToF32 fills dst from the little-endian f16 values at the start of src.
func F16ToF32(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = half(src[2*i:])
	}
}

// BF16ToF32 fills dst from the little-endian bf16 values at the start of src.
func BF16ToF32(dst []float32, src []byte) {
	for i := range dst {
		dst[i] = math.Float32frombits(uint32(le.Uint16(src[2*i:])) << 16)
	}
}

// F32ToF16 rounds src to the nearest f16, ties to even. Magnitudes from 65520 become infinite.
func F32ToF16(dst []byte, src []float32) {
	for i, x := range src {
		le.PutUint16(dst[2*i:], float16.Fromfloat32(x).Bits())
	}
}

// F32ToBF16 rounds src to the nearest bf16, ties to even. A NaN stays a NaN.
func F32ToBF16(dst []byte, src []float32) {
	for i, x := range src {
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
func AllFinite(x []float32) bool {
	const exponent = 0xff << 23
	for _, v := range x {
		if math.Float32bits(v)&exponent == exponent {
			return false
		}
	}
	return true
}
