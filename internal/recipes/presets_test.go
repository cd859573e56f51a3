package recipes

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"qeval/internal/tensorname"
	"qeval/internal/weights"
)

// answersFile holds what llama-quantize --dry-run chose. The test under the peer tag writes it.
const answersFile = "testdata/llama-quantize.txt"

const requiresKey = "requires importance"

var oracleModels = []struct {
	name string
	shape
}{
	{"plain", shape{layers: 32}},
	{"shallow tied", shape{layers: 3, tied: true, kvHeads: 4}},
	{"grouped", shape{layers: 22, kvHeads: 2}},
	{"576 wide", shape{layers: 10, width: 576}},
	{"576 wide tied", shape{layers: 30, width: 576, tied: true, kvHeads: 2}},
	{"gpt2", shape{architecture: "gpt2", layers: 12, width: 768, tied: true, fused: true}},
	{"2 experts", shape{layers: 9, experts: 2}},
	{"8 experts", shape{layers: 17, experts: 8, kvHeads: 2}},
	{"16 experts and a shared one", shape{layers: 8, experts: 16, more: []string{"ffn_up_shexp", "ffn_down_shexp"}}},
	{"70B", shape{layers: 80, kvHeads: 1}},
	{"72B", shape{architecture: "qwen2", layers: 80}},
	{"falcon", shape{architecture: "falcon", layers: 16, fused: true}},
	{"hybrid", shape{layers: 27, attentionEvery: 3}},
	{"other tensors", shape{layers: 1, more: []string{
		"attn_kv_b", "attn_q_a", "attn_q_a_norm", "ssm_in", "ssm_conv1d", "shortconv.conv", "laurel_l",
		"altup_router", "time_mix_w1", "time_mix_key", "time_mix_decay_w2", "attn_rel_b",
	}}},
}

// answers describes every preset on every model, with a further line where importance changes it.
// Ask returns the type of each tensor, or nil where it has no answer. Under the name requiresKey
// it puts "!" if the preset is refused for want of importance.
func answers(ask func(model string, set *weights.Set, preset string, hasImportance bool) map[string]string) []string {
	var lines []string
	for _, model := range oracleModels {
		set := model.set()
		lines = append(lines, "# "+model.name)
		for _, p := range presets {
			without, with := ask(model.name, set, p.name, false), ask(model.name, set, p.name, true)
			if without != nil {
				lines = append(lines, p.name+without[requiresKey]+": "+summary(set, without))
			}
			delete(without, requiresKey)
			if !maps.Equal(with, without) {
				lines = append(lines, p.name+" with importance: "+summary(set, with))
			}
		}
	}
	return lines
}

// summary groups the kinds of tensors by their types through the layers, with runs counted.
// It leaves out those in f32, as all were.
func summary(set *weights.Set, types map[string]string) string {
	byKind := map[string][]string{}
	for _, t := range set.Tensors {
		kind, _ := tensorname.Place(t.Name)
		byKind[kind] = append(byKind[kind], types[t.Name])
	}
	groups := map[string][]string{}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		var runs []string
		for rest := byKind[kind]; len(rest) > 0; {
			n := len(rest)
			if change := slices.IndexFunc(rest, func(name string) bool { return name != rest[0] }); change >= 0 {
				n = change
			}
			if n == 1 || n == len(byKind[kind]) {
				runs = append(runs, rest[0])
			} else {
				runs = append(runs, fmt.Sprintf("%d*%s", n, rest[0]))
			}
			rest = rest[n:]
		}
		key := strings.Join(runs, ",")
		groups[key] = append(groups[key], strings.NewReplacer("attn_", "a.", "ffn_", "").Replace(kind))
	}
	delete(groups, "f32")
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(groups)) {
		parts = append(parts, strings.Join(groups[key], ",")+"="+key)
	}
	return strings.Join(parts, " ")
}

func compareWithAnswers(t *testing.T, got []string) {
	t.Helper()
	text, err := os.ReadFile(answersFile)
	if err != nil {
		t.Fatal(err)
	}
	want, model := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n"), ""
	if len(got) != len(want) {
		t.Errorf("%d lines, want %d", len(got), len(want))
	}
	for i := range min(len(got), len(want)) {
		if strings.HasPrefix(want[i], "#") {
			model = want[i]
		}
		if got[i] != want[i] {
			t.Fatalf("%s\n got %s\nwant %s", model, got[i], want[i])
		}
	}
}

func TestPresetsChooseAsLlamaQuantizeDid(t *testing.T) {
	compareWithAnswers(t, answers(func(model string, set *weights.Set, preset string, hasImportance bool) map[string]string {
		if preset == "q1_0" && strings.HasPrefix(model, "576") {
			return nil // llama-quantize has no fallback for q1_0, and stops.
		}
		plan, err := planOf(presetPrefix+preset, set, hasImportance)
		if err != nil {
			t.Fatal(err)
		}
		types := typesOf(plan)
		if !hasImportance && plan.RequiresImportance() {
			types[requiresKey] = "!"
		}
		return types
	}))
}
