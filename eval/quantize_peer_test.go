//go:build peer

package eval

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"qeval/internal/importance"
	"qeval/internal/weights"
)

func runLlamaCpp(t *testing.T, program string, arguments ...string) []byte {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), filepath.Join(os.Getenv("QEVAL_LLAMA_CPP"), program), arguments...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
	return output
}

func quantizedFile(t *testing.T, config Config, format string) string {
	t.Helper()
	output := filepath.Join(t.TempDir(), "out.gguf")
	if _, err := Quantize(t.Context(), QuantizeConfig{Config: config, Format: format, Output: output}, Options{}); err != nil {
		t.Fatal(err)
	}
	return output
}

func TestLlamaCppRunsOurFilesAndTakesOurImportance(t *testing.T) {
	const text = "../LICENSE"
	for _, name := range []string{"gpt2", "llama", "mixtral"} {
		t.Run(name, func(t *testing.T) {
			config := Config{Model: tinyModelToQuantize(name), Calibration: []string{text}, Context: 32}
			floats, ours := quantizedFile(t, config, "preset:f32"), quantizedFile(t, config, "q4_k_m")

			output := runLlamaCpp(t, "llama-perplexity", "-m", ours, "-f", text, "-c", "32", "-b", "32", "-t", "1")
			// Its log may lose the last lines, so take the running estimate after ten windows.
			match := regexp.MustCompile(`\[10\]([\d.]+),`).FindSubmatch(output)
			compared, err := Compare(t.Context(), Config{Model: floats, Text: []string{text}, Context: 32, Chunks: 10, Candidates: []string{ours}}, Options{})
			if match == nil || err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			got, _ := strconv.ParseFloat(string(match[1]), 64)
			if want := compared.Rows[0].Perplexity.Value; !(math.Abs(got/want-1) < 0.02) {
				t.Errorf("llama.cpp's perplexity is %v, and ours %v", got, want)
			}

			imatrix, theirs := floats+".imatrix", floats+".theirs"
			if _, err := Calibrate(t.Context(), config, imatrix, Options{}); err != nil {
				t.Fatal(err)
			}
			runLlamaCpp(t, "llama-quantize", "--imatrix", imatrix, floats, theirs, "Q4_K_M", "1")
			if got, want := storedTypes(t, ours), storedTypes(t, theirs); !slices.Equal(got, want) {
				t.Errorf("our file holds %v, and llama-quantize's %v", got, want)
			}

			for _, form := range []string{"gguf", "dat"} {
				theirs := floats + ".theirs." + form
				runLlamaCpp(t, "llama-imatrix", "-m", floats, "-f", text, "-c", "32", "-b", "32", "-t", "1", "--no-ppl",
					"-fa", "off", "-ctk", "f32", "-ctv", "f32", "--output-format", form, "-o", theirs)
				checkImportanceAgrees(t, floats, imatrix, theirs)
			}
		})
	}
}

func storedTypes(t *testing.T, path string) (types []string) {
	set, err := weights.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	for _, tensor := range set.Tensors {
		types = append(types, tensor.Name+"="+tensor.Codec().Info().Name)
	}
	slices.Sort(types)
	return types
}

func checkImportanceAgrees(t *testing.T, model, oursPath, theirsPath string) {
	set, err := weights.Open(model)
	if err != nil {
		t.Fatal(err)
	}
	defer set.Close()
	matrices := slices.DeleteFunc(set.Tensors, func(t weights.Tensor) bool {
		return !regexp.MustCompile(`^blk.*_(qkv|q|k|v|output|up|gate|down)(_exps)?\.weight`).MatchString(t.Name)
	})
	var both [2]*importance.Matrix
	for i, path := range []string{oursPath, theirsPath} {
		if both[i], err = importance.Read(path); err == nil {
			err = both[i].Check(matrices)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, tensor := range matrices {
		experts, _ := importance.Experts(tensor)
		for expert := range experts {
			ours, theirs := both[0].Of(tensor.Name, expert), both[1].Of(tensor.Name, expert)
			for i := range ours {
				if !(math.Abs(float64(ours[i]/theirs[i])-1) < 0.01) {
					t.Fatalf("%s, expert %d, column %d: %v, but %v in %s", tensor.Name, expert, i, ours[i], theirs[i], filepath.Base(theirsPath))
				}
			}
		}
	}
}
