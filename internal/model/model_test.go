package model

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"qeval/codecs"
	"qeval/internal/tensorname"
	"qeval/internal/weights"
)

// The logits of the fixtures are checked where they are computed, in internal/transformer.

func checkSameModel(t *testing.T, got, want *Model) {
	t.Helper()
	must(t, want.Mismatch(got))
	if a, b := mustConfig(t, got, 48), mustConfig(t, want, 48); !reflect.DeepEqual(a, b) {
		t.Errorf("got the settings\n%+v, want\n%+v", a, b)
	}
	if !slices.EqualFunc(got.Tensors, want.Tensors, func(a, b weights.Tensor) bool {
		return a.Name == b.Name && slices.Equal(codecs.ReadAll(a), codecs.ReadAll(b))
	}) {
		t.Error("the tensors differ")
	}
}

func TestAFolderSurvivesItsGGUF(t *testing.T) {
	eachFixture(t, func(t *testing.T, name string) {
		folder, prompt := mustOpen(t, fixture(name)), readPrompt(t, name)
		file := mustOpen(t, writeGGUF(t, folder))
		checkSameModel(t, file, folder)
		must(t, file.TokenizerError)
		tokens, _, err := file.Tokenizer.Encode(prompt.Text, false)
		if must(t, err); !slices.Equal(tokens[:len(prompt.Tokens)], prompt.Tokens) {
			t.Errorf("got the tokens %v", tokens)
		}
		for _, tensor := range folder.Tensors {
			exact := len(tensor.Dims) == 1 || tensor.Name == "position_embd.weight" || strings.Contains(tensor.Name, "ffn_gate_inp")
			if stored := tensor.Codec().Info().Name; (stored == "f32") != exact {
				t.Errorf("%s is %s", tensor.Name, stored)
			}
		}
	})
}

func TestSpellingsOfTheSameConfig(t *testing.T) {
	for _, test := range [][3]string{
		{"llama", `{}`, `{"rope_parameters": "omit", "rope_theta": 500, "rope_scaling": null}`},
		{"llama", `{}`, `{"rope_theta": 10000, "rope_scaling": {}}`},
		{"llama", `{}`, `{"head_dim": null, "hidden_act": "omit", "tie_word_embeddings": "omit", "mlp_bias": "omit"}`},
		{"llama", `{"rope_parameters": {"rope_theta": 10000}}`, `{"rope_parameters": "omit"}`},
		{"gpt2", `{}`, `{"n_inner": 128, "tie_word_embeddings": "omit"}`},
		{"mistral", `{"sliding_window": 4096}`, `{"sliding_window": "omit"}`},
		{"mixtral", `{}`, `{"sliding_window": "omit"}`},
		{"qwen2-window", `{}`, `{"layer_types": ["full_attention", "sliding_attention"]}`},
		{"qwen3-moe", `{}`, `{"num_experts": 4, "num_local_experts": "omit"}`},
		{"qwen3-moe", `{}`, `{"num_experts": "omit", "num_local_experts": 4}`},
		{"gemma3", `{}`, `{"rope_parameters": "omit", "rope_theta": 900, "rope_local_base_freq": 70,
			"rope_scaling": {"rope_type": "linear", "factor": 8}, "layer_types": "omit", "sliding_window_pattern": 2}`},
		{"gemma3", `{}`, `{"rope_scaling": {"rope_type": "linear", "factor": 8}}`},
		{"phi3-short", `{}`, `{"rope_parameters": "omit", "rope_theta": 500, "rope_scaling":
			{"type": "su", "short_factor": [1, 1.3, 1.6, 1.9], "long_factor": [1, 2.7, 4.4, 6.1]}}`},
		{"phi3-short", `{"max_position_embeddings": 8192, "original_max_position_embeddings": 4096}`,
			`{"max_position_embeddings": 8192, "original_max_position_embeddings": "omit", "rope_theta": 500, "rope_scaling":
			{"type": "longrope", "short_factor": [1, 1.3, 1.6, 1.9], "long_factor": [1, 2.7, 4.4, 6.1]}}`},
	} {
		t.Run(test[0], func(t *testing.T) {
			checkSameModel(t, mustOpen(t, edited(t, test[0], test[2])), mustOpen(t, edited(t, test[0], test[1])))
		})
	}
}

