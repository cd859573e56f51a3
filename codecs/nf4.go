package codecs

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"qeval/kernels"
)

// nf4Levels are QLoRA's quantiles of a normal distribution, with an exact zero.
var nf4Levels = kernels.NewTable(&[16]float32{
	-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0,
	0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
})

func init() {
	RegisterParser("nf4", parseNF4)
	registerSpellings("nf4", "nf4:double")
}

// groupOf64 reads an option that is absent or gN.
func groupOf64(o option) option {
	if o.form == "" {
		return option{form: "gN", number: 64}
	}
	return o
}

func parseNF4(texts []string) (Codec, error) {
	options, err := pick(texts, choice{"", "gN"}, choice{"", "double"})
	if err != nil {
		return nil, err
	}
	options[0] = groupOf64(options[0])
	bounds := (*[15]float32)(midpoints(nf4Levels.Values))
	c := &tiledCodec{
		info: Info{Family: papers, Origin: "QLoRA"},
		bits: 4, scale: f32, levels: nf4Levels, scaleFor: peak,
		round: func(codes []byte, scaled []float32) { kernels.RoundToBins(codes, scaled, bounds) },
	}
	c.describe("nf4", options, "", "g64")
	if options[1].form == "" {
		return c.withRounder(), nil
	}
	if c.info.Block%2 != 0 {
		return nil, errors.New("the option double needs an even group")
	}
	c.info.RowWise = false
	levels := dynamicLevels()
	return &nestedCodec{c.info, c.levels, c.round, dynamicScales{levels, midpoints(levels)}}, nil
}

func midpoints(levels []float32) []float32 {
	between := make([]float32, len(levels)-1)
	for i := range between {
		between[i] = (levels[i] + levels[i+1]) / 2
	}
	return between
}

// dynamicLevels is the 8-bit dynamic type of Dettmers (2016): 0, 1, and on each side of zero seven decades,
// cut into 64, 32, ... 1 equal parts, whose centres are the levels.
func dynamicLevels() []float32 {
	levels := []float32{0, 1}
	for decade := range 7 {
		parts := 64 >> decade
		for part := range parts {
			centre := float32(float64(2*parts+9*(2*part+1)) / float64(20*parts) / math.Pow10(decade))
			levels = append(levels, centre, -centre)
		}
	}
	slices.Sort(levels)
	return levels
}

// dynamicScales is QLoRA's double quantization. A scale is mean + spread*level, with a float32 spread for each
// run of scales. The trailer holds the mean and then the spreads.
type dynamicScales struct{ levels, bounds []float32 }

const scalesInRun = 256

func (dynamicScales) trailer(groups int) int { return 4 + 4*divideUp(groups, scalesInRun) }

func (s dynamicScales) encode(codes, trailer []byte, peaks []float32) error {
	mean := meanMagnitude(peaks)
	if largest := kernels.LargestMagnitude(peaks); mean+largest > math.MaxFloat32 {
		return fmt.Errorf("%w: a scale of %g could round to infinity", ErrRange, largest)
	}
	putFloat32(trailer, mean)
	for first := 0; first < len(peaks); first += scalesInRun {
		run := peaks[first:min(len(peaks), first+scalesInRun)]
		spread := peak(slices.Min(run)-mean, slices.Max(run)-mean)
		putFloat32(trailer[4+4*(first/scalesInRun):], spread)
		for i, scale := range run {
			codes[first+i] = s.nearest((scale - mean) / divisor(spread))
			run[i] = reciprocal(1, scale)
		}
	}
	return nil
}

// nearest bisects the 255 bounds. The sign of a difference stands in for a branch that could not be predicted.
func (s dynamicScales) nearest(v float32) (code byte) {
	for step := byte(128); step > 0; step /= 2 {
		code += step * byte(math.Float32bits(s.bounds[code+step-1]-v)>>31)
	}
	return code
}

func (s dynamicScales) decode(dst []float32, codes, trailer []byte, first int) {
	mean := float32At(trailer)
	for i := range dst {
		spread := float32At(trailer[4+4*((first+i)/scalesInRun):])
		dst[i] = float32(s.levels[codes[first+i]]*spread) + mean
	}
}
