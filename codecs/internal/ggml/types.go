package ggml

import "qeval/kernels"

// half is an f16 at a byte.
func half(at int) *scaling { return &scaling{dAt: at, worth: 1} }

// stepped is an f16 at a byte, times a number from low to high for each of so many groups.
func stepped(at, groups, low, high int, parts ...part) *scaling {
	s := half(at)
	s.steps, s.low, s.high = newField(groups, parts...), low, high
	return s
}

// negated is the K-quants' offsets.
func negated(s *scaling) *scaling {
	s.worth = -1
	return s
}

// twosComplement is for steps stored as signed bytes.
func twosComplement(s *scaling) *scaling {
	s.flip = 0x80
	return s
}

// odd is an f16 at the start of a block, times unit, times an odd number for each group.
func odd(groups int, unit float32, steps part) *scaling {
	s := stepped(0, groups, 0, 1<<steps.bits-1, steps)
	s.worth, s.half = 2*unit, 0.5
	return s
}

// scattered moves a scaling's f16 to the top four bits of four uint16, from a byte on.
func scattered(at int, s *scaling) *scaling {
	var nibbles []part
	for k := range 4 {
		nibbles = append(nibbles, records(at+2*k, 2, 12, 1, 4))
	}
	s.scattered = newField(1, nibbles...)
	return s
}

func byteScales(layout *kernels.Layout, groups int) *scaling {
	return &scaling{steps: newField(groups, packed(0, 8)), byByte: scalesByByte(layout)}
}

// sixBits is the scales (0) or the offsets (1) of q4_k and q5_k.
func sixBits(which int) *scaling {
	choose := func(bits, firstFour, lastFour int) part {
		return part{bits, func(g int) int { return 8*(4+g%4) + []int{firstFour, lastFour}[g/4] }}
	}
	return stepped(2*which, 8, 0, 63, choose(4, 32*which, 64+4*which), choose(2, 32*which+4, 32*which+6))
}

func nibbles(at, weights int) planes { return newPlanes(weights, plane{at, 16, 4}) }

func fiveBits(at int) planes { return newPlanes(32, plane{at + 4, 16, 4}, plane{at, 1, 1}) }

// The directly rounded types, and the other small blocks.
var (
	Q8_0  = &Format{Layout: kernels.Q8_0, group: 32, scale: half(0), grid: integers(-127, 127, 0, newPlanes(32, plane{2, 32, 8})), direct: peakToHighest(127)}
	Q2_0  = &Format{Layout: kernels.Q2_0, group: 64, scale: half(0), grid: integers(-1, 2, 1, newPlanes(64, plane{2, 1, 2})), direct: peakToHighest(1)}
	Q1_0  = &Format{Layout: kernels.Q1_0, group: 128, scale: half(0), grid: newScalarGrid(newPlanes(128, plane{2, 1, 1}), 0, []int8{-1, 1}), direct: signsOnly}
	TQ1_0 = &Format{Layout: kernels.TQ1_0, group: 256, scale: half(52), grid: integers(-1, 1, 1, trits{}), direct: peakToHighest(1)}
	TQ2_0 = &Format{Layout: kernels.TQ2_0, group: 256, scale: half(64), grid: integers(-1, 1, 1, newPlanes(256, plane{0, 32, 2})), direct: peakToHighest(1)}
	MXFP4 = &Format{Layout: kernels.MXFP4, group: 32, scale: byteScales(kernels.MXFP4, 1), grid: levels(&kernels.LevelsFP4, nibbles(1, 32)), direct: floatScale(powerOfTwo)}
	NVFP4 = &Format{Layout: kernels.NVFP4, group: 16, scale: byteScales(kernels.NVFP4, 4), grid: levels(&kernels.LevelsFP4, newPlanes(64, plane{4, 8, 4})), direct: floatScale(e4m3)}

	Q4_0  = &Format{Layout: kernels.Q4_0, group: 32, scale: half(0), grid: integers(-8, 7, 8, nibbles(2, 32)), direct: peakToLowest, plan: planQ4_0}
	Q5_0  = &Format{Layout: kernels.Q5_0, group: 32, scale: half(0), grid: integers(-16, 15, 16, fiveBits(2)), direct: peakToLowest, plan: planQ5_0}
	Q4_1  = &Format{Layout: kernels.Q4_1, group: 32, scale: half(0), offset: half(2), grid: integers(0, 15, 0, nibbles(4, 32)), direct: spanRange, plan: planQ4_1}
	Q5_1  = &Format{Layout: kernels.Q5_1, group: 32, scale: half(0), offset: half(2), grid: integers(0, 31, 0, fiveBits(4)), direct: spanRange, plan: planQ5_1}
	IQ4NL = &Format{Layout: kernels.IQ4NL, group: 32, scale: half(0), grid: levels(&kernels.LevelsIQ4, nibbles(2, 32)), plan: planIQ4NL}
)

