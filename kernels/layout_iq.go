package kernels

import (
	"math/bits"

	"github.com/x448/float16"
)

// GGML's codebook types.
var (
	IQ1S   = &Layout{Name: "iq1_s", Weights: 256, Bytes: 50, group: 32, unpack: unpackIQ1S, tables: oneBitTables}
	IQ1M   = &Layout{Name: "iq1_m", Weights: 256, Bytes: 56, group: 16, unpack: unpackIQ1M, tables: oneBitTables}
	IQ2XXS = &Layout{Name: "iq2_xxs", Weights: 256, Bytes: 66, group: 32, unpack: CodebookIQ2XXS.unpackIQ2XXS, tables: CodebookIQ2XXS.tables(1, 0)}
	IQ2XS  = &Layout{Name: "iq2_xs", Weights: 256, Bytes: 74, group: 16, unpack: unpackIQ2XS, tables: CodebookIQ2XS.tables(1, 0)}
	IQ2S   = &Layout{Name: "iq2_s", Weights: 256, Bytes: 82, group: 16, unpack: unpackIQ2S, tables: CodebookIQ2S.tables(1, 0)}
	IQ3XXS = &Layout{Name: "iq3_xxs", Weights: 256, Bytes: 98, group: 32, unpack: unpackIQ3XXS, tables: CodebookIQ3XXS.tables(1, 0)}
	IQ3S   = &Layout{Name: "iq3_s", Weights: 256, Bytes: 110, group: 32, unpack: unpackIQ3S, tables: CodebookIQ3S.tables(1, 0)}
)

// IQ2XXSWith is IQ2XXS with the first 256 of other points, whose coordinates are from 0 to 43.
func IQ2XXSWith(points Codebook) *Layout {
	l := *IQ2XXS
	points.Values = points.Values[:len(CodebookIQ2XXS.Values)]
	l.unpack, l.tables = points.unpackIQ2XXS, points.tables(1, 0)
	return &l
}

var oneBitTables = CodebookIQ1S.tables(8, 10)

// evenSigns extends seven sign bits with an eighth that makes the count of set bits even.
func evenSigns(seven int) int { return seven | bits.OnesCount(uint(seven))&1<<7 }

// signedPoint copies a point, negating the coordinates whose bit in signs is set.
func signedPoint(codes, point []int8, signs int) {
	for j, x := range point {
		codes[j] = x * int8(1-2*(signs>>j&1))
	}
}

// shiftedPoint stores 8*(point ± 1/8), which is whole.
func shiftedPoint(codes []int8, index, negative int) {
	for j, x := range CodebookIQ1S.Point(index) {
		codes[j] = 8*x + int8(1-2*negative)
	}
}

func odd(n int) float32 { return float32(2*n + 1) }

// f16 d, idx[32], u16 h[8]
func unpackIQ1S(b *block, src []byte) {
	d := half(src)
	for g := range 8 {
		h := le.Uint16(src[34+2*g:])
		b.scales[g] = d * odd(field(h, 12, 3)) / 8
		for l := range 4 {
			shiftedPoint(b.codes[32*g+8*l:], int(src[2+4*g+l])+256*field(h, 3*l, 3), field(h, 15, 1))
		}
	}
}

// idx[32], h[16], u16 s[4], whose top nibbles make up the f16 d
func unpackIQ1M(b *block, src []byte) {
	var scaleBits uint16
	for k := range 4 {
		scaleBits |= le.Uint16(src[48+2*k:]) >> 12 << (4 * k)
	}
	d := float16.Frombits(scaleBits).Float32()
	for g := range 16 {
		b.scales[g] = d * odd(field(le.Uint16(src[48+2*(g/4):]), 3*(g%4), 3)) / 8
	}
	for v, index := range src[:32] {
		t := nibble(src[32:], v)
		shiftedPoint(b.codes[8*v:], int(index)+256*(t&7), t>>3)
	}
}

// f16 d, then for each group idx[4], u32 u
func (c Codebook) unpackIQ2XXS(b *block, src []byte) {
	d := half(src)
	for g := range 8 {
		u := le.Uint32(src[6+8*g:])
		b.scales[g] = d * odd(field(u, 28, 4)) / 8
		for l, index := range src[2+8*g:][:4] {
			signedPoint(b.codes[32*g+8*l:], c.Point(int(index)), evenSigns(field(u, 7*l, 7)))
		}
	}
}

// f16 d, u16 q[32], s[8]
func unpackIQ2XS(b *block, src []byte) {
	oddScales(b.scales[:], half(src)/8, src[66:])
	for v := range 32 {
		q := le.Uint16(src[2+2*v:])
		signedPoint(b.codes[8*v:], CodebookIQ2XS.Point(field(q, 0, 9)), evenSigns(field(q, 9, 7)))
	}
}

func oddScales(scales []float32, d float32, nibbles []byte) {
	for g := range scales {
		scales[g] = d * odd(nibble(nibbles, g))
	}
}

// f16 d, idx[32], signs[32], h[8], s[8]
func unpackIQ2S(b *block, src []byte) {
	oddScales(b.scales[:], half(src)/8, src[74:])
	for v := range 32 {
		index := int(src[2+v]) + 256*field(src[66+v/4], 2*(v%4), 2)
		signedPoint(b.codes[8*v:], CodebookIQ2S.Point(index), int(src[34+v]))
	}
}

// f16 d, idx[64], u32 u[8]
func unpackIQ3XXS(b *block, src []byte) {
	d := half(src)
	for g := range 8 {
		u := le.Uint32(src[66+4*g:])
		b.scales[g] = d * odd(field(u, 28, 4)) / 4
		for k, index := range src[2+8*g:][:8] {
			signs := evenSigns(field(u, 7*(k/2), 7)) >> (4 * (k % 2))
			signedPoint(b.codes[32*g+4*k:], CodebookIQ3XXS.Point(int(index)), signs)
		}
	}
}

// f16 d, idx[64], h[8], signs[32], s[4]
func unpackIQ3S(b *block, src []byte) {
	oddScales(b.scales[:8], half(src), src[106:])
	for k, low := range src[2:66] {
		index := int(low) + 256*field(src[66+k/8], k%8, 1)
		signedPoint(b.codes[4*k:], CodebookIQ3S.Point(index), nibble(src[74:], k))
	}
}
