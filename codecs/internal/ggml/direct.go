package ggml

import (
	"math"
	"slices"

	"qeval/kernels"
	"qeval/kernels/search"
)

// The encoders that take their scales straight from a group's extremes, and give the same bytes as ggml.

// noOffsets is never written.
var noOffsets search.Lanes

func (j *job) findExtremes() { search.Extremes(&j.low, &j.high, j.values, j.group) }

func (j *job) scalars() *scalarGrid { return j.grid.(*scalarGrid) }

// finishDirect stores j.d and the codes.
func (j *job) finishDirect() error {
	j.scalars().codes.pack(j.dst, j.Bytes, j.codes[:])
	return j.storeHalves(j.scale, &j.d)
}

// peakToLowest gives the first weight of largest magnitude the lowest code.
func peakToLowest(j *job) error {
	j.findExtremes()
	low, high := j.scalars().limits()
	perLow := 1 / low
	for g := range j.groups {
		peak := larger(j.high[g], j.low[g])
		if j.high[g] == -j.low[g] && peak != 0 {
			group := j.values[g*j.group:][:j.group]
			peak = group[slices.IndexFunc(group, func(x float32) bool { return abs(x) == peak })]
		}
		j.d[g] = peak * perLow
		j.spare[g] = inverse(j.d[g])
	}
	search.RoundDown(j.codes[:], j.values, j.group, &j.spare, &noOffsets, 0.5-low, high-low)
	return j.finishDirect()
}

// peakToHighest gives the largest magnitude the value top.
func peakToHighest(top float32) func(*job) error {
	return func(j *job) error {
		j.findExtremes()
		for g := range j.groups {
			j.d[g] = abs(larger(j.high[g], j.low[g])) / top
			j.spare[g] = inverse(j.d[g])
		}
		search.RoundAway(j.codes[:], j.values, j.group, &j.spare, j.scalars().zero)
		return j.finishDirect()
	}
}

// spanRange gives the least weight the lowest code, and the greatest the highest.
func spanRange(j *job) error {
	j.findExtremes()
	_, high := j.scalars().limits()
	for g := range j.groups {
		if j.high[g] <= negligible && j.low[g] >= -negligible {
			// Here ggml's scale underflows, which turns every weight into the least. Zero is nearer.
			j.low[g], j.high[g] = 0, 0
		}
		j.d[g] = (j.high[g] - j.low[g]) / high
		j.spare[g] = inverse(j.d[g])
	}
	search.RoundDown(j.codes[:], j.values, j.group, &j.spare, &j.low, 0.5, high)
	if err := j.storeHalves(j.offset, &j.low); err != nil {
		return err
	}
	return j.finishDirect()
}

// signsOnly keeps each weight's sign, and the mean magnitude.
func signsOnly(j *job) error {
	search.Magnitudes(&j.d, j.values, j.tile[:j.group])
	for g := range j.groups {
		j.d[g] /= float32(j.group)
		j.spare[g] = math.MaxFloat32
	}
	search.RoundDown(j.codes[:], j.values, j.group, &j.spare, &noOffsets, 1, 1)
	return j.finishDirect()
}

// floatScale rounds to 4-bit floats, under the scale that choose names for the largest magnitude.
func floatScale(choose func(peak float32) (code uint16, ok bool)) func(*job) error {
	return func(j *job) error {
		j.findExtremes()
		for g := range j.groups {
			code, ok := choose(abs(larger(j.high[g], j.low[g])))
			if !ok {
				return errScale
			}
			j.numbers[g], j.final.Scale[g] = code, j.scale.byByte[code]
		}
		j.scale.steps.fill(j.dst, j.Bytes, j.numbers[:])
		j.grid.store(j)
		return nil
	}
}

// powerOfTwo is mxfp4's scale: it puts the peak from 4 to 8, where the largest code is 6.
func powerOfTwo(peak float32) (uint16, bool) {
	return uint16(max(math.Float32bits(peak)>>23, 2) - 2), true
}

// e4m3 is nvfp4's scale: a sixth of the peak, with ties rounded up. As in ggml, what is subnormal stays so.
func e4m3(peak float32) (uint16, bool) {
	scale := peak / 6
	if scale < 0x1p-6 {
		return min(uint16(float32(scale*512)+0.5), 7), true
	}
	code := (math.Float32bits(scale)+1<<19)>>20 - (127-7)<<3
	return uint16(code), code < 0x7f
}

// scalesByByte asks the decoder what each value of a block's first byte scales the code 1 by.
func scalesByByte(layout *kernels.Layout) *[256]float32 {
	var scales [256]float32
	block, decoded := slices.Repeat([]byte{0x11}, layout.Bytes), make([]float32, layout.Weights)
	for code := range scales {
		block[0] = byte(code)
		layout.Dequantize(decoded, block)
		scales[code] = decoded[0]
	}
	return &scales
}
