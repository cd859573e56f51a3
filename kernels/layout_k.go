package kernels

// GGML's K-quants and ternary types.
var (
	Q2K   = &Layout{Name: "q2_k", Weights: 256, Bytes: 84, group: 16, unpack: unpackQ2K, hasOffsets: true}
	Q3K   = &Layout{Name: "q3_k", Weights: 256, Bytes: 110, group: 16, unpack: unpackQ3K}
	Q4K   = &Layout{Name: "q4_k", Weights: 256, Bytes: 144, group: 32, unpack: unpackQ4K, hasOffsets: true}
	Q5K   = &Layout{Name: "q5_k", Weights: 256, Bytes: 176, group: 32, unpack: unpackQ5K, hasOffsets: true}
	Q6K   = &Layout{Name: "q6_k", Weights: 256, Bytes: 210, group: 16, unpack: unpackQ6K}
	IQ4XS = &Layout{Name: "iq4_xs", Weights: 256, Bytes: 136, group: 32, unpack: unpackIQ4XS}
	TQ1_0 = &Layout{Name: "tq1_0", Weights: 256, Bytes: 54, group: 256, unpack: unpackTQ1_0}
	TQ2_0 = &Layout{Name: "tq2_0", Weights: 256, Bytes: 66, group: 256, unpack: unpackTQ2_0}
)

// s[16], qs[64], f16 d, f16 m
func unpackQ2K(b *block, src []byte) {
	d, m := half(src[80:]), half(src[82:])
	for g, s := range src[:16] {
		b.scales[g], b.offsets[g] = d*float32(s&15), -m*float32(s>>4)
	}
	split(b.codes[:], src[16:], 32, 2)
}

// h[32], qs[64], s[12], f16 d
func unpackQ3K(b *block, src []byte) {
	s, d := src[96:], half(src[108:])
	for g := range 16 {
		b.scales[g] = d * float32(field(s[g%8], 4*(g/8), 4)+16*field(s[8+g%4], 2*(g/4), 2)-32)
	}
	split(b.codes[:], src[32:], 32, 2)
	addHighBits(b, src, 1, 4)
	subtract(b.codes[:], 4)
}

// addHighBits adds to the codes the fields of n bits in runs of 32 bytes, each worth so much.
func addHighBits(b *block, src []byte, n int, worth int8) {
	var high [maxBlock]int8
	split(high[:], src, 32, n)
	for i, h := range high {
		b.codes[i] += worth * h
	}
}

// f16 d, f16 m, s[12], qs[128]
func unpackQ4K(b *block, src []byte) {
	sixBitScales(b, src)
	split(b.codes[:], src[16:], 32, 4)
}

// f16 d, f16 m, s[12], h[32], qs[128]
func unpackQ5K(b *block, src []byte) {
	sixBitScales(b, src)
	split(b.codes[:], src[48:], 32, 4)
	addHighBits(b, src[16:], 1, 16)
}

func sixBitScales(b *block, src []byte) {
	d, m, s := half(src), half(src[2:]), src[4:16]
	for g := range 4 {
		b.scales[g], b.offsets[g] = d*float32(s[g]&63), -m*float32(s[g+4]&63)
		b.scales[g+4] = d * float32(s[g+8]&15+16*(s[g]>>6))
		b.offsets[g+4] = -m * float32(s[g+8]>>4+16*(s[g+4]>>6))
	}
}

// lo[128], hi[64], i8 s[16], f16 d
func unpackQ6K(b *block, src []byte) {
	d := half(src[208:])
	for g, s := range src[192:208] {
		b.scales[g] = d * float32(int8(s))
	}
	split(b.codes[:], src, 64, 4)
	addHighBits(b, src[128:], 2, 16)
	subtract(b.codes[:], 32)
}

// f16 d, u16 h, s[4], qs[128]
func unpackIQ4XS(b *block, src []byte) {
	d, h := half(src), le.Uint16(src[2:])
	for g := range 8 {
		b.scales[g] = d * float32(nibble(src[4:], g)+16*field(h, 2*g, 2)-32)
	}
	split(b.codes[:], src[8:], 16, 4)
	translate(b.codes[:], &LevelsIQ4)
}

// qs[52], f16 d. A byte is a base-3 fraction; runs of 32, 16 and 4 bytes give their first digits first.
func unpackTQ1_0(b *block, src []byte) {
	b.scales[0] = half(src[52:])
	codes := b.codes[:]
	for _, run := range [][]byte{src[:32], src[32:48], src[48:52]} {
		for power := 1; power < 243 && len(codes) > 0; power, codes = 3*power, codes[len(run):] {
			for i, x := range run {
				codes[i] = int8(int(x*byte(power))*3>>8 - 1)
			}
		}
	}
}

// qs[64], f16 d
func unpackTQ2_0(b *block, src []byte) {
	b.scales[0] = half(src[64:])
	split(b.codes[:], src, 32, 2)
	subtract(b.codes[:], 1)
}
