package recipes

import (
	"errors"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"qeval/internal/weights"
)

// changes lists the tensors that a format stores otherwise than base does.
func changes(t *testing.T, set *weights.Set, base, rules string) string {
	t.Helper()
	before, after := typesOf(mustPlan(t, base, set)), typesOf(mustPlan(t, base+"+"+rules, set))
	var changed []string
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if after[name] != before[name] {
			changed = append(changed, strings.TrimSuffix(name, ".weight")+"="+after[name])
		}
	}
	return strings.Join(changed, " ")
}

func TestRulesChangeWhatTheyMatchAndNothingElse(t *testing.T) {
	file := "recipe:" + saved(t, "r", `blk\.0\.attn_v=q5_0 blk\.1\.attn_v=q5_0 head=q5_0`)
	for _, test := range []struct {
		tied              bool
		base, rules, want string
	}{
		{false, "q4_k_m", `blk\.0\.attn_v=f16`, "blk.0.attn_v=f16"},
		{false, "q4_k_m", "ffn_up@2-=q8_0", "blk.2.ffn_up=q8_0 blk.3.ffn_up=q8_0"},
		{false, "q4_k_m", "ffn_up@last=q8_0+ffn_gate@first=stored", "blk.0.ffn_gate=f32 blk.3.ffn_up=q8_0"},
		{false, "q4_k_m", "attn_q@1=f16+attn_[qk]@1=q8_0", "blk.1.attn_k=q8_0 blk.1.attn_q=f16"},
		{false, "q4_k_m", "ffn@0=q8_0", "blk.0.ffn_down=q8_0 blk.0.ffn_gate=q8_0 blk.0.ffn_up=q8_0"},
		{false, "q4_k_m", "^(output|token)=q5_0+head=q4_0", "output=q4_0 token_embd=q5_0"},
		{false, "q4_k_m", file + "+attn_v@0=f16+^output=f16", "blk.0.attn_v=f16 blk.1.attn_v=q5_0 output=f16"},
		{false, "preset:f16", "attn_k@3=q4_0", "blk.3.attn_k=q4_0"},
		{false, "blocks:q8_0", "embedding=q4_0", "token_embd=q4_0"},
		{true, "blocks:q8_0", "head=q4_0", "token_embd=q4_0"},
		{true, "q4_k_m", "head=f16+embedding=f16", "token_embd=f16"},
	} {
		if got := changes(t, shape{layers: 4, tied: test.tied}.set(), test.base, test.rules); got != test.want {
			t.Errorf("%s+%s: got %s, want %s", test.base, test.rules, got, test.want)
		}
	}
}

func TestNoRuleIsIgnored(t *testing.T) {
	set := shape{layers: 4, experts: 2, tied: true}.set()
	for rules, want := range map[string]string{
		"attn_z=f16":                             "matches no tensor; the model has 4 layers, and the matrices blk.N.attn_k.weight, ",
		"attn_v@4-=f16":                          "matches no tensor",
		"gate_inp=q8_0":                          "never quantized, such as blk.0.ffn_gate_inp.weight",
		"attn=q8_0+attn_v=f16":                   "rule attn_v=f16 has no effect",
		"head=q8_0+embedding=q4_0":               "embedding is also its head",
		"recipe:" + saved(t, "r", "\nffn_x=f16"): "r:2: rule ffn_x=f16 matches no tensor",
		"attn_v=pow2:exponents=" + saved(t, "e", `{"blk.0.attn_k.weight": -9}`): `no tensor named "blk.0.attn_k.weight"`,
	} {
		_, err := planOf("q4_k_m+"+rules, set, true)
		wantError(t, rules, err, want)
	}
}

func TestTotals(t *testing.T) {
	plan := mustPlan(t, "q4_k", shape{layers: 1, width: 576, tied: true}.set())
	// Six matrices fall back to q5_0, with 22 bytes for 32 weights. Only ffn_down is q4_k, with 144 for 256.
	const narrow, wide, floats = 6 * testRows * 576, testRows * 512, (2*testRows + 2) * 576
	const blockBytes = narrow/32*22 + wide/256*144
	if want := blockBytes + 4*floats; plan.Bytes != want || plan.Embedding != "f32" || plan.Head != "f32" {
		t.Errorf("got %d bytes, with %s and %s; want %d, with f32", plan.Bytes, plan.Embedding, plan.Head, want)
	}
	for name, pair := range map[string][2]float64{
		"block bits": {plan.BlockBits, 8.0 * blockBytes / (narrow + wide)},
		"bits":       {plan.Bits, 8.0 * (blockBytes + 4*floats) / (narrow + wide + floats)},
		"fallback":   {plan.FallbackShare, 1.0 * narrow / (narrow + wide)},
	} {
		if math.Abs(pair[0]-pair[1]) > 1e-12 {
			t.Errorf("%s: got %v, want %v", name, pair[0], pair[1])
		}
	}
}

func TestACodecThatHoldsNothingIsRefused(t *testing.T) {
	set := shape{layers: 2, width: 576}.set()
	set.Tensors = slices.DeleteFunc(set.Tensors, func(t weights.Tensor) bool { return strings.Contains(t.Name, "down") })
	for _, format := range []string{"q4_k", "q8_0+attn_v=q6_k"} {
		if _, err := planOf(format, set, true); !errors.Is(err, ErrUnused) {
			t.Errorf("%s: got %v", format, err)
		}
	}
	if share := mustPlan(t, "q4_k_m+head=stored", set).FallbackShare; share != 1 {
		t.Errorf("the preset's share is %v", share)
	}
}

func TestAPresetNeedsTheDepth(t *testing.T) {
	set := shape{layers: 2}.set()
	delete(set.Metadata, "llama.block_count")
	_, err := planOf("q4_k_m", set, true)
	wantError(t, "no depth", err, "llama.block_count is missing")
}

func TestKeys(t *testing.T) {
	set := shape{layers: 2}.set()
	key := func(format string) string { return mustPlan(t, format, set).Key() }
	if key("q8_0") != key("stored+blk=q8_0") || key("f32") != key("copy") {
		t.Error("equal plans have different keys")
	}
	if key("q8_0") == key("q8_0+attn_v@1=f16") || key("q8_0+attn_v@0=f16") == key("q8_0+attn_v@1=f16") {
		t.Error("different plans share a key")
	}
	path := saved(t, "e", `{"blk.0.attn_k.weight": -9}`)
	before := key("pow2:exponents=" + path)
	if err := os.WriteFile(path, []byte(`{"blk.0.attn_k.weight": -8}`), 0o644); err != nil {
		t.Fatal(err)
	}
	if key("pow2:exponents="+path) == before {
		t.Error("the key ignores the codec's file")
	}
}

func TestFileTypes(t *testing.T) {
	set := shape{layers: 2}.set()
	set.Metadata["general.file_type"] = uint32(1)
	for format, want := range map[string]any{
		"q3_k_l+attn=f16": uint32(13), "q4_k": uint32(15), "q8_0+attn_v=f16": uint32(7), "copy": uint32(1), "q2_0": nil,
	} {
		metadata, _, err := mustPlan(t, format, set).GGUF(set.Metadata)
		if got := metadata["general.file_type"]; err != nil || got != want {
			t.Errorf("%s: got %v, %v; want %v", format, got, err, want)
		}
	}
	_, err := mustPlan(t, "nf4", set).FileSize(set.Metadata)
	wantError(t, "nf4", err, "GGUF has no type for nf4")
}
