//go:build hub

package eval_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"qeval/eval"
)

// The figures are transformers' in float32, with ggml's q8_0, on WikiText-2's first 32 windows.
func TestRealModelsMatchTransformersOnWikiText(t *testing.T) {
	folder := os.Getenv("QEVAL_WIKITEXT")
	if folder == "" {
		t.Skip("set QEVAL_WIKITEXT to the folder of wiki.test.raw")
	}
	for model, want := range map[string]struct{ perplexity, kld float64 }{
		"hf:openai-community/gpt2":               {29.5909, 0.0003016},
		"hf:HuggingFaceTB/SmolLM2-135M-Instruct": {18.0010, 0.0009758},
	} {
		config := eval.Config{Model: model, Formats: []string{"q8_0"}, Text: []string{filepath.Join(folder, "wiki.test.raw")}, Chunks: 32}
		results := sweep(t, config, eval.Options{})
		perplexity, kld := results.Reference.Perplexity.Value, results.Rows[0].KLD.Value
		t.Logf("%s: perplexity %.4f, divergence %.7f, noise floor %.1e", model, perplexity, kld, *results.NoiseFloor)
		if math.Abs(perplexity/want.perplexity-1) > 0.0002 || math.Abs(kld/want.kld-1) > 0.015 {
			t.Errorf("%s: want %+v", model, want)
		}
	}
}
