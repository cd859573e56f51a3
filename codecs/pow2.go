package codecs

import (
	"encoding/binary"
	"fmt"
	"math"

	"qeval/kernels"
)

func init() {
	RegisterParser("pow2", parsePow2)
	registerSpellings("pow2:int16", "pow2:int16:round", "pow2:int8", "pow2:int8:round")
}

// Pow2 is Espressif's fixed point: signed items of 8 or 16 bits, times one power of two for the tensor.
// It stores the items, and then the exponent as an int32.
type Pow2 struct {
	name string
	// fixed lacks the exponent.
	fixed kernels.Fixed
	// exponents holds those that the user fixed, by tensor.
	exponents map[string]int
}

func parsePow2(texts []string) (Codec, error) {
	options, err := pick(texts, choice{"int16", "int8"}, choice{"trunc", "round"}, choice{"", "exponents=FILE"})
	if err != nil {
		return nil, err
	}
	c := &Pow2{name: spell("pow2", options, "trunc"), fixed: kernels.Fixed{Bits: 16, Truncate: options[1].form == "trunc"}}
	if options[0].form == "int8" {
		c.fixed.Bits = 8
	}
	if options[2].form != "" {
		if c.exponents, err = readExponents(options[2].path); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Info implements Codec.
func (c *Pow2) Info() Info {
	return Info{Name: c.name, Family: "fixed", Origin: "Espressif esp-face", Block: 1}
}

// Size implements Codec.
func (c *Pow2) Size(shape Shape) int { return shape.Len()*c.fixed.Bits/8 + 4 }

// Format returns the fixed-point format that Encode gives a tensor.
func (c *Pow2) Format(name string, values []float32) kernels.Fixed {
	format, isFixed := c.fixed, false
	if format.Exponent, isFixed = c.exponents[name]; isFixed {
		return format
	}
	// Espressif's search starts from 0 and stops at the first exponent that puts the peak
	// between half the limit and the limit, both included.
	limit, largest := float64(int(1)<<(format.Bits-1)-1), float64(kernels.LargestMagnitude(values))
	for ; largest > limit; largest /= 2 {
		format.Exponent++
	}
	for ; largest > 0 && largest < limit/2; largest *= 2 {
		format.Exponent--
	}
	return format
}

// Encode implements Codec. Under an exponent that the user fixed, items saturate.
func (c *Pow2) Encode(dst []byte, in Input) error {
	format := c.Format(in.Name, in.Values)
	if math.Ldexp(1, format.Bits-1+format.Exponent) > math.MaxFloat32 && !format.Truncate {
		return fmt.Errorf("%w: with the exponent %d, they could round to infinity", ErrRange, format.Exponent)
	}
	inRuns(in.Shape, in.Threads, func(run Run) {
		first := run.First * in.Cols
		format.Encode(dst[first*format.Bits/8:], in.Values[first:][:run.Len()])
	})
	binary.LittleEndian.PutUint32(dst[len(dst)-4:], uint32(int32(format.Exponent)))
	return nil
}

// Decode implements Codec.
func (c *Pow2) Decode(dst []float32, src []byte, shape Shape, firstRow int) {
	format := c.fixed
	format.Exponent = int(int32(binary.LittleEndian.Uint32(src[c.Size(shape)-4:])))
	format.Decode(dst, src[firstRow*shape.Cols*format.Bits/8:])
}
