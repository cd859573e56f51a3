//go:build hub

package datasets

import (
	"math"
	"reflect"
	"testing"

	"qeval/internal/hub"
	"qeval/internal/tokenizer"
)

func TestWikiTextWithGPT2(t *testing.T) {
	test, valid := loadLocalWikiText(t, "wiki.test.raw"), loadLocalWikiText(t, "wiki.valid.raw")
	dir, err := hub.Fetch(t.Context(), "hf:openai-community/gpt2", nil, nil)
	must(t, err)
	tok, err := tokenizer.FromFolder(dir, math.MaxInt32)
	must(t, err)
	cut := func(text Text, options Options) Windows {
		w, err := Cut(text, tok, options)
		must(t, err)
		return w
	}
	// The counts of llama-perplexity, and of Hugging Face's guide to perplexity.
	for protocol, want := range map[Protocol]int{LlamaCpp: 286_220, GPTQ: 287_644} {
		if ids, _, err := tok.Encode(protocol.prepare(test), false); len(ids) != want {
			t.Errorf("%s: %d tokens (%v), want %d", protocol, len(ids), err, want)
		}
		all, first := cut(test, Options{Protocol: protocol}), cut(test, Options{Protocol: protocol, Chunks: 32})
		if !reflect.DeepEqual(first.Tokens, all.Tokens[:32]) {
			t.Errorf("%s: the first windows differ when cut alone", protocol)
		}
		must(t, Overlap(all, cut(valid, Options{})))
		wantError(t, Overlap(all, cut(test, Options{Chunks: 4})), "also in the evaluation text")
	}
}
