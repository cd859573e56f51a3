package model

// convertMistral writes a Llama with a sliding window, in keys that llama.cpp passes over.
func convertMistral(c *conversion) {
	c.setDefault("sliding_window", 4096)
	c.forbid("layer_types") // transformers would ignore it for this model type
	c.convertLlama()
	c.convertWindow(periodic(c.layers, 0))
}

func convertMixtral(c *conversion) {
	c.setDefault("sliding_window", nil)
	convertMistral(c)
	c.convertExperts("num_local_experts")
}
