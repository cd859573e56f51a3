package codecs

import (
	"fmt"
	"math"

	"qeval/kernels"
)

func init() {
	c := &nestedCodec{
		info:   Info{Name: "nvfp4:tensor", Family: papers, Origin: "NVIDIA", Block: 16},
		levels: e2m1.Table(),
		round:  e2m1.Round,
		scales: e4m3Scales{e4m3.Table()},
	}
	Register(c)
	// Any other option is refused with this one offered.
	RegisterParser("nvfp4", func(options []string) (Codec, error) {
		_, err := pick(options, choice{"tensor"})
		return c, err
	})
}

// e4m3Scales are E4M3 multiples of one float32, which maps the tensor's largest weight to the largest product.
type e4m3Scales struct{ levels *kernels.Table }

func (e4m3Scales) trailer(int) int { return 4 }

func (s e4m3Scales) encode(codes, trailer []byte, peaks []float32) error {
	const smallestNormal = 0x1p-6
	largest := kernels.LargestMagnitude(peaks)
	unit := largest / (e4m3.Largest * e2m1.Largest)
	if float32(unit*e4m3.Largest)*e2m1.Largest > math.MaxFloat32 {
		return fmt.Errorf("%w: %g would round to infinity", ErrRange, largest)
	}
	putFloat32(trailer, unit)
	kernels.DivideGroups(peaks, peaks, len(peaks), []float32{e2m1.Largest}, justZero)
	kernels.DivideGroups(peaks, peaks, len(peaks), []float32{divisor(unit)}, justZero)
	e4m3.Round(codes, peaks)

	var least [1]byte
	e4m3.Round(least[:], []float32{smallestNormal})
	factors, inverse := make([]float32, len(s.levels.Values)), reciprocal(1, unit)
	for code, level := range s.levels.Values {
		factors[code] = reciprocal(inverse, level)
	}
	for i := range codes {
		codes[i] = max(codes[i], least[0])
		peaks[i] = factors[codes[i]]
	}
	return nil
}

func (s e4m3Scales) decode(dst []float32, codes, trailer []byte, first int) {
	s.levels.Decode(dst, codes[first:], len(dst), []float32{float32At(trailer)})
}
