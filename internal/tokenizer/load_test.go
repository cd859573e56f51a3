package tokenizer

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestFolderIsRefusedByName(t *testing.T) {
	for _, c := range []struct{ style, old, replacement, want string }{
		{"qwen", `"BPE"`, `"Unigram"`, `model "Unigram" (known: BPE)`},
		{"qwen", `"NFC"`, `"Precompiled"`, `normalizer "Precompiled" (known: NFC,`},
		{"qwen", `"Split"`, `"Whitespace"`, `pre-tokenizer "Whitespace" (known: ByteLevel,`},
		{"qwen", `"Isolated"`, `"Other"`, `behavior "Other"`},
		{"qwen", `(?i:`, `((?i:`, "pre-tokenizer pattern"},
		{"qwen", `"dropout":null`, `"dropout":0.1`, "dropout"},
		{"qwen", `"merges":[`, `"merges":[["no","such"],`, `"no" and "such"`},
		{"qwen", `"merges":[`, `"merges":[["a"],`, "merge 0"},
		{"qwen", `"<unk>":0`, `"<unk>":1`, "two tokens have the id 1"},
		{"qwen", `"<unk>":0`, `"<unk>":2000000000`, "outside the limits"},
		{"phi3", `<|end|>`, strings.Repeat("x", 2000), "limit of 1024"},
		{"qwen", `{`, `version https://git-lfs.github.com/spec/v1`, "Git LFS pointer"},
		{"qwen", `{`, `<!DOCTYPE html>`, "HTML page"},
		{"llama2", `"TemplateProcessing"`, `"Other"`, `post-processor "Other"`},
		{"mistral", `"first"`, `"last"`, `prepend_scheme "last"`},
	} {
		_, err := loadFolder(folderWith(t, c.style, c.old, c.replacement, nil))
		wantError(t, err, c.want)
	}
	_, err := loadFolder(t.TempDir())
	wantError(t, err, "no tokenizer.json")
}

func TestGGUFIsRefusedByName(t *testing.T) {
	for _, c := range []struct {
		style, key string
		value      any
		want       string
	}{
		{"gpt2", keyModel, "bert", `"bert" (known: gpt2, llama)`},
		{"gpt2", keyModel, nil, "no tokenizer"},
		{"gpt2", keyPre, "viking", `"viking" (known: gpt-2,`},
		{"gpt2", keyPre, nil, "does not name"},
		{"gpt2", keyMerges, nil, "merges is missing"},
		{"gpt2", keyTokens, []int32{1}, "has the type []int32"},
		{"gpt2", keyKinds, []int32{1}, "1 entries"},
		{"llama2", keyScores, nil, "0 entries"},
		{"llama2", keyBOS, uint32(1 << 31), "BOS"},
	} {
		keys := asGGUF(fixture(c.style), "")
		if keys[c.key] = c.value; c.value == nil {
			delete(keys, c.key)
		}
		_, err := FromGGUF(keys)
		wantError(t, err, c.want)
	}
}

func TestMetadataRefusesWhatGGUFLacks(t *testing.T) {
	for style, want := range map[string]string{"flags": "normalized", "prefix": "add_prefix_space", "splits": "none of gpt-2"} {
		_, err := fixture(style).Metadata(1000)
		wantError(t, err, want)
	}
	_, err := fixture("gpt2").Metadata(10)
	wantError(t, err, "10 rows")
}

func TestSettingsBesideTheTokenizer(t *testing.T) {
	size := fixture("gpt2").Size()
	end := uint32(encode(fixture("gpt2"), "<|end|>", true)[0])
	for name, c := range map[string]struct {
		style string
		files map[string]string
		want  map[string]any
	}{
		"ids alone": {"gpt2", map[string]string{"config.json": `{"bos_token_id":1,"eos_token_id":2,"pad_token_id":-1}`},
			map[string]any{keyBOS: uint32(1), keyEOS: uint32(2), keyAddBOS: false, keyPadding: nil}},
		"names before ids": {"gpt2", map[string]string{
			"config.json":             `{"text_config":{"bos_token_id":0,"eos_token_id":0}}`,
			"special_tokens_map.json": "\ufeff{\r\n\"eos_token\":{\"content\":\"</s>\"}}",
			"tokenizer_config.json":   `{"add_bos_token":true,"bos_token":"<s>","pad_token":null,"chat_template":null}`},
			map[string]any{keyBOS: uint32(1), keyEOS: uint32(2), keyAddBOS: true, keyTemplate: nil}},
		"BOS turned off": {"llama2", map[string]string{"tokenizer_config.json": `{"add_bos_token":false}`},
			map[string]any{keyAddBOS: false, keyAddEOS: false, keyUnknown: uint32(0), keyAddSpace: true}},
		"stop tokens": {"gpt2", map[string]string{"generation_config.json": fmt.Sprintf(`{"eos_token_id":[2,%d]}`, end)},
			map[string]any{keyEOS: uint32(2), keyEOT: end, keyEOM: nil}},
		"templates": {"gemma3", map[string]string{
			"tokenizer_config.json": `{"chat_template":[{"name":"default","template":"old"},{"name":"tool_use","template":"tools"}]}`,
			"chat_template.jinja":   "new"},
			map[string]any{keyTemplate: "new", keyTemplate + ".tool_use": "tools", keyAddSpace: false}},
	} {
		keys := asGGUF(must(loadFolder(folderWith(t, c.style, "", "", c.files))), "")
		for key, want := range c.want {
			if keys[key] != want {
				t.Errorf("%s: %s is %v, want %v", name, key, keys[key], want)
			}
		}
	}

	extra := fmt.Sprintf(`{"added_tokens_decoder":{"%d":{"content":"<more>"},"%d":{"content":"<image>"}}}`, size+1, size+2)
	tok := must(FromFolder(folderWith(t, "gpt2", "", "", map[string]string{"tokenizer_config.json": extra}), size+2))
	if ids := encode(tok, "<more>", false); tok.Size() != size+2 || !slices.Equal(ids, []int32{int32(size + 1)}) {
		t.Errorf("got %v of %d tokens", ids, tok.Size())
	}
}

