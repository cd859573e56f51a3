package model

import (
	"math"
	"slices"
	"strings"
)

const (
	// Every sixth layer of Gemma 3 sees all positions.
	gemmaPeriod = 6
	// The 27B model has a scale of attention of its own, and a GGUF tells it only by its depth.
	gemma27BLayers = 62
)

var gemma3 = architecture{
	name: "gemma3",
	converters: map[string]func(*conversion){
		"gemma3_text": convertGemma3,
		"gemma3": func(c *conversion) {
			c.foreign = []string{"vision_tower.", "multi_modal_projector."}
			text := c.object("text_config")
			text.setDefault("tie_word_embeddings", c.flag("tie_word_embeddings", true))
			text.fail(c.err)
			c.settings = text
			convertGemma3(c)
		},
	},
	configure: func(c *configuration) {
		c.Activation, c.EmbeddingScale = GELU, float32(math.Sqrt(float64(c.Width)))
		if len(c.Layers) == gemma27BLayers {
			c.AttentionScale = inverseRoot(float64(c.Width / c.Heads))
		}
		c.readRotary(c.scaledRope(c.positive("rope.freq_base")), gemmaPeriod)
		local := c.plainRope(c.positive("rope.freq_base_swa", defaultRopeBase))
		c.checkRope(local)
		for i, layer := range c.Layers {
			if layer.Window > 0 {
				c.Layers[i].Rope = local
			}
		}
	},
	tensors: func(c *configuration) (outer, block []tensorSpec) {
		outer = llamaOuter(c)
		block = slices.Concat(
			[]tensorSpec{weight("attn_norm", "input_layernorm", c.Width)},
			normedAttention(c),
			[]tensorSpec{
				weight("post_attention_norm", "post_attention_layernorm", c.Width),
				weight("ffn_norm", "pre_feedforward_layernorm", c.Width),
			},
			gatedNetwork(c),
			[]tensorSpec{weight("post_ffw_norm", "post_feedforward_layernorm", c.Width)},
		)
		// A folder stores each norm's weight less one.
		for _, specs := range [][]tensorSpec{outer, block} {
			for i, spec := range specs {
				if strings.HasSuffix(spec.name, "norm.weight") {
					specs[i].offset = 1
				}
			}
		}
		return outer, block
	},
}

// gemmaDefaults are transformers', on which Google's multimodal folders rely.
var gemmaDefaults = map[string]any{
	"vocab_size": 262208, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
	"max_position_embeddings": 131072, "rms_norm_eps": 1e-6, "query_pre_attn_scalar": 256,
	"sliding_window": 4096, "sliding_window_pattern": gemmaPeriod, "tie_word_embeddings": true,
	"rope_theta": 1e6, "rope_local_base_freq": defaultRopeBase,
}

func convertGemma3(c *conversion) {
	for name, value := range gemmaDefaults {
		c.setDefault(name, value)
	}
	c.allow("hidden_activation", tanhGELUs...)
	c.forbid("final_logit_softcapping", "attn_logit_softcapping", "use_bidirectional_attention")
	c.convertSizes()
	c.integer("sliding_window", 1, maxContext) // a null would leave no way to tell the local layers
	c.convertWindow(periodic(c.layers, c.integer("sliding_window_pattern", 1, maxLayers)))
	c.put("attention.scale", inverseRoot(c.positive("query_pre_attn_scalar")))

	byLayerType := c.object("rope_parameters")
	global, local := byLayerType.object("full_attention"), byLayerType.object("sliding_attention")
	byLayerType.forbidOthers()
	c.fail(byLayerType.err)
	if c.has("rope_scaling") {
		c.values[c.key("rope_theta")] = c.holder(global, "rope_theta").positive("rope_theta")
		global = c.object("rope_scaling")
	}
	c.convertRope(global)
	c.put("rope.freq_base_swa", local.positive("rope_theta", c.positive("rope_local_base_freq")))
	local.allow("rope_type", "default")
	local.allow("partial_rotary_factor", "1")
	local.forbidOthers()
	c.fail(local.err)
}
