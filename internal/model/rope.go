package model

import (
	"fmt"
	"math"

	"qeval/codecs"
)

// Each of these tensors divides the frequencies.
const (
	ropeDivisors      = "rope_freqs.weight"
	ropeLongDivisors  = "rope_factors_long.weight"
	ropeShortDivisors = "rope_factors_short.weight"
)

// defaultRopeBase is the base of Llama 1 and 2, whose files do not state it.
const defaultRopeBase = 10000

// plainRope returns the rotation with no scaling.
func (c *configuration) plainRope(base float64) Rope {
	size := c.integer("rope.dimension_count", 2, c.HeadSize, c.HeadSize)
	if size%2 != 0 {
		c.fail(fmt.Errorf("RoPE cannot pair the %d values of a head", size))
	}
	rope := Rope{Frequencies: make([]float32, size/2), Magnitude: 1}
	for i := range rope.Frequencies {
		rope.Frequencies[i] = float32(ropeFrequency(base, i, size/2))
	}
	return rope
}

func ropeFrequency(base float64, pair, pairs int) float64 {
	return math.Pow(base, -float64(pair)/float64(pairs))
}

// scaledRope returns the rotation with all of the file's scaling.
func (c *configuration) scaledRope(base float64) Rope {
	rope := c.plainRope(base)
	c.ignore("rope.scaling.original_context_length")
	switch c.text("rope.scaling.type", "linear") {
	case "none", "longrope":
		c.ignore("rope.scaling.factor")
	case "linear":
		c.stretchLinearly(rope)
	case "yarn":
		c.stretchByYaRN(&rope, base)
	default:
		c.refuse("rope.scaling.type")
	}
	rope.Magnitude *= float32(c.positive("rope.scaling.attn_factor", 1))

	divisors := c.readDivisors(ropeDivisors, rope)
	if long, short := c.readDivisors(ropeLongDivisors, rope), c.readDivisors(ropeShortDivisors, rope); long != nil || short != nil {
		if long == nil || short == nil || divisors != nil {
			c.fail(fmt.Errorf("LongRoPE needs both %s and %s, and no %s", ropeLongDivisors, ropeShortDivisors, ropeDivisors))
		}
		divisors = short
		if c.context > c.originalContext() {
			divisors = long
		}
	}
	for i, divisor := range divisors {
		rope.Frequencies[i] /= divisor
	}
	return rope
}

// checkRope catches settings that are each in range, but absurd together.
func (c *configuration) checkRope(rope Rope) {
	for _, value := range append([]float32{rope.Magnitude}, rope.Frequencies...) {
		if !(value <= math.MaxFloat32) {
			c.fail(fmt.Errorf("the settings of RoPE give a frequency or magnitude of %v", value))
		}
	}
}

func (c *configuration) originalContext() int {
	return c.integer("rope.scaling.original_context_length", 1, maxContext)
}

func (c *configuration) stretchLinearly(rope Rope) {
	factor := c.positive("rope.scale_linear", 1) // the key's older name
	if c.has("rope.scaling.type") || c.has("rope.scaling.factor") {
		factor = c.positive("rope.scaling.factor")
	}
	for i := range rope.Frequencies {
		rope.Frequencies[i] /= float32(factor)
	}
}

// stretchByYaRN (Peng et al., 2023) leaves the pairs that turn often within the original
// context, slows those that turn seldom by the whole factor, and blends those between.
func (c *configuration) stretchByYaRN(rope *Rope, base float64) {
	factor, original := c.positive("rope.scaling.factor"), float64(c.originalContext())
	pairs := float64(len(rope.Frequencies))
	pairTurning := func(turns float64) float64 {
		return pairs * math.Log(original/(2*math.Pi*turns)) / math.Log(base)
	}
	first := max(math.Floor(pairTurning(c.positive("rope.scaling.yarn_beta_fast", 32))), 0)
	last := min(math.Ceil(pairTurning(c.positive("rope.scaling.yarn_beta_slow", 1))), 2*pairs-1)
	for i := range rope.Frequencies {
		slowed := clamp01((float64(i) - first) / max(last-first, 1))
		rope.Frequencies[i] *= float32(1 - slowed + slowed/factor)
	}
	rope.Magnitude = float32(c.positive("rope.scaling.yarn_attn_factor", yarnMagnitude(factor, 1)))
}

func yarnMagnitude(factor, weight float64) float64 { return 1 + 0.1*weight*math.Log(max(factor, 1)) }

func clamp01(x float64) float64 { return min(max(x, 0), 1) }

// readDivisors returns a tensor with an entry for each frequency, or nil if it is absent.
func (c *configuration) readDivisors(name string, rope Rope) []float32 {
	tensor, ok := c.set.Tensor(name)
	if !ok {
		return nil
	}
	spec := tensorSpec{name: name, dims: []int{len(rope.Frequencies)}}
	c.ropeTensors = append(c.ropeTensors, spec)
	if _, err := (stock{name: tensor}).take(name, spec.dims); err != nil {
		c.fail(err)
		return nil
	}
	divisors := codecs.ReadAll(tensor.Matrix)
	for _, divisor := range divisors {
		if !(divisor > 0) {
			c.fail(fmt.Errorf("tensor %s holds %v, but must be positive", name, divisor))
		}
	}
	return divisors
}
