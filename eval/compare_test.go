package eval

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"qeval/codecs"
	"qeval/internal/atomicfile"
	"qeval/internal/weights"
)

func mustCompare(t *testing.T, config Config, options Options) *Results {
	t.Helper()
	results, err := Compare(t.Context(), config, options)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func modelParts(t *testing.T, spec string) (weights.Metadata, []weights.Tensor) {
	t.Helper()
	m, err := openModel(t.Context(), spec, Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.Close() })
	metadata, err := m.GGUFMetadata()
	if err != nil {
		t.Fatal(err)
	}
	return metadata, slices.Clone(m.Tensors)
}

func saveGGUF(t *testing.T, path string, metadata weights.Metadata, tensors []weights.Tensor) string {
	t.Helper()
	var headers []weights.Header
	for _, tensor := range tensors {
		headers = append(headers, weights.Header{Name: tensor.Name, Dims: tensor.Dims, Codec: tensor.Codec()})
	}
	if err := atomicfile.Write(path, func(w io.Writer) error {
		return weights.WriteGGUF(w, metadata, headers, func(i int, w io.Writer) error {
			_, err := tensors[i].WriteTo(w)
			return err
		})
	}); err != nil {
		t.Fatal(err)
	}
	return path
}

// withRows saves a model after changing each row of the tensors whose names match. Those become f32.
func withRows(t *testing.T, spec, pattern string, change func(row []float32)) string {
	t.Helper()
	metadata, tensors := modelParts(t, spec)
	for i, tensor := range tensors {
		if regexp.MustCompile(pattern).MatchString(tensor.Name) {
			values := codecs.ReadAll(tensor)
			for row := range slices.Chunk(values, tensor.Shape().Cols) {
				change(row)
			}
			tensors[i].Matrix = codecs.Floats{Size: tensor.Shape(), Values: values}
		}
	}
	return saveGGUF(t, filepath.Join(t.TempDir(), "changed.gguf"), metadata, tensors)
}

func TestAnyShardOfASplitGivesTheResultsOfTheWhole(t *testing.T) {
	folder := t.TempDir()
	split := func(name, spec string) (shards []string) {
		metadata, tensors := modelParts(t, spec)
		for part := range slices.Chunk(tensors, len(tensors)/3+1) {
			metadata["split.no"], metadata["split.count"], metadata["split.tensors.count"] = uint16(len(shards)), uint16(3), int32(len(tensors))
			path := filepath.Join(folder, fmt.Sprintf("%s-%05d-of-00003.gguf", name, len(shards)+1))
			shards, metadata = append(shards, saveGGUF(t, path, metadata, part)), weights.Metadata{}
		}
		return shards
	}
	run := func(reference, candidate string) *Results {
		results := mustCompare(t, Config{Model: reference, Candidates: []string{candidate + ",label=it"}, Context: 32, Chunks: 4}, Options{})
		results.Provenance, results.Reference.Name, results.Rows[0].FileBytes = Provenance{}, "", 0
		return results
	}
	reference := tinyModelToQuantize("llama")
	candidate := withRows(t, reference, "ffn_down.weight", func(row []float32) { row[0] = 0 })
	want, references, candidates := run(reference, candidate), split("reference", reference), split("candidate", candidate)
	for i := range 3 {
		if got := run(references[i], candidates[2-i]); !reflect.DeepEqual(got, want) || want.Rows[0].KLD.Value == 0 {
			t.Errorf("shard %d gives a divergence of %v, and the whole %v", i+1, got.Rows[0].KLD.Value, want.Rows[0].KLD.Value)
		}
	}

	if err := os.Remove(candidates[1]); err != nil {
		t.Fatal(err)
	}
	_, err := Compare(t.Context(), Config{Model: reference, Candidates: candidates[2:], Context: 32}, Options{})
	if err == nil || !strings.Contains(err.Error(), "missing: "+candidates[1]) {
		t.Errorf("with a shard missing: %v", err)
	}
}

// savedLogits are llama-perplexity's for sharpModel with BOS, on three windows of savedText.
// The peer tests write them anew under -update-logits.
const savedLogits, savedText = "testdata/sharp.kld", "testdata/tasks/endings.txt"

// sharpModel is sure enough of itself for llama.cpp to cut tokens off.
func sharpModel(t *testing.T) string {
	sharp := withRows(t, tinyModelToQuantize("llama"), "output_norm.weight", func(row []float32) {
		for i := range row {
			row[i] *= 4
		}
	})
	metadata, tensors := modelParts(t, withRows(t, sharp, "", func([]float32) {}))
	metadata["tokenizer.ggml.add_bos_token"] = true
	return saveGGUF(t, filepath.Join(t.TempDir(), "sharp.gguf"), metadata, tensors)
}

func TestLlamaCppsSavedLogits(t *testing.T) {
	config := Config{Model: sharpModel(t), Candidates: []string{savedLogits}}
	results := mustCompare(t, config, Options{})
	row := results.Rows[0]
	if row.Error != "" || row.KLD.Value > 1e-5 || row.Top1.Value != 1 || math.Abs(row.DeltaPRMS.Value) > 1e-3 {
		t.Fatalf("the model's own logits give %+v", row)
	}
	if row.Perplexity != nil || row.PerplexityRatio != nil || row.NormRatio != nil || row.Tempered != nil || row.RMSE != nil ||
		!strings.Contains(strings.Join(row.Notes, " "), "perplexity is not measured") {
		t.Errorf("what was cut off is reported: %+v", row)
	}

	config.Text, config.Context, config.Chunks = []string{savedText}, results.Text.Context, 3
	if got := mustCompare(t, config, Options{Memory: 1, Threads: 3}); got.Text.Hash != results.Text.Hash || !reflect.DeepEqual(got.Rows, results.Rows) {
		t.Error("the text itself, a window at a time, gives other results")
	}

	config.Model = withRows(t, config.Model, "ffn_down.weight", func(row []float32) { row[len(row)-1] = 0 })
	if got := mustCompare(t, config, Options{}).Rows[0]; got.KLD.Value < 0.01 {
		t.Errorf("against another model the divergence is only %v", got.KLD.Value)
	}
}
