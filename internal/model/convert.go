package model

import (
	"fmt"
	"slices"

	"qeval/internal/weights"
)

// A conversion turns a Hugging Face model into the GGUF that llama.cpp's converter would write.
type conversion struct {
	// settings are those of config.json.
	*settings
	architecture *architecture
	out          weights.Set
	// foreign are the prefixes of tensors that are no part of the language model.
	foreign []string

	layers, headSize, context int
}

// convert replaces the tensors of a folder with views of them, and gives it metadata.
func convert(set *weights.Set, config weights.Metadata) error {
	if err := checkKind(set); err != nil {
		return err
	}
	c, err := convertConfig(config)
	if err != nil {
		return fmt.Errorf("config.json: %w", err)
	}
	configured, err := configure(c.architecture, &c.out, 1)
	if err != nil {
		return fmt.Errorf("config.json: %w", err)
	}
	if err := c.convertTensors(set.Tensors, c.architecture.specs(configured)); err != nil {
		return err
	}
	set.Metadata, set.Tensors = c.out.Metadata, c.out.Tensors
	return nil
}

func convertConfig(config weights.Metadata) (*conversion, error) {
	for _, key := range []string{"quantization_config", "quantization"} {
		if config.Has(key) {
			return nil, fmt.Errorf("it has a %s, and such packed weights cannot be read; dequantize the model, or use a GGUF of it", key)
		}
	}
	modelType, err := config.String("model_type")
	if err != nil {
		return nil, err
	}
	c := &conversion{settings: newSettings(config, "")}
	if c.architecture, err = findModelType(modelType); err != nil {
		return nil, err
	}
	c.out.Metadata = weights.Metadata{"general.architecture": c.architecture.name, "general.type": "model"}
	c.architecture.converters[modelType](c)
	c.allow("is_causal", "true")
	c.forbid("per_layer_config")
	return c, c.err
}

// put sets one of the architecture's keys, with numbers in the types that llama.cpp requires.
func (c *conversion) put(name string, value any) {
	switch number := value.(type) {
	case int:
		value = uint32(number)
	case float64:
		value = float32(number)
	}
	c.out.Metadata[c.architecture.name+"."+name] = value
}

// convertSizes writes what Llama's descendants share, but for RoPE.
func (c *conversion) convertSizes() {
	width, heads := c.integer("hidden_size", 1, maxSize), c.integer("num_attention_heads", 1, maxSize)
	c.layers = c.integer("num_hidden_layers", 1, maxLayers)
	c.headSize = c.integer("head_dim", 1, maxHeadSize, width/heads)
	c.context = c.integer("max_position_embeddings", 1, maxContext)
	c.put("vocab_size", c.integer("vocab_size", 1, maxSize))
	c.put("context_length", c.context)
	c.put("block_count", c.layers)
	c.put("embedding_length", width)
	c.put("feed_forward_length", c.integer("intermediate_size", 1, maxSize))
	c.put("attention.head_count", heads)
	c.put("attention.head_count_kv", c.integer("num_key_value_heads", 1, heads, heads))
	c.put("attention.key_length", c.headSize)
	c.put("attention.value_length", c.headSize)
	c.put("attention.layer_norm_rms_epsilon", c.positive("rms_norm_eps"))
}

// convertWindow writes the sliding window. Unless layer_types lists the layers that slide, they are sliding.
func (c *conversion) convertWindow(sliding []bool) {
	if c.has("layer_types") {
		sliding = c.layerTypes()
	}
	if !c.has("sliding_window") || !slices.Contains(sliding, true) {
		return
	}
	c.put("attention.sliding_window", c.integer("sliding_window", 1, maxContext))
	if period := slices.Index(sliding, false) + 1; slices.Equal(sliding, periodic(c.layers, period)) {
		c.put("attention.sliding_window_pattern", period)
	} else {
		c.put("attention.sliding_window_pattern", sliding)
	}
}

func (c *conversion) layerTypes() (sliding []bool) {
	for _, kind := range read(c.settings, "layer_types", c.values.Strings, nil) {
		if kind != "sliding_attention" && kind != "full_attention" {
			c.fail(fmt.Errorf("the layer type %q is not implemented", kind))
		}
		sliding = append(sliding, kind == "sliding_attention")
	}
	if len(sliding) != c.layers {
		c.fail(fmt.Errorf("layer_types has %d entries for %d layers", len(sliding), c.layers))
	}
	return sliding
}

func (c *conversion) convertExperts(countKey string) {
	c.put("expert_count", c.integer(countKey, 1, maxExperts))
	c.put("expert_used_count", c.integer("num_experts_per_tok", 1, maxExperts))
}
