package model

import (
	"fmt"
	"math"

	"qeval/codecs"
	"qeval/internal/weights"
)

// ropeSettings returns the object that describes RoPE, in the form of transformers 4 or 5.
func (c *conversion) ropeSettings() *settings {
	if scaling := c.object("rope_scaling"); len(scaling.values) > 0 {
		return scaling
	}
	return c.object("rope_parameters")
}

// holder returns where a setting of RoPE is: in its object, or else beside it.
func (c *conversion) holder(rope *settings, name string) *settings {
	if rope.has(name) {
		return rope
	}
	return c.settings
}

// convertRope writes the rotation of the whole of each head.
func (c *conversion) convertRope(rope *settings) {
	c.holder(rope, "partial_rotary_factor").allow("partial_rotary_factor", "1")
	c.convertPartialRope(rope, c.headSize)
}

// convertPartialRope writes the rotation of the first size values of each head.
func (c *conversion) convertPartialRope(rope *settings, size int) {
	base := c.holder(rope, "rope_theta").positive("rope_theta")
	c.put("rope.freq_base", base)
	c.put("rope.dimension_count", size)
	rope.ignore("type", "finetuned", originalContextKey)
	switch kind := ropeType(rope); kind {
	case "default":
	case "linear":
		c.put("rope.scaling.type", kind)
		c.put("rope.scaling.factor", rope.positive("factor"))
	case "llama3":
		c.convertLlama3(rope, base, size/2)
	case "yarn":
		c.convertYaRN(rope)
	case "longrope":
		c.convertLongRope(rope, size/2)
	default:
		rope.fail(fmt.Errorf("the RoPE type %q is not implemented; the known ones are default, linear, llama3, longrope and yarn", kind))
	}
	rope.forbidOthers()
	c.fail(rope.err)
}

func ropeType(rope *settings) string { return rope.text("rope_type", rope.text("type", "default")) }

const originalContextKey = "original_max_position_embeddings"

// originalContext is the context before scaling. As in transformers, the outer key wins.
func (c *conversion) originalContext(rope *settings) int {
	return c.integer(originalContextKey, 1, maxContext, rope.integer(originalContextKey, 1, maxContext, c.context))
}

// convertLlama3 blends each frequency by how many turns it makes in the original context.
func (c *conversion) convertLlama3(rope *settings, base float64, pairs int) {
	factor, original := rope.positive("factor"), float64(c.originalContext(rope))
	few, many := rope.positive("low_freq_factor"), rope.positive("high_freq_factor")
	divisors := make([]float64, pairs)
	for i := range divisors {
		turns := original * ropeFrequency(base, i, pairs) / (2 * math.Pi)
		kept := clamp01((turns - few) / max(many-few, 0))
		divisors[i] = 1 / (kept + (1-kept)/factor)
	}
	c.addVector(ropeDivisors, divisors)
}

func (c *conversion) convertYaRN(rope *settings) {
	original := c.originalContext(rope)
	factor := rope.positive("factor", float64(c.context)/float64(original))
	rope.allow("truncate", "true")
	c.put("rope.scaling.type", "yarn")
	c.put("rope.scaling.factor", factor)
	c.put("rope.scaling.original_context_length", original)
	for _, name := range []string{"beta_fast", "beta_slow"} {
		if rope.has(name) {
			c.put("rope.scaling.yarn_"+name, rope.positive(name))
		}
	}
	usual := yarnMagnitude(factor, 1)
	magnitude := usual
	if rope.has("mscale") && rope.has("mscale_all_dim") {
		magnitude = yarnMagnitude(factor, rope.positive("mscale")) / yarnMagnitude(factor, rope.positive("mscale_all_dim"))
	}
	if magnitude = rope.positive("attention_factor", magnitude); magnitude != usual {
		c.put("rope.scaling.attn_factor", magnitude/usual)
	}
}

func (c *conversion) convertLongRope(rope *settings, pairs int) {
	original := c.originalContext(rope)
	factor := rope.positive("factor", float64(c.context)/float64(original))
	magnitude := math.Sqrt(1 + math.Log(max(factor, 1))/math.Log(float64(original)))
	c.put("rope.scaling.original_context_length", original)
	c.put("rope.scaling.attn_factor", rope.positive("attention_factor", magnitude))
	for _, list := range [][2]string{{"long_factor", ropeLongDivisors}, {"short_factor", ropeShortDivisors}} {
		divisors := read(rope, list[0], rope.values.Floats, nil)
		if len(divisors) != pairs {
			rope.fail(fmt.Errorf("%s has %d entries for %d frequencies", rope.key(list[0]), len(divisors), pairs))
		}
		c.addVector(list[1], divisors)
	}
}

func (c *conversion) addVector(name string, values []float64) {
	matrix := codecs.Floats{Size: codecs.Shape{Rows: 1, Cols: len(values)}}
	for _, value := range values {
		matrix.Values = append(matrix.Values, float32(value))
	}
	c.out.Tensors = append(c.out.Tensors, weights.Tensor{Name: name, Dims: []int{len(values)}, Matrix: matrix})
}