// The types with a scale for each block of 256, and a code for each weight.
var (
	Q2K = &Format{
		Layout: kernels.Q2K, group: 16, plan: planQ2K,
		scale:  stepped(80, 16, 0, 15, records(0, 1, 0, 1, 4)),
		offset: negated(stepped(82, 16, 0, 15, records(0, 1, 4, 1, 4))),
		grid:   integers(0, 3, 0, newPlanes(256, plane{16, 32, 2})),
	}
	Q3K = &Format{
		Layout: kernels.Q3K, group: 16, plan: planQ3K,
		scale: stepped(108, 16, -32, 31, runs(96, 8, 4), runs(104, 4, 2)),
		grid:  integers(-4, 3, 4, newPlanes(256, plane{32, 32, 2}, plane{0, 32, 1})),
	}
	Q4K = &Format{
		Layout: kernels.Q4K, group: 32, plan: planQ4K,
		scale: sixBits(0), offset: negated(sixBits(1)),
		grid: integers(0, 15, 0, newPlanes(256, plane{16, 32, 4})),
	}
	Q5K = &Format{
		Layout: kernels.Q5K, group: 32, plan: planQ5K,
		scale: sixBits(0), offset: negated(sixBits(1)),
		grid: integers(0, 31, 0, newPlanes(256, plane{48, 32, 4}, plane{16, 32, 1})),
	}
	Q6K = &Format{
		Layout: kernels.Q6K, group: 16, plan: planQ6K,
		scale: twosComplement(stepped(208, 16, -128, 127, packed(192, 8))),
		grid:  integers(-32, 31, 32, newPlanes(256, plane{0, 64, 4}, plane{128, 32, 2})),
	}
	IQ4XS = &Format{
		Layout: kernels.IQ4XS, group: 32, plan: planIQ4XS,
		scale: stepped(0, 8, -32, 31, packed(4, 4), packed(2, 2)),
		grid:  levels(&kernels.LevelsIQ4, nibbles(8, 256)),
	}
)

// TwoBitLevels is the magnitudes in the 2-bit codebooks.
var TwoBitLevels = []int8{8, 25, 43}

// The codebook types.
var (
	IQ1S = &Format{
		Layout: kernels.IQ1S, group: 32, plan: planIQ1S,
		scale: odd(8, 1.0/8, records(34, 2, 12, 1, 3)),
		grid:  shiftedPoints(newField(32, packed(2, 8), records(34, 2, 0, 4, 3)), newField(8, records(34, 2, 15, 1, 1))),
	}
	IQ1M = &Format{
		Layout: kernels.IQ1M, group: 16, plan: planIQ1M,
		scale: scattered(48, odd(16, 1.0/8, records(48, 2, 0, 4, 3))),
		grid:  shiftedPoints(newField(32, packed(0, 8), part{3, packed(32, 4).at}), newField(32, part{1, records(32, 1, 3, 2, 4).at})),
	}
	IQ2XXS = WithCodebook(kernels.CodebookIQ2XXS)
	IQ2XS  = &Format{
		Layout: kernels.IQ2XS, group: 16, plan: planIQ2XS,
		scale: odd(16, 1.0/8, packed(66, 4)),
		grid:  signedPoints(kernels.CodebookIQ2XS, TwoBitLevels, newField(32, records(2, 2, 0, 1, 9)), records(2, 2, 9, 1, 7)),
	}
	IQ2S = &Format{
		Layout: kernels.IQ2S, group: 16, plan: planIQ2S,
		scale: odd(16, 1.0/8, packed(74, 4)),
		grid:  signedPoints(kernels.CodebookIQ2S, TwoBitLevels, newField(32, packed(2, 8), packed(66, 2)), packed(34, 8)),
	}
	IQ3XXS = &Format{
		Layout: kernels.IQ3XXS, group: 32, plan: planIQ3XXS,
		scale: odd(8, 1.0/4, records(66, 4, 28, 1, 4)),
		grid:  signedPoints(kernels.CodebookIQ3XXS, []int8{4, 12, 20, 28, 36, 44, 52, 62}, newField(64, packed(2, 8)), records(66, 4, 0, 4, 7)),
	}
	IQ3S = &Format{
		Layout: kernels.IQ3S, group: 32, plan: planIQ3S,
		scale: odd(8, 1, packed(106, 4)),
		grid:  signedPoints(kernels.CodebookIQ3S, []int8{1, 3, 5, 7, 9, 11, 13, 15}, newField(64, packed(2, 8), packed(66, 1)), packed(74, 8)),
	}
)

// WithCodebook is iq2_xxs with any points whose coordinates are among TwoBitLevels.
func WithCodebook(points kernels.Codebook) *Format {
	return &Format{
		Layout: kernels.IQ2XXSWith(points), group: 32, plan: planIQ2XXS,
		scale: odd(8, 1.0/8, records(6, 8, 28, 1, 4)),
		grid:  signedPoints(points, TwoBitLevels, newField(32, records(2, 8, 0, 4, 8)), records(6, 8, 0, 4, 7)),
	}
}
