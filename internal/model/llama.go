package model

import "slices"

// llama also covers Mistral and Mixtral, as it does in llama.cpp.
var llama = architecture{
	name: "llama",
	converters: map[string]func(*conversion){
		"llama": func(c *conversion) {
			if !c.has("rope_parameters") {
				c.setDefault("rope_theta", defaultRopeBase)
			}
			c.convertLlama()
		},
		"mistral": convertMistral,
		"mixtral": convertMixtral,
	},
	configure: func(c *configuration) {
		rope := c.scaledRope(c.positive("rope.freq_base", defaultRopeBase))
		rope.Neighbours = true
		c.readRotary(rope, 0)
		if c.integer("expert_count", 0, maxExperts, 0) > 0 {
			c.readExperts()
		}
	},
	tensors: func(c *configuration) (outer, block []tensorSpec) {
		q, k, v, output := projections(c)
		q.halvedHead, k.halvedHead = c.HeadSize, c.HeadSize
		feedForward := withBiases("mlp_bias", gatedNetwork(c)...)
		if c.Experts > 0 {
			feedForward = experts(c, "block_sparse_moe", "w1", "w3", "w2")
		}
		return llamaOuter(c), llamaBlock(c, withBiases("attention_bias", q, k, v, output), feedForward)
	},
}

func (c *conversion) convertLlama() {
	c.convertSizes()
	c.convertRope(c.ropeSettings())
	c.allow("hidden_act", "silu", "swish")
	c.forbid("rope_interleaved")
}

func llamaOuter(c *configuration) []tensorSpec {
	return []tensorSpec{
		weight("token_embd", "embed_tokens", c.Vocabulary, c.Width),
		weight("output_norm", "norm", c.Width),
		head(c),
	}
}

// llamaBlock puts a norm before each half of a block.
func llamaBlock(c *configuration, attention, feedForward []tensorSpec) []tensorSpec {
	return slices.Concat(
		[]tensorSpec{weight("attn_norm", "input_layernorm", c.Width)}, attention,
		[]tensorSpec{weight("ffn_norm", "post_attention_layernorm", c.Width)}, feedForward,
	)
}

func projections(c *configuration) (q, k, v, output tensorSpec) {
	return weight("attn_q", "self_attn.q_proj", c.Heads*c.HeadSize, c.Width),
		weight("attn_k", "self_attn.k_proj", c.KVHeads*c.HeadSize, c.Width),
		weight("attn_v", "self_attn.v_proj", c.KVHeads*c.HeadSize, c.Width),
		weight("attn_output", "self_attn.o_proj", c.Width, c.Heads*c.HeadSize)
}

func gatedNetwork(c *configuration) []tensorSpec {
	return []tensorSpec{
		weight("ffn_gate", "mlp.gate_proj", c.Hidden, c.Width),
		weight("ffn_up", "mlp.up_proj", c.Hidden, c.Width),
		weight("ffn_down", "mlp.down_proj", c.Width, c.Hidden),
	}
}

// experts declares a router and stacks of gated networks, given their names in a folder.
func experts(c *configuration, module, gate, up, down string) []tensorSpec {
	router := weight("ffn_gate_inp", module+".gate", c.Experts, c.Width)
	router.exact = true
	expert := module + ".experts.%d."
	return []tensorSpec{
		router,
		weight("ffn_gate_exps", expert+gate, c.Experts, c.Hidden, c.Width),
		weight("ffn_up_exps", expert+up, c.Experts, c.Hidden, c.Width),
		weight("ffn_down_exps", expert+down, c.Experts, c.Width, c.Hidden),
	}
}
