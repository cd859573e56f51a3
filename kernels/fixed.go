package kernels

import (
	"math"

	"qeval/kernels/internal/asm"
)

// Fixed is a fixed-point format: a value is a little-endian signed item of 8 or 16 bits, times 2^Exponent.
type Fixed struct {
	Bits, Exponent int
	// Truncate rounds toward zero, and not to the nearest item with ties to even.
	Truncate bool
}

func (f Fixed) inVectors(n int) int {
	if max(f.Exponent, -f.Exponent) > normalExponents {
		return 0
	}
	return simdCodes(n)
}

// Item returns the item for x, saturated, and whether it fitted without that.
func (f Fixed) Item(x float32) (item int, fits bool) {
	exact := math.Ldexp(float64(x), -f.Exponent)
	whole := math.RoundToEven(exact)
	if f.Truncate {
		whole = math.Trunc(exact)
	}
	limit := float64(int(1) << (f.Bits - 1))
	held := max(-limit, min(limit-1, whole))
	return int(held), held == whole
}

// Encode stores the items of x.
func (f Fixed) Encode(dst []byte, x []float32) {
	n := f.inVectors(len(x))
	if n > 0 {
		kernel := asm.RoundToFixed16
		switch {
		case f.Bits == 8 && f.Truncate:
			kernel = asm.TruncateToFixed8
		case f.Bits == 8:
			kernel = asm.RoundToFixed8
		case f.Truncate:
			kernel = asm.TruncateToFixed16
		}
		kernel(dst[:n*f.Bits/8], x[:n], powerOfTwo(-f.Exponent))
	}
	for i := n; i < len(x); i++ {
		if item, _ := f.Item(x[i]); f.Bits == 8 {
			dst[i] = byte(item)
		} else {
			le.PutUint16(dst[2*i:], uint16(item))
		}
	}
}

// Decode fills dst from the items at the start of src.
func (f Fixed) Decode(dst []float32, src []byte) {
	n := f.inVectors(len(dst))
	if n > 0 && f.Bits == 8 {
		asm.FromFixed8(dst[:n], src[:n], powerOfTwo(f.Exponent))
	} else if n > 0 {
		asm.FromFixed16(dst[:n], src[:2*n], powerOfTwo(f.Exponent))
	}
	for i := n; i < len(dst); i++ {
		item := int16(int8(src[i]))
		if f.Bits == 16 {
			item = int16(le.Uint16(src[2*i:]))
		}
		dst[i] = float32(math.Ldexp(float64(item), f.Exponent))
	}
}
