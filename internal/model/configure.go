package model

import (
	"fmt"
	"math"

	"qeval/internal/tensorname"
	"qeval/internal/weights"
)

// A configuration is a Config being read from a GGUF.
type configuration struct {
	Config
	*settings
	set *weights.Set
	// context is how many positions will be run, and trainedContext how many may be.
	context, trainedContext int
	// ropeTensors are those that went into the frequencies.
	ropeTensors []tensorSpec
}

// configure reads the settings of a GGUF, real or converted, and refuses those left over.
func configure(a *architecture, set *weights.Set, context int) (*configuration, error) {
	c := &configuration{settings: newSettings(set.Metadata, a.name+"."), set: set, context: context}
	c.readSizes()
	a.configure(c)
	c.AttentionScale = float32(c.positive("attention.scale", float64(c.AttentionScale)))
	c.allow("attention.causal", "true")
	c.allow("expert_gating_func", "0", "1") // softmax
	c.allow("expert_group_count", "0", "1")
	c.ignore("expert_group_used_count", "pooling_type", "rope.scaling.finetuned", "tensor_data_layout")
	c.forbidOthers()
	return c, c.err
}

func (c *configuration) readSizes() {
	c.trainedContext = c.integer("context_length", 1, maxContext)
	c.Layers = make([]Layer, c.integer("block_count", 1, maxLayers))
	c.Width = c.integer("embedding_length", 1, maxSize)
	c.Heads = c.integer("attention.head_count", 1, maxSize)
	c.KVHeads = c.integer("attention.head_count_kv", 1, c.Heads, c.Heads)
	if c.Heads%c.KVHeads != 0 {
		c.fail(fmt.Errorf("%d query heads cannot share %d key and value heads evenly", c.Heads, c.KVHeads))
	}
	c.HeadSize = c.integer("attention.key_length", 1, maxHeadSize, c.Width/c.Heads)
	c.allow("attention.value_length", fmt.Sprint(c.HeadSize))
	c.EmbeddingScale, c.AttentionScale = 1, inverseRoot(float64(c.HeadSize))

	if embedding, ok := c.set.Tensor(tensorname.Embedding); ok {
		c.Vocabulary = embedding.Shape().Rows
	} else if !c.has("vocab_size") {
		c.fail(fmt.Errorf("tensor %s is missing", tensorname.Embedding))
	}
	c.Vocabulary = c.integer("vocab_size", 1, maxSize, c.Vocabulary)

	hidden := "feed_forward_length"
	if c.has("expert_feed_forward_length") {
		c.ignore(hidden)
		hidden = "expert_feed_forward_length"
	}
	c.Hidden = c.integer(hidden, 1, maxSize)
}

func (c *configuration) readExperts() {
	c.Experts = c.integer("expert_count", 1, maxExperts)
	c.ExpertsUsed = c.integer("expert_used_count", 1, c.Experts)
	c.NormalizeExperts = c.flag("expert_weights_norm", true)
}

// readRotary reads what Llama's descendants share: RMSNorm, RoPE and any sliding window.
// Without a pattern in the file, every period-th layer sees all positions, or none if period is 0.
func (c *configuration) readRotary(rope Rope, period int) {
	c.checkRope(rope)
	c.NormEpsilon = float32(c.positive("attention.layer_norm_rms_epsilon"))
	window := c.integer("attention.sliding_window", 0, maxContext, 0)
	const patternKey = "attention.sliding_window_pattern"
	sliding, listed := c.values[c.key(patternKey)].([]bool)
	if !listed {
		sliding = periodic(len(c.Layers), c.integer(patternKey, 0, maxLayers, period))
	} else if len(sliding) != len(c.Layers) {
		c.fail(fmt.Errorf("%s has %d entries for %d layers", c.key(patternKey), len(sliding), len(c.Layers)))
		return
	}
	for i := range c.Layers {
		c.Layers[i].Rope = rope
		if sliding[i] {
			c.Layers[i].Window = window
		}
	}
}

// periodic says which layers slide when every period-th does not.
func periodic(layers, period int) []bool {
	sliding := make([]bool, layers)
	for i := range sliding {
		sliding[i] = period == 0 || (i+1)%period != 0
	}
	return sliding
}

func inverseRoot(x float64) float32 { return float32(1 / math.Sqrt(x)) }
