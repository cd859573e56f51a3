package model

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"qeval/internal/weights"
)

func TestNamesOfOneFolder(t *testing.T) {
	want := mustOpen(t, fixture("llama"))
	for _, path := range append([]string{filepath.Join(fixture("llama"), configFile), fixture("llama") + "/"}, want.Paths...) {
		m := mustOpen(t, path)
		checkSameModel(t, m, want)
		if m.Name != "llama" {
			t.Errorf("%s is named %q", path, m.Name)
		}
	}
}

func TestANamedFileIsTheOneRead(t *testing.T) {
	folder := edited(t, "mistral", `{}`)
	other, err := os.ReadFile(filepath.Join(fixture("mistral"), "model.safetensors"))
	must(t, err)
	path := filepath.Join(folder, "tuned.safetensors")
	must(t, os.WriteFile(path, other, 0o644))
	if m := mustOpen(t, path); !reflect.DeepEqual(m.Paths, []string{path}) {
		t.Errorf("read %v", m.Paths)
	}
}

func TestDisplayName(t *testing.T) {
	for spec, want := range map[string]string{
		"hf:owner/name":                         "owner/name",
		"hub/models--owner--name/snapshots/abc": "owner/name",
		"big-00002-of-00003.gguf":               "big.gguf",
	} {
		if got := displayName(spec, spec); got != want {
			t.Errorf("%s is named %q, want %q", spec, got, want)
		}
	}
}

func TestWhatIsNotAModel(t *testing.T) {
	open := func(path string) error {
		_, err := Open(t.Context(), path, nil)
		return err
	}
	wantError(t, open("owner/name"), "hf:OWNER/NAME")
	wantError(t, open(filepath.Join(fixture("gpt2"), "logits.npy")), "bare tensors")

	folder := edited(t, "gpt2", `{}`)
	config := filepath.Join(folder, configFile)
	for text, want := range map[string]string{"<html>": "HTML page", "[]": "not a JSON object", "null": "model_type is missing"} {
		must(t, os.WriteFile(config, []byte(text), 0o644))
		wantError(t, open(folder), want)
	}
	must(t, os.Rename(config, filepath.Join(folder, adapterFile)))
	wantError(t, open(folder), "adapter")

	m := mustOpen(t, fixture("gpt2"))
	m.Metadata["general.type"] = "imatrix"
	_, err := OpenWeights(t.Context(), writeGGUF(t, m), nil)
	wantError(t, err, "importance matrix")
}

// converted converts a fixture after change has had its tensors.
func converted(t *testing.T, name string, change func(*weights.Set)) (*weights.Set, error) {
	set, err := OpenWeights(t.Context(), fixture(name), nil)
	must(t, err)
	t.Cleanup(func() { must(t, set.Close()) })
	config, err := readConfig(filepath.Join(fixture(name), configFile))
	must(t, err)
	change(set)
	return set, convert(set, config)
}

func copying(from, to string) func(*weights.Set) {
	return func(set *weights.Set) {
		tensor, _ := set.Tensor(from)
		tensor.Name = to
		set.Tensors = append(set.Tensors, tensor)
	}
}

func TestCheckpointsOfOneModel(t *testing.T) {
	renaming := func(from, to string) func(*weights.Set) {
		return func(set *weights.Set) {
			for i := range set.Tensors {
				set.Tensors[i].Name = strings.Replace(set.Tensors[i].Name, from, to, 1)
			}
		}
	}
	for name, change := range map[string]func(*weights.Set){
		"no prefix":      renaming("transformer.", ""),
		"only the head":  renaming("transformer.wte", "lm_head"),
		"a tied copy":    copying("transformer.wte.weight", "lm_head.weight"),
		"a causal mask ": copying("transformer.wpe.weight", "transformer.h.0.attn.bias"),
	} {
		t.Run(name, func(t *testing.T) {
			set, err := converted(t, "gpt2", change)
			must(t, err)
			m, err := FromSet(set, name)
			must(t, err)
			checkSameModel(t, m, mustOpen(t, fixture("gpt2")))
		})
	}
	_, err := converted(t, "gpt2", copying("transformer.wpe.weight", "wpe.weight"))
	wantError(t, err, "are the same weight")
	_, err = converted(t, "gpt2", copying("transformer.wpe.weight", "h.0.attn.c_attn.lora_A.weight"))
	wantError(t, err, "adapter")
}

func TestAHeadThatDiffersIsNotTied(t *testing.T) {
	m := mustOpen(t, edited(t, "mistral", `{"tie_word_embeddings": true}`))
	checkSameModel(t, m, mustOpen(t, fixture("mistral")))
}

func TestLicence(t *testing.T) {
	for card, want := range map[string]weights.Metadata{
		"---\nlanguage: en\nlicense: mit # note\n---\nlicense: no": {"general.license": "mit"},
		"---\nlicense:\n- \"apache-2.0\"\n---":                     {"general.license": "apache-2.0"},
		"---\nlicense:\ntags: [a]\n---":                            {},
		"license: mit\n":                                           {},
		"---\nlicense: other\nlicense_name: 'own'\nlicense_link: >-\n  LICENSE.md\n---": {
			"general.license": "other", "general.license.name": "own", "general.license.link": "LICENSE.md",
		},
	} {
		folder := edited(t, "gpt2", `{}`)
		must(t, os.WriteFile(filepath.Join(folder, "README.md"), []byte(card), 0o644))
		got := weights.Metadata{}
		for key, value := range mustOpen(t, folder).Metadata {
			if strings.HasPrefix(key, "general.license") {
				got[key] = value
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %v", card, got)
		}
	}
}

// FuzzSettings reads JSON as a config.json, and as a GGUF's metadata, over a fixture's tensors.
func FuzzSettings(f *testing.F) {
	var stored, converted []*weights.Set
	for i, name := range []string{"gpt2", "llama-llama3", "llama-yarn", "gemma3-multimodal", "qwen3-moe", "phi3-long"} {
		set, err := weights.Open(fixture(name))
		must(f, err)
		defer set.Close()
		m := mustOpen(f, fixture(name))
		stored, converted = append(stored, set), append(converted, m.Set)
		config, err := os.ReadFile(filepath.Join(fixture(name), configFile))
		must(f, err)
		metadata, err := json.Marshal(m.Metadata)
		must(f, err)
		f.Add(uint(i), config)
		f.Add(uint(i), metadata)
	}
	f.Fuzz(func(t *testing.T, which uint, text []byte) {
		var values weights.Metadata
		if json.Unmarshal(text, &values) != nil {
			return
		}
		which %= uint(len(stored))
		set := &weights.Set{Tensors: stored[which].Tensors}
		if convert(set, values) != nil {
			set = &weights.Set{Metadata: values, Tensors: converted[which].Tensors}
		}
		if m, err := check(set, "fuzzed"); err == nil {
			mustConfig(t, m, m.TrainedContext)
		}
	})
}
