package runners

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qeval/codecs"
	"qeval/internal/recipes"
	"qeval/internal/weights"
)

// toQuantize has a matrix of more than one part, a stack of experts, and a vector.
func toQuantize(t *testing.T, format string) Quantized {
	t.Helper()
	tensor := func(name string, rows, cols int, dims ...int) weights.Tensor {
		values := make([]float32, rows*cols)
		for i := range values {
			values[i] = float32(i%1021-500) / 512
		}
		return weights.Tensor{Name: name, Dims: dims, Matrix: codecs.Floats{Size: codecs.Shape{Rows: rows, Cols: cols}, Values: values}}
	}
	const tall = partWeights/256 + 3
	set := &weights.Set{
		Metadata: weights.Metadata{"tokenizer.chat_template": " {{ text }}\n", "general.alignment": uint32(64)},
		Tensors: []weights.Tensor{
			tensor("blk.0.attn_q.weight", tall, 256, tall, 256),
			tensor("blk.0.ffn_up_exps.weight", 15, 96, 3, 5, 96),
			tensor("output_norm.weight", 1, 7, 7),
		},
	}
	recipe, err := recipes.Parse(format)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := recipe.Plan(set, false)
	if err != nil {
		t.Fatal(err)
	}
	return Quantized{Set: set, Metadata: set.Metadata, Plan: plan}
}

func TestTheFileHoldsWhatASweepScores(t *testing.T) {
	q, path, done := toQuantize(t, "q8_0"), filepath.Join(t.TempDir(), "out.gguf"), 0.0
	if err := q.Write(t.Context(), path, 2, func(share float64) { done = share }); err != nil || done != 1 {
		t.Fatalf("done %v, %v", done, err)
	}
	written, err := weights.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer written.Close()
	for i, source := range q.Set.Tensors {
		scored, err := q.Plan.Encode(t.Context(), source, nil, 1)
		if err != nil || !bytes.Equal(written.Tensors[i].Bytes(), scored.Bytes()) {
			t.Errorf("%s differs, or %v", source.Name, err)
		}
	}
	for key, want := range map[string]any{
		"tokenizer.chat_template": " {{ text }}\n", "general.file_type": uint32(7), "general.quantization_version": uint32(2),
	} {
		if got := written.Metadata[key]; got != want {
			t.Errorf("%s is %#v, want %#v", key, got, want)
		}
	}
	planned, _ := q.Plan.FileSize(q.Metadata)
	if info, err := os.Stat(path); err != nil || info.Size() != int64(planned) {
		t.Errorf("planned %d bytes, but the file is %v, %v", planned, info, err)
	}
}

func TestAFailedQuantizeLeavesTheOlderFile(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "out.gguf")
	if err := os.WriteFile(path, []byte("older"), 0o644); err != nil {
		t.Fatal(err)
	}
	// The experts are encoded, and the norm is copied.
	for _, index := range []int{1, 2} {
		q := toQuantize(t, "q8_0")
		values, name := q.Set.Tensors[index].Matrix.(codecs.Floats).Values, q.Set.Tensors[index].Name
		values[len(values)-1] = float32(math.NaN())
		if err := q.Write(t.Context(), path, 2, nil); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("a NaN in %s gave %v", name, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := toQuantize(t, "q8_0").Write(ctx, path, 2, func(float64) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("an interruption gave %v", err)
	}
	left, _ := os.ReadDir(folder)
	if data, _ := os.ReadFile(path); string(data) != "older" || len(left) != 1 {
		t.Errorf("the folder holds %v, and the file %d bytes", left, len(data))
	}
}

func TestNoNameOfAnInputIsWritten(t *testing.T) {
	folder := t.TempDir()
	in := func(name string) string { return filepath.Join(folder, name) }
	for _, name := range []string{"1.safetensors", "2.safetensors", "config.json", "older.gguf"} {
		if err := os.WriteFile(in(name), nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(os.Link(in("1.safetensors"), in("hard")), os.Symlink(in("2.safetensors"), in("soft"))); err != nil {
		t.Skip("this file system has no links:", err)
	}
	set := &weights.Set{Paths: []string{in("1.safetensors"), in("2.safetensors")}}
	for name, refused := range map[string]bool{
		"2.safetensors": true, "hard": true, "soft": true, "config.json": true, "older.gguf": false, "new.gguf": false,
	} {
		if err := CheckOutput(in(name), set); (err != nil) != refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}
