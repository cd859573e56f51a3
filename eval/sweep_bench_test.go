package eval_test

import (
	"os"
	"testing"

	"qeval/eval"
)

// BenchmarkSweep is the sweep with no arguments.
func BenchmarkSweep(b *testing.B) {
	for b.Loop() {
		if _, err := eval.Sweep(b.Context(), eval.Config{}, eval.Options{}); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkModel is a short sweep of the model that QEVAL_MODEL names, for profiling.
func BenchmarkModel(b *testing.B) {
	config := eval.Config{Model: os.Getenv("QEVAL_MODEL"), Formats: []string{"q4_k_m"}, Chunks: 4, CalibrationChunks: 2}
	for b.Loop() {
		if _, err := eval.Sweep(b.Context(), config, eval.Options{}); err != nil {
			b.Fatal(err)
		}
	}
}
