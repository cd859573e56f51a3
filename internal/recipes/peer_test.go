//go:build peer

package recipes

import (
	"bytes"
	"flag"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"qeval/internal/importance"
	"qeval/internal/weights"
)

var update = flag.Bool("update", false, "write llama-quantize's answers to "+answersFile)

// dryRunLine matches a tensor's name, its stored type, and its new type if it has one.
var dryRunLine = regexp.MustCompile(`(?m)^\[ *\d+/ *\d+\] (\S+) .* type = +(\w+), [^(\n]*(?:\((\w+)\))?`)

func TestLlamaQuantizeStillGivesTheAnswers(t *testing.T) {
	folder := t.TempDir()
	save := func(name string, write func(io.Writer) error) string {
		var data bytes.Buffer
		if err := write(&data); err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(folder, name)
		if err := os.WriteFile(path, data.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
		return path
	}
	matrix := importance.Matrix{Entries: map[string]importance.Entry{"any.weight": {Sums: []float32{1}, Counts: []float32{1}}}}
	imatrix := save("imatrix.gguf", matrix.Write)

	paths := map[string]string{}
	got := answers(func(model string, set *weights.Set, preset string, hasImportance bool) map[string]string {
		if paths[model] == "" {
			paths[model] = save(model, func(w io.Writer) error {
				_, headers, err := mustPlan(t, storedWord, set).GGUF(nil)
				if err != nil {
					return err
				}
				return weights.WriteGGUF(w, set.Metadata, headers, func(i int, w io.Writer) error {
					_, err := w.Write(make([]byte, set.Tensors[i].Size()))
					return err
				})
			})
		}
		arguments := []string{"--dry-run"}
		if hasImportance {
			arguments = append(arguments, "--imatrix", imatrix)
		}
		program := filepath.Join(os.Getenv("QEVAL_LLAMA_CPP"), "llama-quantize")
		output, err := exec.Command(program, append(arguments, paths[model], preset)...).CombinedOutput()
		if bytes.Contains(output, []byte("no tensor type fallback is defined")) {
			return nil
		}
		if err != nil {
			t.Fatalf("%s on %s: %v\n%s", preset, model, err, output)
		}
		types := map[string]string{}
		for _, match := range dryRunLine.FindAllStringSubmatch(strings.ToLower(string(output)), -1) {
			if types[match[1]] = match[3]; match[3] == "" {
				types[match[1]] = match[2]
			}
		}
		if bytes.Contains(output, []byte("require an imatrix")) {
			types[requiresKey] = "!"
		}
		return types
	})
	if *update {
		if err := os.WriteFile(answersFile, []byte(strings.Join(got, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	compareWithAnswers(t, got)
}
