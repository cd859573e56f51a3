//go:build peer

package model

import (
	"encoding/binary"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"qeval/codecs"
	"qeval/internal/weights"
)

// llama.cpp passes over the sliding windows of these, so it agrees only within one window.
var windowIgnored = []string{"mistral", "phi3", "qwen2-window"}

// llama.cpp passes over a setting of these that matters from the first positions on.
var settingIgnored = map[string]string{
	"gemma3-multimodal":      "attention.scale",
	"qwen3-moe-unnormalized": "expert_weights_norm",
	"qwen3-yarn":             "rope.scaling.yarn_beta_fast",
}

func TestLlamaCppComputesTheSameFromOurGGUF(t *testing.T) {
	eachFixture(t, func(t *testing.T, name string) {
		m, prompt := mustOpen(t, fixture(name)), readPrompt(t, name)
		context := len(prompt.Tokens)
		if slices.Contains(windowIgnored, name) {
			context = 12
		}
		m.Metadata["general.name"] = "tiny" // llama.cpp expects certain tokens of a model named phi3
		for i, tensor := range m.Tensors {
			m.Tensors[i] = tensor.Widen(0) // or llama.cpp would round activations to 16 bits
		}
		got := llamaCppLogProbabilities(t, writeGGUF(t, m), prompt, context)
		if key, ok := settingIgnored[name]; ok {
			t.Skipf("llama.cpp runs the file, but does not read %s", key)
		}

		set, err := weights.Open(filepath.Join(fixture(name), "logits.npy"))
		must(t, err)
		defer set.Close()
		var worst float64
		for i, row := range got {
			var logits []float64
			for _, logit := range codecs.ReadAll(codecs.Rows(set.Tensors[0], context/2+i, 1)) {
				logits = append(logits, float64(logit))
			}
			floats.AddConst(-floats.LogSumExp(logits), logits)
			worst = max(worst, floats.Distance(row, logits, math.Inf(1)))
		}
		t.Logf("log probabilities differ from transformers' by at most %.4f", worst)
		if !(worst < 0.01) {
			t.Error("want less than 0.01")
		}
	})
}

// llamaCppLogProbabilities returns a row for each scored position of the first window.
func llamaCppLogProbabilities(t *testing.T, model string, p prompt, context int) [][]float64 {
	textPath, logitsPath := model+".txt", model+".logits"
	must(t, os.WriteFile(textPath, []byte(strings.Repeat(p.Text, 3)), 0o644))
	size := strconv.Itoa(context)
	output, err := exec.CommandContext(t.Context(), filepath.Join(os.Getenv("QEVAL_LLAMA_CPP"), "llama-perplexity"),
		"-m", model, "-f", textPath, "-c", size, "-b", size, "--chunks", "1", "-t", "1",
		"-fa", "off", "-ctk", "f32", "-ctv", "f32", "--kl-divergence-base", logitsPath).CombinedOutput()
	if err != nil {
		t.Fatalf("llama-perplexity: %v\n%s", err, output)
	}
	file, err := os.Open(logitsPath)
	must(t, err)
	defer file.Close()
	next := func(into any) { must(t, binary.Read(file, binary.LittleEndian, into)) }

	var header struct {
		Magic                        [8]byte
		Context, Vocabulary, Windows int32
	}
	tokens := make([]int32, context)
	next(&header)
	next(tokens)
	if !slices.Equal(tokens, p.Tokens[:context]) {
		t.Fatalf("llama.cpp's tokens are %v, want %v", tokens, p.Tokens[:context])
	}
	rows := make([][]float64, context-1-context/2)
	for i := range rows {
		var scale struct{ Step, Floor float32 }
		codes := make([]uint16, header.Vocabulary)
		next(&scale)
		next(codes)
		for _, code := range codes {
			rows[i] = append(rows[i], float64(scale.Floor+scale.Step*float32(code)))
		}
	}
	return rows
}
