package codecs

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"qeval/kernels"
)

func init() {
	for bits := 1; bits <= 8; bits++ {
		head := fmt.Sprint("int", bits)
		RegisterParser(head, func(options []string) (Codec, error) { return parseLinear(head, bits, options) })
		registerSpellings(head)
	}
	registerSpellings("int8:tensor", "int4:g32", "int4:g128", "int4:g128:asym", "int3:g128:asym", "int2:g64:asym")
}

func parseLinear(head string, bits int, texts []string) (Codec, error) {
	options, err := pick(texts, choice{"row", "tensor", "col", "gN", "bN"}, choice{"sym", "full", "asym"}, choice{"", "f16", "f32"})
	if err != nil {
		return nil, err
	}
	usualScale := "f32"
	if options[0].form == "gN" {
		usualScale = "f16"
	}
	low, steps := lowestCode(bits), float32(int(1)<<bits-1)
	c := &tiledCodec{
		info:  Info{Family: "integer", Origin: "round to nearest"},
		bits:  bits,
		scale: map[string]*floatCodec{"f16": f16, "f32": f32}[cmp.Or(options[2].form, usualScale)],
		zero:  -low,
		reach: -low,
		round: func(codes []byte, scaled []float32) { kernels.RoundToRange(codes, scaled, low, low+steps) },
	}
	switch mode := options[1].form; {
	case mode == "asym":
		c.zeroBits, c.reach = bits, steps
		c.scaleFor = func(low, high float32) float32 { return (high - low) / steps }
	case bits == 1 && mode == "full":
		return nil, errors.New("one bit has no use for the option full: both its codes are used already")
	case bits == 1:
		c.zero = 0.5
	case mode == "full":
		c.scaleFor = scaleToReach(steps / 2)
	default:
		c.scaleFor = scaleToReach((steps - 1) / 2)
	}
	c.describe(head, options, "row", "row", "sym", usualScale)
	return c.withRounder(), nil
}

func lowestCode(bits int) float32 { return -float32(int(1) << (bits - 1)) }

// scaleToReach gives the scale at which the weight of largest magnitude lands on level.
func scaleToReach(level float32) func(low, high float32) float32 {
	return func(low, high float32) float32 { return peak(low, high) / level }
}

// chooseZeros gives each tile the code that stands for zero.
func (c *tiledCodec) chooseZeros(zeros []byte, scales, lows, highs []float32) {
	for i, scale := range scales {
		switch {
		case c.bits > 1:
			lows[i] = lowestCode(c.bits) - lows[i]/divisor(scale)
		case -lows[i] > highs[i]:
			lows[i] = 0
		default:
			lows[i] = -1
		}
	}
	c.round(zeros, lows)
}

// oneBitScales puts the levels that are not zero at the mean magnitude. Scales from the range
// would round nearly every weight to zero, or all of them to the largest.
func (c *tiledCodec) oneBitScales(scales, band []float32, cols, group int) {
	var sums []float32
	defer borrow(len(scales), &sums).release()
	clear(scales)
	for row := range slices.Chunk(band, cols) {
		kernels.GroupMagnitudes(sums, row, group)
		kernels.AddScaled(scales, sums, 1)
	}
	for i := range scales {
		scales[i] /= float32(len(band) / cols * min(group, cols-i*group))
		if c.zeroBits == 0 {
			scales[i] *= 2
		}
	}
}

// Pack stores codes of 1 to 8 bits with no gaps, the first in the lowest bits of the first byte.
func Pack(codes []byte, bits int) ([]byte, error) {
	if err := checkBits(bits); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(codes, func(code byte) bool { return code>>bits != 0 }); i >= 0 {
		return nil, fmt.Errorf("code %d is %d, which does not fit in %d bits", i, codes[i], bits)
	}
	packed := make([]byte, divideUp(len(codes)*bits, 8))
	kernels.PackCodes(packed, codes, bits)
	return packed, nil
}

// Unpack returns the first count codes that Pack stored.
func Unpack(packed []byte, bits, count int) ([]byte, error) {
	if err := checkBits(bits); err != nil {
		return nil, err
	}
	if count < 0 || count > len(packed)*8/bits {
		return nil, fmt.Errorf("%d bytes do not hold %d codes of %d bits", len(packed), count, bits)
	}
	const chunk = 4096
	var values []float32
	defer borrow(chunk, &values).release()
	codes := make([]byte, count)
	for at := 0; at < count; at += chunk {
		part := values[:min(chunk, count-at)]
		unscaled(part, kernels.Packed{Bytes: packed[at/8*bits:], Bits: bits})
		kernels.RoundToRange(codes[at:], part, 0, 255)
	}
	return codes, nil
}

func checkBits(bits int) error {
	if bits < 1 || bits > 8 {
		return fmt.Errorf("a code has 1 to 8 bits, not %d", bits)
	}
	return nil
}
