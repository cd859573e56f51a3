package tokenizer

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"qeval/internal/jsonfile"
)

// The styles that a GGUF can hold, with llama.cpp's names for their pre-tokenizers.
var ggufStyles = map[string]string{
	"gpt2": "gpt-2", "smollm2": "smollm", "llama3": "llama-bpe", "qwen": "qwen2", "tekken": "tekken",
	"llama2": "default", "phi3": "default", "mistral": "default", "gemma3": "default",
}

var styles = []string{"gpt2", "smollm2", "llama3", "qwen", "tekken", "llama2", "phi3", "mistral", "gemma3", "flags", "prefix", "splits"}

// A record is what Hugging Face's tokenizers gave for testdata/texts.json.
type record struct {
	Plain, Special [][]int32
	BOS            []int32
	WikiText       string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func load[T any](path ...string) (value T) {
	err := jsonfile.Read(filepath.Join("testdata", filepath.Join(path...)), &value)
	return must(value, err)
}

func loadFolder(dir string) (*Tokenizer, error) { return FromFolder(dir, math.MaxInt32) }

func fixture(style string) *Tokenizer { return must(loadFolder(filepath.Join("testdata", style))) }

func encode(t *Tokenizer, text string, parseSpecial bool) []int32 {
	ids, _, err := t.Encode(text, parseSpecial)
	return must(ids, err)
}

func decode(t *Tokenizer, ids []int32) string {
	var text strings.Builder
	for _, id := range ids {
		text.WriteString(t.Piece(id))
	}
	return text.String()
}

// asGGUF gives the metadata of a model with some spare rows.
func asGGUF(t *Tokenizer, name string) map[string]any {
	keys := must(t.Metadata(t.Size() + 3))
	keys["general.name"] = name
	return keys
}

// folderWith copies a fixture, with a replacement in its tokenizer.json and further files.
func folderWith(t testing.TB, style, old, replacement string, files map[string]string) string {
	t.Helper()
	dir, text := t.TempDir(), string(must(os.ReadFile(filepath.Join("testdata", style, "tokenizer.json"))))
	if !strings.Contains(text, old) {
		t.Fatalf("%s has no %s", style, old)
	}
	write := func(name, text string) { must(0, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600)) }
	write("tokenizer.json", strings.Replace(text, old, replacement, 1))
	for name, text := range files {
		write(name, text)
	}
	return dir
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got the error %v, want one with %q", err, part)
	}
}

func checkRecord(t *testing.T, tok *Tokenizer, want record, applies func(text string, parseSpecial bool) bool) {
	t.Helper()
	for i, text := range load[[]string]("texts.json") {
		for parseSpecial, ids := range map[bool][]int32{false: want.Plain[i], true: want.Special[i]} {
			if got := encode(tok, text, parseSpecial); applies(text, parseSpecial) && !slices.Equal(got, ids) {
				t.Errorf("%q, parseSpecial %v:\n got %v\nwant %v", text, parseSpecial, got, ids)
			}
		}
	}
	if id, wanted := tok.BOS(); wanted != (len(want.BOS) > 0) || wanted && id != want.BOS[0] {
		t.Errorf("BOS is %d, %v; want %v", id, wanted, want.BOS)
	}
}

func always(string, bool) bool { return true }

func TestIDsMatchHuggingFace(t *testing.T) {
	for _, style := range styles {
		t.Run(style, func(t *testing.T) { checkRecord(t, fixture(style), load[record](style, "ids.json"), always) })
	}
}

func TestGGUFKeepsTheTokenizer(t *testing.T) {
	for style, pre := range ggufStyles {
		t.Run(style, func(t *testing.T) {
			original := fixture(style)
			keys := asGGUF(original, style)
			tok := must(FromGGUF(keys))
			if keys[keyPre] != pre || tok.Size() != original.Size()+3 {
				t.Errorf("got %v with %d tokens", keys[keyPre], tok.Size())
			}
			if difference := original.Difference(tok) + tok.Difference(original); difference != "" {
				t.Error(difference)
			}
			// The exceptions are those that docs/tokenizers.md lists.
			checkRecord(t, tok, load[record](style, "ids.json"), func(text string, parseSpecial bool) bool {
				switch style {
				case "qwen":
					return normalForms["NFC"].IsNormalString(text)
				case "mistral":
					return !strings.HasPrefix(text, " ") && (!parseSpecial || !strings.Contains(text, "<s>"))
				case "gemma3":
					return !strings.Contains(text, spaceMarker)
				}
				return true
			})
			delete(keys, "general.name")
			if !reflect.DeepEqual(must(tok.Metadata(tok.Size())), keys) {
				t.Error("a GGUF's own keys do not come back as they were")
			}
		})
	}
}

