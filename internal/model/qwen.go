package model

var qwen2 = architecture{
	name:       "qwen2",
	converters: map[string]func(*conversion){"qwen2": convertQwen},
	configure:  configureQwen,
	tensors: func(c *configuration) (outer, block []tensorSpec) {
		q, k, v, output := projections(c)
		return llamaOuter(c), llamaBlock(c, append(withBiases("", q, k, v), output), gatedNetwork(c))
	},
}

var qwen3 = architecture{
	name: "qwen3",
	converters: map[string]func(*conversion){"qwen3": func(c *conversion) {
		c.setDefault("head_dim", 128)
		convertQwen(c)
	}},
	configure: configureQwen,
	tensors: func(c *configuration) (outer, block []tensorSpec) {
		return llamaOuter(c), llamaBlock(c, normedAttention(c), gatedNetwork(c))
	},
}

var qwen3MoE = architecture{
	name:       "qwen3moe",
	converters: map[string]func(*conversion){"qwen3_moe": convertQwen3MoE},
	configure: func(c *configuration) {
		configureQwen(c)
		c.readExperts()
	},
	tensors: func(c *configuration) (outer, block []tensorSpec) {
		return llamaOuter(c), llamaBlock(c, normedAttention(c), experts(c, "mlp", "gate_proj", "up_proj", "down_proj"))
	},
}

func configureQwen(c *configuration) { c.readRotary(c.scaledRope(c.positive("rope.freq_base")), 0) }

// convertQwen gives a window to the layers from max_window_layers on, if it is in use.
func convertQwen(c *conversion) {
	c.convertLlama()
	if c.flag("use_sliding_window", false) {
		c.setDefault("sliding_window", 4096)
		sliding := periodic(c.layers, 0)
		clear(sliding[:min(c.integer("max_window_layers", 0, maxLayers), c.layers)])
		c.convertWindow(sliding)
	}
}

func convertQwen3MoE(c *conversion) {
	c.values["max_window_layers"] = 0 // here a window applies to every layer
	convertQwen(c)
	c.allow("decoder_sparse_step", "1")
	c.forbid("mlp_only_layers")
	c.setDefault("num_experts", c.values["num_local_experts"])
	c.convertExperts("num_experts")
	c.put("expert_feed_forward_length", c.integer("moe_intermediate_size", 1, maxSize))
	c.put("expert_weights_norm", c.flag("norm_topk_prob", false))
}

// normedAttention has a norm on each head of the queries and keys.
func normedAttention(c *configuration) []tensorSpec {
	q, k, v, output := projections(c)
	return append(withBiases("attention_bias", q, k, v, output),
		weight("attn_q_norm", "self_attn.q_norm", c.HeadSize),
		weight("attn_k_norm", "self_attn.k_norm", c.HeadSize),
	)
}
