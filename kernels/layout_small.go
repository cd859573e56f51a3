package kernels

import "math"

// GGML's types with small blocks.
var (
	Q4_0  = &Layout{Name: "q4_0", Weights: 32, Bytes: 18, group: 32, unpack: unpackQ4_0}
	Q4_1  = &Layout{Name: "q4_1", Weights: 32, Bytes: 20, group: 32, unpack: unpackQ4_1, hasOffsets: true}
	Q5_0  = &Layout{Name: "q5_0", Weights: 32, Bytes: 22, group: 32, unpack: unpackQ5_0}
	Q5_1  = &Layout{Name: "q5_1", Weights: 32, Bytes: 24, group: 32, unpack: unpackQ5_1, hasOffsets: true}
	Q8_0  = &Layout{Name: "q8_0", Weights: 32, Bytes: 34, group: 32, unpack: unpackQ8_0}
	IQ4NL = &Layout{Name: "iq4_nl", Weights: 32, Bytes: 18, group: 32, unpack: unpackIQ4NL}
	MXFP4 = &Layout{Name: "mxfp4", Weights: 32, Bytes: 17, group: 32, unpack: unpackMXFP4}
	NVFP4 = &Layout{Name: "nvfp4", Weights: 64, Bytes: 36, group: 16, unpack: unpackNVFP4}
	Q1_0  = &Layout{Name: "q1_0", Weights: 128, Bytes: 18, group: 128, unpack: unpackQ1_0}
	Q2_0  = &Layout{Name: "q2_0", Weights: 64, Bytes: 18, group: 64, unpack: unpackQ2_0}
)

// f16 d, qs[16]
func unpackQ4_0(b *block, src []byte) {
	b.scales[0] = half(src)
	split(b.codes[:32], src[2:], 16, 4)
	subtract(b.codes[:32], 8)
}

// f16 d, f16 m, qs[16]
func unpackQ4_1(b *block, src []byte) {
	b.scales[0], b.offsets[0] = half(src), half(src[2:])
	split(b.codes[:32], src[4:], 16, 4)
}

// f16 d, u32 h, qs[16]
func unpackQ5_0(b *block, src []byte) {
	b.scales[0] = half(src)
	fiveBits(b.codes[:32], src[2:])
	subtract(b.codes[:32], 16)
}

// f16 d, f16 m, u32 h, qs[16]
func unpackQ5_1(b *block, src []byte) {
	b.scales[0], b.offsets[0] = half(src), half(src[2:])
	fiveBits(b.codes[:32], src[4:])
}

func fiveBits(codes []int8, src []byte) {
	split(codes, src[4:], 16, 4)
	high := le.Uint32(src)
	for i := range codes {
		codes[i] += int8(16 * field(high, i, 1))
	}
}

// f16 d, i8 qs[32]
func unpackQ8_0(b *block, src []byte) {
	b.scales[0] = half(src)
	split(b.codes[:32], src[2:], 32, 8)
}

// f16 d, qs[16]
func unpackIQ4NL(b *block, src []byte) {
	b.scales[0] = half(src)
	split(b.codes[:32], src[2:], 16, 4)
	translate(b.codes[:32], &LevelsIQ4)
}

// u8 e, qs[16]
func unpackMXFP4(b *block, src []byte) {
	b.scales[0] = float32(math.Ldexp(1, int(src[0])-128))
	split(b.codes[:32], src[1:], 16, 4)
	translate(b.codes[:32], &LevelsFP4)
}

// e4m3 s[4], qs[32]
func unpackNVFP4(b *block, src []byte) {
	for g, s := range src[:4] {
		b.scales[g] = unsignedE4M3(s) / 2
	}
	split(b.codes[:64], src[4:], 8, 4)
	translate(b.codes[:64], &LevelsFP4)
}

// unsignedE4M3 ignores the top bit, and reads the byte 0x7f as 0.
func unsignedE4M3(s byte) float32 {
	exponent, mantissa := field(s, 3, 4), field(s, 0, 3)
	switch {
	case s == 0x7f:
		return 0
	case exponent == 0:
		return float32(mantissa) / 512
	}
	return float32((8+mantissa)<<exponent) / 1024
}

// f16 d, qs[16]
func unpackQ1_0(b *block, src []byte) {
	b.scales[0] = half(src)
	for i := range 128 {
		b.codes[i] = int8(2*field(src[2+i/8], i%8, 1) - 1)
	}
}

// f16 d, qs[16]
func unpackQ2_0(b *block, src []byte) {
	b.scales[0] = half(src)
	for i := range 64 {
		b.codes[i] = int8(field(src[2+i/4], 2*(i%4), 2) - 1)
	}
}
