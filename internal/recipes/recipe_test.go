package recipes

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"qeval/codecs"
)

func saved(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func wantError(t *testing.T, subject string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got the error %v, want one with %q", subject, err, want)
	}
}

func TestNamesAndFamilies(t *testing.T) {
	path := saved(t, "My+Rules.TXT", "attn_v=q8_0")
	for _, test := range []struct{ format, name, family string }{
		{" Q4_K_M ", "q4_k_m", "preset"},
		{"Preset:IQ2_XXS", "preset:iq2_xxs", "preset"},
		{"BLOCKS:F16", "blocks:f16", "float"},
		{"Int4:G128:Asym", "int4:g128:asym", "integer"},
		{`int4:g128:asym + Blk\.\d+\.attn_v = Int8:G32`, `int4:g128:asym+blk\.\d+\.attn_v=int8:g32`, "recipe"},
		{"Recipe:" + path, "recipe:" + path, "recipe"},
		{"Q4_K_M+RECIPE:" + path, "q4_k_m+recipe:" + path, "recipe"},
	} {
		recipe, err := Parse(test.format)
		if err != nil || recipe.Name != test.name || recipe.Family != test.family {
			t.Errorf("%s: got %q in %q, %v; want %q in %q", test.format, recipe.Name, recipe.Family, err, test.name, test.family)
		}
	}
}

func TestBadSpellings(t *testing.T) {
	for format, want := range map[string]string{
		"q4km":                     "did you mean q4_k_m?",
		"nonsense":                 "q3_k_l, q3_k_m",
		"preset:q4_k_x":            "did you mean preset:q4_k_",
		"blocks:q4_k_m":            "q4_k_m is a preset, and a single codec is needed here",
		"q8_0+attn_v=q4_k_m":       "rule attn_v=q4_k_m: q4_k_m is a preset",
		"q8_0+attn_v":              "expected PATTERN=CODEC",
		"q8_0+":                    "expected PATTERN=CODEC",
		"q8_0+attn_(v=f16":         "missing closing )",
		"q8_0+attn_v@3-1=f16":      "run backwards",
		"q8_0+attn_v@some=f16":     "not a range of layers",
		"attn_v=q8_0":              "needs a codec or preset before it",
		"recipe:no-such-file.text": "no-such-file.text",
	} {
		_, err := Parse(format)
		wantError(t, format, err, want)
	}
}

func TestAmbiguousNames(t *testing.T) {
	for format, ambiguous := range map[string]bool{
		"q8_0": true, "Q4_K": true, "iq2_xxs+attn_v=f16": true, "recipe:" + saved(t, "r", "q6_k"): true,
		"blocks:q4_k": false, "preset:q4_k": false, "q4_k_m": false, "f16": false, "mxfp4": false,
	} {
		recipe, err := Parse(format)
		if err != nil {
			t.Fatal(err)
		}
		if err := recipe.CheckUnambiguous(); (err != nil) != ambiguous {
			t.Errorf("%s: %v", format, err)
		}
	}
}

func TestExpand(t *testing.T) {
	got, err := Expand([]string{"F16", "float", "", " Q4_K_M", "q4_k_m", "Float+head=f32"})
	want := []string{"f16", "bf16", "f32", "q4_k_m", "bf16+head=f32", "f16+head=f32", "f32+head=f32"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if all, err := Expand([]string{"all"}); err != nil || len(all) != len(codecs.All()) {
		t.Errorf("all has %d of %d codecs: %v", len(all), len(codecs.All()), err)
	}
	mixtures, err := Expand([]string{"presets"})
	if err != nil || len(mixtures) != 31 {
		t.Errorf("got %d presets, %v", len(mixtures), err)
	}
	for _, name := range mixtures {
		if recipe, _ := Parse(name); recipe.Family != "preset" {
			t.Errorf("%s is not a preset", name)
		}
	}
	_, err = Expand([]string{"", " "})
	wantError(t, "blanks", err, "empty")
}

func TestFilesAsPeopleWriteThem(t *testing.T) {
	set := shape{layers: 4}.set()
	want := typesOf(mustPlan(t, `q4_k_m+head=q8_0+attn_v=q5_0+blk\.[01]\.ffn_up=f16`, set))
	for name, text := range map[string]string{
		"one line":  `q4_k_m head=q8_0 attn_v=q5_0 blk\.[01]\.ffn_up=f16`,
		"windows":   "\ufeffQ4_K_M\r\nHEAD=Q8_0\r\n\r\nattn_v=Q5_0\r\nffn_up@0-1=F16",
		"old mac":   "q4_k_m # base\rhead=q8_0\rattn_v=q5_0\rffn_up@0-1=f16\r",
		"commented": "# Mine\npreset:q4_k_m\n\tattn_v = q5_0  # it's a=b\nffn_up@first2\u00a0=\u00a0f16\nhead=q8_0\n",
		"pasted": `q4_k_m --output-tensor-type q8_0 \
  --tensor-type "attn_v=q5_0" \
  --tensor-type='blk\.[01]\.ffn_up=f16'`,
	} {
		if got := typesOf(mustPlan(t, "recipe:"+saved(t, name, text), set)); !maps.Equal(got, want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestBadFiles(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing\n":                         "holds no recipe",
		"attn_v=q8_0\r\nattn_k q8_0":          "r:2: rule attn_k: expected PATTERN=CODEC",
		"\n\nattn_v=q9_0":                     `r:3: rule attn_v=q9_0: unknown format "q9_0"`,
		"--pure":                              "not --pure",
		"--tensor-type":                       "lacks its value",
		"recipe:other":                        "cannot name another",
		"q8_0 attn_v=f16":                     "must come first",
		strings.Repeat("a=f16\n", maxRules+1): "more than 10000 rules",
	} {
		_, err := Parse("q4_k_m+recipe:" + saved(t, "r", text))
		wantError(t, want, err, want)
	}
}

func TestALongLineKeepsEveryRule(t *testing.T) {
	file, err := parseFile("mix.txt", "q4_0"+strings.Repeat(" --tensor-type attn_v=q8_0", maxRules))
	if len(file.rules) != maxRules {
		t.Errorf("got %d rules, and %v", len(file.rules), err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`Q4_K_M+blk\.\d+\.attn_v@0-3=int4:g128:asym+head=stored`)
	f.Add("blocks:q8_0+@last2=f16+embedding=q4_0")
	f.Add("preset:iq2_s # note\n--tensor-type 'attn_v = q8_0' \\\nffn@1-=f16")
	set := shape{layers: 4}.set()
	f.Fuzz(func(t *testing.T, text string) {
		if file, err := parseFile("fuzz", text); err == nil {
			_, _ = Recipe{rules: file.rules}.Plan(set, true)
		}
		recipe, err := Parse(text)
		if err != nil {
			return
		}
		plan, _ := recipe.Plan(set, true)
		if again, _ := planOf(recipe.Name, set, true); again.Key() != plan.Key() {
			t.Errorf("%q is named %q, which means something else", text, recipe.Name)
		}
	})
}
