package kernels

import (
	"math"

	"qeval/kernels/internal/asm"
)

// The kernels of this file turn values, which may be infinite but not NaN, into codes of a byte each,
// and pack those. Every path gives the same bits.

// simdCodes returns how many of n codes the assembly takes.
func simdCodes(n int) int {
	if !simd {
		return 0
	}
	return n &^ (4*lanes - 1)
}

func roundEven(x float32) float32 { return float32(math.RoundToEven(float64(x))) }

// RoundToRange sets each code to the nearest whole number in [low, high], ties to even, less low.
func RoundToRange(codes []byte, x []float32, low, high float32) {
	n := simdCodes(len(x))
	if n > 0 {
		asm.RoundToRange(codes[:n], x[:n], low, high)
	}
	for i := n; i < len(x); i++ {
		codes[i] = byte(roundEven(max(low, min(high, x[i]))) - low)
	}
}

// RoundToBins sets each code to the number of bounds that its value is above.
func RoundToBins(codes []byte, x []float32, bounds *[15]float32) {
	n := simdCodes(len(x))
	if n > 0 {
		asm.RoundToBins(codes[:n], x[:n], bounds[:])
	}
	for i := n; i < len(x); i++ {
		codes[i] = 0
		for _, bound := range bounds {
			if x[i] > bound {
				codes[i]++
			}
		}
	}
}

// PeelTrits sets each code to 1 plus the nearest of -1, 0 and 1, ties to zero,
// and leaves three times what remains in x.
func PeelTrits(codes []byte, x []float32) {
	n := simdCodes(len(x))
	if n > 0 {
		asm.PeelTrits(codes[:n], x[:n])
	}
	for i := n; i < len(x); i++ {
		trit := roundEven(max(-1, min(1, x[i])))
		codes[i], x[i] = byte(trit+1), (x[i]-trit)*3
	}
}

// Minifloat is a floating-point format of at most 8 bits, with subnormals: a sign, an exponent and a mantissa.
type Minifloat struct {
	ExponentBits, MantissaBits int
	// Largest is the largest finite value.
	Largest float32
}

// Bits is the size of a code.
func (f Minifloat) Bits() int { return 1 + f.ExponentBits + f.MantissaBits }

// leastExponent is that of the smallest normal number.
func (f Minifloat) leastExponent() int { return 2 - 1<<(f.ExponentBits-1) }

// Values lists what each code stands for. The codes beyond Largest give NaN.
func (f Minifloat) Values() []float32 {
	values := make([]float32, 1<<f.Bits())
	negative := len(values) / 2
	for code := range negative {
		binade := max(0, code>>f.MantissaBits-1)
		v := float32(math.Ldexp(float64(code-binade<<f.MantissaBits), f.leastExponent()+binade-f.MantissaBits))
		if v > f.Largest {
			v = float32(math.NaN())
		}
		values[code], values[negative+code] = v, -v
	}
	return values
}

// Round sets each code to that of the nearest finite value, ties to even.
func (f Minifloat) Round(codes []byte, x []float32) {
	n, least, sign := simdCodes(len(x)), f.leastExponent(), byte(1)<<(f.Bits()-1)
	if n > 0 {
		asm.RoundToMinifloat(codes[:n], x[:n], f.Largest, powerOfTwo(least), powerOfTwo(23-f.MantissaBits), float32(sign))
	}
	for i := n; i < len(x); i++ {
		magnitude := min(max(x[i], -x[i]), f.Largest)
		exponent := max(least, int(math.Float32bits(magnitude)>>23)-127)
		steps := roundEven(magnitude * powerOfTwo(f.MantissaBits-exponent))
		codes[i] = byte((exponent-least)<<f.MantissaBits + int(steps))
		if x[i] < 0 {
			codes[i] |= sign
		}
	}
}

// normalExponents is how far from zero the exponent of a normal float32 can be.
const normalExponents = 126

func powerOfTwo(exponent int) float32 { return math.Float32frombits(uint32(127+exponent) << 23) }

// PackCodes stores codes of 1 to 8 bits as Packed reads them. The last byte's spare bits become zero.
func PackCodes(dst, codes []byte, bits int) {
	dst = dst[:(len(codes)*bits+7)/8]
	if bits == 8 {
		copy(dst, codes)
		return
	}
	n := simdCodes(len(codes))
	if n > 0 {
		// The assembly writes beyond its end, so the last codes go through a buffer.
		const overrun = 16
		var buffer [4 * overrun]byte
		direct := min(n, simdCodes(max(0, len(dst)-overrun)*8/bits))
		packVectors(dst, codes[:direct], bits)
		packVectors(buffer[:], codes[direct:n], bits)
		copy(dst[direct*bits/8:n*bits/8], buffer[:])
	}
	clear(dst[n*bits/8:])
	for i := n; i < len(codes); i++ {
		Packed{dst, bits}.Set(i, int(codes[i]))
	}
}

func packVectors(dst, codes []byte, bits int) {
	switch bits {
	case 1:
		asm.PackCodes1(dst, codes)
	case 2:
		asm.PackCodes2(dst, codes)
	case 3:
		asm.PackCodes3(dst, codes)
	case 4:
		asm.PackCodes4(dst, codes)
	case 5:
		asm.PackCodes5(dst, codes)
	case 6:
		asm.PackCodes6(dst, codes)
	case 7:
		asm.PackCodes7(dst, codes)
	}
}

// Set replaces one code.
func (p Packed) Set(index, code int) {
	at, shift := index*p.Bits/8, index*p.Bits%8
	mask, moved := (1<<p.Bits-1)<<shift, code<<shift
	p.Bytes[at] = p.Bytes[at]&^byte(mask) | byte(moved)
	if mask > 0xff {
		p.Bytes[at+1] = p.Bytes[at+1]&^byte(mask>>8) | byte(moved>>8)
	}
}