func TestRefusedConfigs(t *testing.T) {
	for _, test := range [][3]string{
		{"llama", `{"model_type": "mamba"}`, `"mamba"; the known ones are gemma3, gemma3_text, gpt2, llama,`},
		{"llama", `{"quantization_config": {"bits": 4}}`, "quantization_config"},
		{"llama", `{"rms_norm_eps": "omit"}`, "rms_norm_eps is missing"},
		{"llama", `{"hidden_size": "64"}`, "hidden_size must be a whole number"},
		{"llama", `{"num_hidden_layers": 1e9}`, "num_hidden_layers is 1000000000"},
		{"llama", `{"num_key_value_heads": 3}`, "4 query heads cannot share 3"},
		{"llama", `{"hidden_act": "relu"}`, "hidden_act = relu"},
		{"llama", `{"partial_rotary_factor": 0.5}`, "partial_rotary_factor = 0.5"},
		{"llama", `{"rope_parameters": {"rope_type": "default"}}`, "rope_theta is missing"},
		{"llama", `{"rope_parameters": {"rope_theta": 9, "type": "linear", "factor": 1e-44}}`, "frequency or magnitude of +Inf"},
		{"llama", `{"rope_parameters": {"rope_theta": 9, "rope_type": "dynamic"}}`, `RoPE type "dynamic"`},
		{"llama", `{"rope_parameters": {"rope_theta": 9, "mrope_section": [2]}}`, "rope_parameters.mrope_section"},
		{"llama", `{"rope_parameters": {"rope_theta": 9, "type": "yarn", "truncate": false}}`, "truncate = false"},
		{"llama", `{"num_hidden_layers": 3}`, "layers.2.input_layernorm.weight is missing"},
		{"llama", `{"num_hidden_layers": 1}`, "model.layers.1.input_layernorm.weight (and 8 more) would be left unused"},
		{"llama", `{"intermediate_size": 32}`, "gate_proj.weight has the shape [64 64], but the model's settings call for [32 64]"},
		{"llama", `{"attention_bias": true}`, "q_proj.bias is missing"},
		{"llama-linear", `{"mlp_bias": false}`, "down_proj.bias (and 5 more) would be left unused"},
		{"llama-linear", `{"tie_word_embeddings": false}`, "lm_head.weight is missing"},
		{"gpt2", `{"activation_function": "gelu"}`, "activation_function = gelu"},
		{"gpt2", `{"scale_attn_by_inverse_layer_idx": true}`, "scale_attn_by_inverse_layer_idx"},
		{"mistral", `{"rope_parameters": "omit"}`, "rope_theta is missing"},
		{"mixtral", `{"num_local_experts": 5}`, "has the shape [4 32]"},
		{"qwen2-window", `{"layer_types": ["full_attention", "linear_attention"]}`, `"linear_attention"`},
		{"qwen3-moe", `{"mlp_only_layers": [0]}`, "mlp_only_layers"},
		{"gemma3", `{"final_logit_softcapping": 30}`, "final_logit_softcapping"},
		{"gemma3", `{"rope_parameters": {"rope_theta": 5}}`, "rope_parameters.rope_theta"},
		{"phi3-long", `{"head_dim": 16}`, "long_factor has 3 entries for 6"},
	} {
		_, err := Open(t.Context(), edited(t, test[0], test[1]), nil)
		wantError(t, err, test[2])
	}
}

// changedGGUF reopens a fixture as a GGUF with some other keys. A nil value removes one.
func changedGGUF(t *testing.T, name string, changes weights.Metadata, extra ...weights.Tensor) (*Model, error) {
	m := mustOpen(t, fixture(name))
	metadata, err := m.GGUFMetadata()
	must(t, err)
	maps.Copy(metadata, changes)
	return FromSet(&weights.Set{Metadata: metadata, Tensors: append(m.Tensors, extra...)}, name)
}

func renamed(t *testing.T, model, from, to string) weights.Tensor {
	tensor, _ := mustOpen(t, fixture(model)).Tensor(from)
	tensor.Name = to
	return tensor
}

func TestRefusedGGUFs(t *testing.T) {
	for want, changes := range map[string]weights.Metadata{
		`"mamba"; the known ones are gemma3,`: {"general.architecture": "mamba"},
		"importance matrix":                   {"general.type": "imatrix", "general.architecture": nil},
		"adapter":                             {"general.type": "adapter"},
		"layer_norm_rms_epsilon is missing":   {"llama.attention.layer_norm_rms_epsilon": nil},
		"llama.logit_scale = 0.5":             {"llama.logit_scale": float32(0.5)},
		"llama.attention.causal = false":      {"llama.attention.causal": false},
		"head_count_kv must be a whole":       {"llama.attention.head_count_kv": []uint32{2, 2}},
		"llama.rope.scaling.factor is miss":   {"llama.rope.scaling.type": "linear"},
		"blk.2.attn_norm.weight is missing":   {"llama.block_count": uint32(3)},
	} {
		_, err := changedGGUF(t, "llama", changes)
		wantError(t, err, want)
	}
	_, err := changedGGUF(t, "llama", nil, renamed(t, "llama", "output_norm.weight", "blk.0.attn_sub_norm.weight"))
	wantError(t, err, "blk.0.attn_sub_norm.weight would be left unused")
}

