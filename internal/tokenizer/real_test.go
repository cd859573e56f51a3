//go:build hub

package tokenizer

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"testing"

	"qeval/internal/hub"
	"qeval/internal/textfile"
)

var realModels = []string{"openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"}

func wikiText(t testing.TB) string {
	dir := os.Getenv("QEVAL_WIKITEXT")
	if dir == "" {
		t.Skip("QEVAL_WIKITEXT is not set")
	}
	return must(textfile.Read(filepath.Join(dir, "wiki.test.raw")))
}

func TestRealTokenizers(t *testing.T) {
	for _, name := range realModels {
		original := must(loadFolder(must(hub.Fetch(t.Context(), "hf:"+name, nil, nil))))
		want := load[record]("real", path.Base(name)+".json")
		for source, tok := range map[string]*Tokenizer{"folder": original, "gguf": must(FromGGUF(asGGUF(original, name)))} {
			t.Run(name+"/"+source, func(t *testing.T) { checkRecord(t, tok, want, always) })
			t.Run(name+"/"+source+"/wikitext", func(t *testing.T) {
				ids := encode(tok, wikiText(t), false)
				if got := fmt.Sprintf("%d %x", len(ids), sha256.Sum256(must(binary.Append(nil, binary.LittleEndian, ids)))); got != want.WikiText {
					t.Errorf("got %s, want %s", got, want.WikiText)
				}
			})
		}
	}
}

func BenchmarkReal(b *testing.B) {
	for _, name := range realModels {
		dir := must(hub.Fetch(b.Context(), "hf:"+name, nil, nil))
		b.Run(path.Base(name)+"/load", func(b *testing.B) {
			for b.Loop() {
				must(loadFolder(dir))
			}
		})
		b.Run(path.Base(name)+"/wikitext", func(b *testing.B) {
			tok, text := must(loadFolder(dir)), wikiText(b)
			for b.Loop() {
				encode(tok, text, false)
			}
		})
	}
}
