package model

import "slices"

var gpt2 = architecture{
	name:       "gpt2",
	converters: map[string]func(*conversion){"gpt2": convertGPT2},
	configure: func(c *configuration) {
		c.CentredNorm, c.Activation = true, GELU
		c.NormEpsilon = float32(c.positive("attention.layer_norm_epsilon"))
	},
	tensors: func(c *configuration) (outer, block []tensorSpec) {
		positions := weight("position_embd", "wpe", c.trainedContext, c.Width)
		positions.exact = true
		conv1D := func(name, source string, rows, cols int) tensorSpec {
			spec := weight(name, source, rows, cols)
			spec.transposed = true
			return spec
		}
		outer = slices.Concat(
			[]tensorSpec{weight("token_embd", "wte", c.Vocabulary, c.Width), positions},
			withBiases("", weight("output_norm", "ln_f", c.Width)),
			[]tensorSpec{head(c)},
		)
		return outer, withBiases("",
			weight("attn_norm", "ln_1", c.Width),
			conv1D("attn_qkv", "attn.c_attn", (c.Heads+2*c.KVHeads)*c.HeadSize, c.Width),
			conv1D("attn_output", "attn.c_proj", c.Width, c.Heads*c.HeadSize),
			weight("ffn_norm", "ln_2", c.Width),
			conv1D("ffn_up", "mlp.c_fc", c.Hidden, c.Width),
			conv1D("ffn_down", "mlp.c_proj", c.Width, c.Hidden),
		)
	},
}

func convertGPT2(c *conversion) {
	c.setDefault("tie_word_embeddings", true)
	c.allow("activation_function", tanhGELUs...)
	c.allow("scale_attn_weights", "true")
	c.forbid("scale_attn_by_inverse_layer_idx", "add_cross_attention")
	width := c.integer("n_embd", 1, maxSize)
	c.put("vocab_size", c.integer("vocab_size", 1, maxSize))
	c.put("context_length", c.integer("n_positions", 1, maxContext))
	c.put("block_count", c.integer("n_layer", 1, maxLayers))
	c.put("embedding_length", width)
	c.put("feed_forward_length", c.integer("n_inner", 1, maxSize, 4*width))
	c.put("attention.head_count", c.integer("n_head", 1, maxSize))
	c.put("attention.layer_norm_epsilon", c.positive("layer_norm_epsilon"))
}

// tanhGELUs are transformers' names for the one function.
var tanhGELUs = []string{"gelu_new", "gelu_pytorch_tanh", "gelu_fast"}