var awkwardText = rapid.Custom(func(t *rapid.T) string {
	parts := strings.Split("the| | |  |\n|\r|\t|a|and|T|'s|1|23|,|/|é|秤|🌾|\u00a0|\u0301|\x04", "|")
	return strings.Join(rapid.SliceOf(rapid.SampledFrom(parts)).Draw(t, "parts"), "")
})

func TestChunksChangeNothing(t *testing.T) {
	for style := range ggufStyles {
		chunked, whole := fixture(style), fixture(style)
		if whole.mayCut = nil; chunked.mayCut == nil {
			t.Errorf("%s misses the fast path", style)
		}
		rapid.Check(t, func(t *rapid.T) {
			text := awkwardText.Draw(t, "text")
			if got, want := encode(chunked, text, false), encode(whole, text, false); !slices.Equal(got, want) {
				t.Fatalf("%s: got %v, want %v", style, got, want)
			}
		})
	}
}

func TestPiecesSpellTheText(t *testing.T) {
	for _, style := range []string{"gpt2", "llama3", "tekken", "gemma3"} {
		tok := fixture(style)
		rapid.Check(t, func(t *rapid.T) {
			text := awkwardText.Draw(t, "text") + strings.ReplaceAll(rapid.String().Draw(t, "any"), spaceMarker, "<s>")
			if got := decode(tok, encode(tok, text, true)); got != text {
				t.Fatalf("%s: got %q", style, got)
			}
		})
	}
}

func TestDroppedBytesAreCounted(t *testing.T) {
	tok := fixture("smollm2")
	ids, dropped, err := tok.Encode("a \x04 \x04 b\x04", false)
	if got := decode(tok, ids); got != "a   b" || dropped != 3 || err != nil {
		t.Errorf("got %q, %d dropped, %v", got, dropped, err)
	}
}

// Quadratic work would take hours here.
func TestLongRuns(t *testing.T) {
	for _, style := range []string{"gpt2", "llama3", "tekken", "gemma3"} {
		tok := fixture(style)
		for _, unit := range []string{"the", "A", " ", " \n", "秤", "<"} {
			text := strings.Repeat(unit, 1<<17/len(unit))
			if decode(tok, encode(tok, text, false)) != text {
				t.Errorf("%s changes a run of %q", style, unit)
			}
		}
	}
}

// No limit on a word or on the pattern's memory may come before this.
func TestMegabyteWithoutSpace(t *testing.T) {
	for style, unit := range map[string]string{"tekken": "A", "llama3": "the", "smollm2": "a1,", "qwen": "秤。", "gemma3": "the"} {
		tok, text := fixture(style), strings.Repeat(unit, 1<<20/len(unit))
		if decode(tok, encode(tok, text, false)) != text {
			t.Errorf("%s changes a run of %q", style, unit)
		}
	}
}

func TestRunawayPatternStops(t *testing.T) {
	defer func(usual time.Duration) { patternTime = usual }(patternTime)
	patternTime = 50 * time.Millisecond
	tok := must(loadFolder(folderWith(t, "splits", `"[,.]"`, `"(a|aa)+\\1b(?=c)"`, nil)))
	_, _, err := tok.Encode(strings.Repeat("a", 200)+"bd", false)
	wantError(t, err, "too much time")
}

func TestDifference(t *testing.T) {
	renamed := must(loadFolder(folderWith(t, "phi3", "<|end|>", "<call>", nil)))
	if got := fixture("phi3").Difference(renamed); !strings.Contains(got, `differ in 1;`) || !strings.Contains(got, `"<|end|>" against "<call>"`) {
		t.Error(got)
	}
	if got := fixture("llama2").Difference(fixture("phi3")); !strings.Contains(got, `nothing against "<|end|>"`) {
		t.Error(got)
	}
}

func BenchmarkMegabyteWithoutSpace(b *testing.B) {
	text := strings.Repeat("themiller", 1<<20/9)
	for _, style := range []string{"gpt2", "llama2"} {
		tok := fixture(style)
		b.Run(style, func(b *testing.B) {
			for b.Loop() {
				encode(tok, text, false)
			}
		})
	}
}
