package codecs

import (
	"fmt"
	"math"

	"qeval/kernels"
)

func init() {
	for bits := 1; bits <= 8; bits++ {
		head := fmt.Sprint("hqq", bits)
		RegisterParser(head, func(options []string) (Codec, error) { return parseHQQ(head, bits, options) })
	}
	RegisterParser("hqq", func(options []string) (Codec, error) { return parseHQQ("hqq4", 4, options) })
	registerSpellings("hqq2", "hqq3", "hqq4", "hqq8")
}

// hqqCodec is half-quadratic quantization with the defaults of the hqq package. It lies row by row,
// but is not row-wise: the whole tensor's error says when to stop refining.
type hqqCodec struct{ *tiledCodec }

func parseHQQ(head string, bits int, texts []string) (Codec, error) {
	options, err := pick(texts, choice{"", "gN"})
	if err != nil {
		return nil, err
	}
	c := &tiledCodec{info: Info{Family: papers, Origin: "HQQ, Badri and Shaji"}, bits: bits, scale: f16, zeroBits: 16}
	c.describe(head, []option{groupOf64(options[0])}, "", "g64")
	c.info.RowWise = false
	return hqqCodec{c}, nil
}

func (c hqqCodec) top() float32 { return float32(int(1)<<c.bits - 1) }

func (c hqqCodec) Encode(dst []byte, in Input) error {
	t := c.tiling(in.Shape)
	if largest := kernels.LargestMagnitude(in.Values); largest > math.MaxFloat32/hqqLargestInverse {
		return fmt.Errorf("%w: %g is beyond any f16 scale", ErrRange, largest)
	}
	inverses, zeros := c.start(in.Values)
	c.refine(in, inverses, zeros)

	scales := make([]float32, t.across)
	for row := range in.Rows {
		b, rowZeros := t.bandOf(dst, in.Shape, row), zeros[row*t.across:][:t.across]
		for i := range scales {
			scales[i] = 1 / inverses[row*t.across+i]
		}
		if err := c.storeScales(b.scales, scales); err != nil {
			return err
		}
		if err := f16.Encode(b.zeros, Input{Values: rowZeros}); err != nil {
			return fmt.Errorf("a zero point: %w", err)
		}
	}
	codeRows(dst, t.rowBytes+t.scaleBytes+t.zeroBytes, Floats{in.Shape, in.Values}, c.bits, in.Threads,
		func(scaled, values []float32, row int) {
			kernels.MultiplyGroups(scaled, values, t.group, inverses[row*t.across:], zeros[row*t.across:])
		},
		func(codes []byte, scaled []float32) { kernels.RoundToRange(codes, scaled, 0, c.top()) })
	return nil
}

// The limits that keep hqq's numbers within f16.
const hqqLargestInverse, hqqNarrowestRange = 2e4, 1e-4

// start spans each group's range with the codes, and returns the inverse scales and the zero points.
func (c hqqCodec) start(values []float32) (inverses, zeros []float32) {
	zeros, inverses = groupRanges(values, c.info.Block)
	for i, low := range zeros {
		inverse := float32(1)
		if width := inverses[i] - low; width > hqqNarrowestRange {
			inverse = min(c.top()/width, hqqLargestInverse)
		}
		inverses[i], zeros[i] = inverse, -low*inverse
		if c.bits == 4 {
			// The package starts from a whole zero point at this width only.
			zeros[i] = float32(math.RoundToEven(float64(zeros[i])))
		}
	}
	return inverses, zeros
}

// refine moves the zero points for up to 20 steps, and ends with the first step that started no better than the last.
func (c hqqCodec) refine(in Input, inverses, zeros []float32) {
	const steps = 20
	across, best := in.Cols/c.info.Block, float32(math.Inf(1))
	missed := make([]float64, in.Rows)
	for range steps {
		inRuns(in.Shape, in.Threads, func(run Run) {
			first := run.First * across
			missed[run.First] = kernels.RefineZeros(zeros[first:][:run.Rows*across], inverses[first:], in.Values[run.First*in.Cols:], c.info.Block, c.top())
		})
		var total float64
		for _, sum := range missed {
			total += sum
		}
		mean := float32(total / float64(in.Len()))
		if mean >= best {
			return
		}
		best = mean
	}
}
