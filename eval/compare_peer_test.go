//go:build peer

package eval

import (
	"flag"
	"math"
	"path/filepath"
	"strconv"
	"testing"
)

var updateLogits = flag.Bool("update-logits", false, "write "+savedLogits)

const (
	evaluationText  = "../internal/builtin/evaluation.txt"
	calibrationText = "../internal/builtin/calibration.txt"
)

// inWindows returns the arguments that run a model on a text, followed by more.
func inWindows(model, text string, context, chunks int, more ...string) []string {
	size := strconv.Itoa(context)
	return append([]string{"-m", model, "-f", text, "--no-escape", "-t", "1", "-c", size, "-b", size, "--chunks", strconv.Itoa(chunks)}, more...)
}

// llamaCppLogits returns the file of a model's logits for the evaluation text. Tests judge by that,
// as llama-perplexity sometimes exits before its log is written.
func llamaCppLogits(t *testing.T, model string, context, chunks int, more ...string) string {
	t.Helper()
	path := model + ".kld"
	runLlamaCpp(t, "llama-perplexity", append(inWindows(model, evaluationText, context, chunks, "--kl-divergence-base", path), more...)...)
	return path
}

func TestLlamaCppStillWritesTheSavedLogits(t *testing.T) {
	model, path := sharpModel(t), filepath.Join(t.TempDir(), "fresh.kld")
	if *updateLogits {
		path = savedLogits
	}
	runLlamaCpp(t, "llama-perplexity", inWindows(model, savedText, 24, 3, "-fa", "off", "-ctk", "f32", "-ctv", "f32", "--kl-divergence-base", path)...)
	rows := mustCompare(t, Config{Model: model, Candidates: []string{path, savedLogits + ",label=saved"}}, Options{}).Rows
	if math.Abs(rows[0].KLD.Value-rows[1].KLD.Value) > 1e-6 {
		t.Errorf("the divergence is %v, and %v from the saved file", rows[0].KLD.Value, rows[1].KLD.Value)
	}
}

func TestLlamaCppAgreesOnRealModelsInF16(t *testing.T) {
	const context, chunks = 64, 4
	for _, name := range []string{"openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"} {
		t.Run(name, func(t *testing.T) {
			model := quantizedFile(t, Config{Model: "hf:" + name}, "preset:f16")
			logits := llamaCppLogits(t, model, context, chunks)
			results := mustCompare(t, Config{Model: model, Candidates: []string{logits}, Context: context, Chunks: chunks, Text: []string{evaluationText}}, Options{})
			row := results.Rows[0]
			if row.Perplexity == nil {
				t.Fatal(row.Error, row.Notes)
			}
			ours, theirs, kld := results.Reference.Perplexity.Value, row.Perplexity.Value, row.KLD.Value
			t.Logf("perplexity %.4f, and llama.cpp's %.4f; its logits diverge by %.2g", ours, theirs, kld)
			if !(math.Abs(ours/theirs-1) < 0.001 && kld < 0.001) {
				t.Error("want them within 0.1%, and less than 0.001")
			}
		})
	}
}

func TestLlamaCppAgreesOnItsOwnQuantizedFiles(t *testing.T) {
	const context, chunks = 128, 96
	model := quantizedFile(t, Config{}, "preset:f16")
	imatrix, ours := model+".imatrix.gguf", model+".ours.gguf"
	runLlamaCpp(t, "llama-imatrix", inWindows(model, calibrationText, context, 8, "--no-ppl", "-o", imatrix)...)
	if _, err := Calibrate(t.Context(), Config{Model: model, Context: context, CalibrationChunks: 8}, ours, Options{}); err != nil {
		t.Fatal(err)
	}
	checkImportanceAgrees(t, model, ours, imatrix)

	for _, preset := range []string{"Q8_0", "Q4_K_M", "IQ2_XXS"} {
		file := model + "." + preset
		runLlamaCpp(t, "llama-quantize", "--imatrix", ours, model, file, preset, "1")
		// A build with BLAS multiplies 32 tokens or more in float32, and so rounds no activation.
		logits := llamaCppLogits(t, file, context, chunks, "-ub", "16")
		results := mustCompare(t, Config{Model: model, Candidates: []string{file, logits}, Activations: "int8"}, Options{})
		got, want := results.Rows[0].KLD.Value, results.Rows[1].KLD.Value
		t.Logf("%s: divergence %.6f, and llama.cpp's %.6f", preset, got, want)
		if !(math.Abs(got/want-1) < 0.03) {
			t.Errorf("%s: want them within 3%%", preset)
		}
	}
}

// Zeroing a column makes llama.cpp compute what a dot product that skips its last term would.
func TestAFaultInLlamaCppStandsOut(t *testing.T) {
	sound := quantizedFile(t, Config{}, "preset:f16")
	faulty := withRows(t, sound, "ffn_down.weight", func(row []float32) { row[len(row)-1] = 0 })
	logits := []string{llamaCppLogits(t, sound, 128, 4), llamaCppLogits(t, faulty, 128, 4)}
	rows := mustCompare(t, Config{Model: sound, Candidates: logits}, Options{}).Rows
	t.Logf("the divergence is %.2g, and %.2g with the fault", rows[0].KLD.Value, rows[1].KLD.Value)
	if !(rows[1].KLD.Value > 100*rows[0].KLD.Value) {
		t.Error("want 100 times as much")
	}
}
