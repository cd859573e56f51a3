package model

import "slices"

var phi3 = architecture{
	name:       "phi3",
	converters: map[string]func(*conversion){"phi3": convertPhi3},
	configure: func(c *configuration) {
		c.readRotary(c.scaledRope(c.positive("rope.freq_base", defaultRopeBase)), 0)
	},
	tensors: func(c *configuration) (outer, block []tensorSpec) {
		_, _, _, output := projections(c)
		qkv := weight("attn_qkv", "self_attn.qkv_proj", (c.Heads+2*c.KVHeads)*c.HeadSize, c.Width)
		return llamaOuter(c), llamaBlock(c, []tensorSpec{qkv, output}, []tensorSpec{
			weight("ffn_up", "mlp.gate_up_proj", 2*c.Hidden, c.Width),
			weight("ffn_down", "mlp.down_proj", c.Width, c.Hidden),
		})
	},
}

func convertPhi3(c *conversion) {
	c.convertSizes()
	c.allow("hidden_act", "silu", "swish")
	c.convertWindow(periodic(c.layers, 0))
	rope := c.ropeSettings()
	if slices.Contains([]string{"su", "yarn"}, ropeType(rope)) { // LongRoPE's names in the first releases
		rope.values[rope.key("rope_type")] = "longrope"
	}
	if !rope.has(originalContextKey) {
		c.setDefault(originalContextKey, 4096)
	}
	share := c.holder(rope, "partial_rotary_factor").positive("partial_rotary_factor", 1)
	c.convertPartialRope(rope, int(min(share, 1)*float64(c.headSize)))
}
