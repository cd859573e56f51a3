//go:build peer

package eval

import (
	"path/filepath"
	"testing"

	"qeval/internal/weights"
)

func TestLlamaQuantizeTakesATunedRecipe(t *testing.T) {
	dir := t.TempDir()
	config := TuneConfig{
		Config:  Config{Context: 32, Chunks: 2, CalibrationChunks: 8, Rounding: RoundNearest},
		Budgets: []Budget{{BitsPerWeight: 4.2}}, Recipe: filepath.Join(dir, "mix.txt"),
	}
	tuning, err := Tune(t.Context(), config, Options{})
	if err != nil {
		t.Fatal(err)
	}
	imatrix, theirs := filepath.Join(dir, "imatrix.gguf"), filepath.Join(dir, "theirs.gguf")
	if _, err := Calibrate(t.Context(), config.Config, imatrix, Options{}); err != nil {
		t.Fatal(err)
	}
	runLlamaCpp(t, "llama-quantize", "--imatrix", imatrix, "--tensor-type-file", config.Recipe, "../internal/builtin/model.gguf", theirs, "Q8_0", "1")
	set, err := weights.Open(theirs)
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	for _, want := range tuning.Mixtures[0].Tensors {
		if got, _ := set.Tensor(want.Name); got.Codec().Info().Name != want.Codec {
			t.Errorf("%s is in %s, want %s", want.Name, got.Codec().Info().Name, want.Codec)
		}
	}
}