func TestGGUFsOfOlderConverters(t *testing.T) {
	m, err := changedGGUF(t, "gpt2", weights.Metadata{"gpt2.vocab_size": nil}, renamed(t, "gpt2", tensorname.Embedding, tensorname.Head))
	must(t, err)
	must(t, mustOpen(t, fixture("gpt2")).Mismatch(m))

	m, err = changedGGUF(t, "llama-linear", weights.Metadata{
		"llama.rope.scaling.type": nil, "llama.rope.scaling.factor": nil, "llama.rope.scale_linear": float32(4),
		"llama.attention.key_length": nil, "llama.expert_count": uint32(0), "llama.expert_used_count": uint32(0),
	})
	must(t, err)
	checkSameModel(t, m, mustOpen(t, fixture("llama-linear")))
}

func TestContext(t *testing.T) {
	m := mustOpen(t, fixture("phi3-short"))
	_, err := m.Config(1025)
	wantError(t, err, "1025 is beyond the 1024")
	frequency := func(context int) float32 { return mustConfig(t, m, context).Layers[0].Rope.Frequencies[1] }
	if ratio := frequency(256) / frequency(257); ratio < 2.07 || ratio > 2.08 {
		t.Errorf("past the original context the frequency falls by %v, want 2.7/1.3", ratio)
	}
}

func TestMismatch(t *testing.T) {
	for _, test := range [][3]string{
		{"llama", "gpt2", "its architecture is gpt2, not llama"},
		{"llama", "mistral", "token_embd.weight has the shape [272 32], not [272 64]"},
		{"mistral", "mixtral", "it lacks tensor blk.0.ffn_gate.weight"},
		{"mistral", "llama-linear", "a further tensor, blk.0.attn_q.bias"},
	} {
		wantError(t, mustOpen(t, fixture(test[0])).Mismatch(mustOpen(t, fixture(test[1]))), test[2])
	}
	folder := edited(t, "llama", `{}`)
	replaceIn(t, filepath.Join(folder, "tokenizer.json"), `"~"`, `"~~"`)
	wantError(t, mustOpen(t, fixture("llama")).Mismatch(mustOpen(t, folder)), `"~" against "~~"`)
}

func replaceIn(t *testing.T, path, from, to string) {
	data, err := os.ReadFile(path)
	must(t, err)
	if !bytes.Contains(data, []byte(from)) {
		t.Fatalf("%s has no %s", path, from)
	}
	must(t, os.WriteFile(path, bytes.Replace(data, []byte(from), []byte(to), 1), 0o644))
}

func TestTokenizerIsOptional(t *testing.T) {
	folder := edited(t, "llama", `{}`)
	must(t, os.Remove(filepath.Join(folder, "tokenizer.json")))
	m := mustOpen(t, folder)
	wantError(t, m.TokenizerError, "no tokenizer.json")
	must(t, mustOpen(t, fixture("llama")).Mismatch(m))
	_, err := m.GGUFMetadata()
	wantError(t, err, "no tokenizer.json")
}

// The 1B Gemma 3 has one more token than its embedding has rows.
func TestAddedTokenBeyondTheEmbedding(t *testing.T) {
	folder := edited(t, "gemma3", `{}`)
	added := `}],"normalizer"`
	for id := 272; id >= 270; id-- {
		added = fmt.Sprintf(`},{"id":%d,"content":"<%d>","special":true`, id, id) + added
	}
	replaceIn(t, filepath.Join(folder, "tokenizer.json"), `}],"normalizer"`, added)
	m := mustOpen(t, folder)
	must(t, m.TokenizerError)
	tokens, _, err := m.Tokenizer.Encode("<271><272>", true)
	if must(t, err); len(tokens) != 6 || slices.Max(tokens) != 271 {
		t.Errorf("got the tokens %v", tokens)
	}
	must(t, m.Mismatch(mustOpen(t, writeGGUF(t, m))))

	replaceIn(t, filepath.Join(folder, "tokenizer.json"), `"vocab":{`, `"vocab":{"beyond":272,`)
	wantError(t, mustOpen(t, folder).TokenizerError, "273 tokens, but the embedding only 272 rows")
}