// The object is what tokenizers saves for RobertaProcessing(("</s>", 2), ("<s>", 1)).
func TestRobertaProcessingAsksForBOS(t *testing.T) {
	const processor = `"post_processor":{"type":"RobertaProcessing","sep":["</s>",2],"cls":["<s>",1],"trim_offsets":true,"add_prefix_space":true}`
	tok := must(loadFolder(folderWith(t, "gpt2", `"post_processor":null`, processor, nil)))
	if id, wanted := tok.BOS(); id != 1 || !wanted {
		t.Errorf("BOS is %d, %v", id, wanted)
	}
}

func exercise(t *testing.T, tok *Tokenizer, text string) {
	ids, _, _ := tok.Encode(text, true)
	if slices.ContainsFunc(ids, func(id int32) bool { return !tok.has(id) }) {
		t.Errorf("%v has an id outside the vocabulary", ids)
	}
	decode(tok, ids)
	if keys, err := tok.Metadata(tok.Size()); err == nil && len(keys[keyTokens].([]string)) != tok.Size() {
		t.Error("Metadata loses tokens")
	}
}

func FuzzTokenizerJSON(f *testing.F) {
	const model = `"model":{"vocab":{"a":0,"▁":1,"▁a":2,"\u0120":4},"merges":[["▁","a"]],"unk_token":"a"}}`
	f.Add(`{"pre_tokenizer":{"type":"Metaspace","replacement":"▁"},"added_tokens":[{"id":5,"content":"b","lstrip":true}],`+model, "a b c")
	f.Add(`{"normalizer":{"type":"Prepend","prepend":"▁"},"pre_tokenizer":{"type":"ByteLevel"},`+model, "a é")
	f.Add(`{"pre_tokenizer":{"type":"Split","pattern":{"Regex":"a*"},"behavior":"Removed"},`+model, "a é\xff")
	f.Fuzz(func(t *testing.T, data, text string) {
		var file tokenizerFile
		if json.Unmarshal([]byte(data), &file) == nil {
			if tok, err := file.build(); err == nil {
				exercise(t, tok, text)
			}
		}
	})
}

// FuzzConfiguration puts one text in all the files beside tokenizer.json.
func FuzzConfiguration(f *testing.F) {
	f.Add(`{"bos_token":{"content":"<s>"},"add_bos_token":true,"eos_token_id":[2,0],"chat_template":[{"name":"a"}]}`)
	f.Add(`{"added_tokens_decoder":{"900":{"content":"a b"},"-1":{}},"text_config":{"bos_token_id":-5},"chat_template":"a"}`)
	f.Fuzz(func(t *testing.T, text string) {
		files := map[string]string{"tokenizer_config.json": text, "config.json": text, "generation_config.json": text}
		if tok, err := FromFolder(folderWith(t, "llama2", "", "", files), 1000); err == nil {
			exercise(t, tok, "a b<s>")
		}
	})
}

func FuzzGGUF(f *testing.F) {
	f.Add("a,b,ab,<s>", "a b", []byte{1, 1, 1, 3}, true, "ab<s> c")
	f.Add("▁,a,▁a,<0x62>,", "", []byte{1, 1, 1, 6, 4}, false, "a b c")
	f.Fuzz(func(t *testing.T, tokens, merges string, types []byte, byteLevel bool, text string) {
		kinds, scores := make([]int32, len(types)), make([]float32, len(types))
		for i, b := range types {
			kinds[i], scores[i] = int32(b%8), float32(b)
		}
		keys := map[string]any{keyModel: sentencePieceModel, keyPre: "llama3", keyAddBOS: false, keyKinds: kinds,
			keyScores: scores, keyTokens: strings.Split(tokens, ","), keyMerges: strings.Split(merges, ",")}
		if byteLevel {
			keys[keyModel] = byteLevelModel
		}
		if tok, err := FromGGUF(keys); err == nil {
			exercise(t, tok, text)
		}
	})
}
