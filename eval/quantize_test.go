package eval

import (
	"encoding/binary"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"qeval/codecs"
	"qeval/internal/atomicfile"
	"qeval/internal/importance"
	"qeval/internal/weights"
)

func tinyModelToQuantize(name string) string {
	return filepath.Join("..", "internal", "model", "testdata", name)
}

func TestComparingTheFileGivesTheSweepsRow(t *testing.T) {
	for _, name := range []string{"gpt2", "llama", "mixtral"} {
		config := Config{Model: tinyModelToQuantize(name), Calibration: []string{"../LICENSE"}, Context: 32, Chunks: 4, Formats: []string{"q3_k_m+attn_output@0=q4_1"}}
		output := filepath.Join(t.TempDir(), "out.gguf")
		written, err := Quantize(t.Context(), QuantizeConfig{Config: config, Format: config.Formats[0], Output: output}, Options{})
		if err != nil {
			t.Fatal(err)
		}
		swept, err := Sweep(t.Context(), config, Options{})
		if err != nil {
			t.Fatal(err)
		}
		compared, err := Compare(t.Context(), Config{Model: config.Model, Context: 32, Chunks: 4, Candidates: []string{output}}, Options{})
		if err != nil {
			t.Fatal(err)
		}
		got, want := compared.Rows[0], swept.Rows[0]
		if got.KLD.Value != want.KLD.Value || want.KLD.Value == 0 {
			t.Errorf("%s: the file's divergence is %v, and the row's %v", name, got.KLD.Value, want.KLD.Value)
		}
		if written.Size != want.Size || got.FileBytes != want.FileBytes {
			t.Errorf("%s: the sizes are %+v when written, %+v when swept, and %+v when compared", name, written.Size, want.Size, got.Size)
		}
	}
}

func TestQuantizeAnArchitectureThatWeCannotRun(t *testing.T) {
	const name, width = "blk.0.ssm_in.weight", 256
	values, sums, random := make([]float32, 4*width), make([]float32, width), rand.New(rand.NewPCG(1, 2))
	for i := range values {
		values[i], sums[i%width] = float32(random.NormFloat64()), random.Float32()
	}
	folder := t.TempDir()
	source, imatrix, output := filepath.Join(folder, "in.gguf"), filepath.Join(folder, "imatrix.gguf"), filepath.Join(folder, "out.gguf")
	matrix := importance.Matrix{Entries: map[string]importance.Entry{name: {Sums: sums, Counts: []float32{1}}}}
	for path, fill := range map[string]func(io.Writer) error{imatrix: matrix.Write, source: func(w io.Writer) error {
		metadata := weights.Metadata{"general.architecture": "mamba", "mamba.block_count": uint32(1)}
		return weights.WriteGGUF(w, metadata, []weights.Header{{Name: name, Dims: []int{4, width}, Codec: codecs.F32}},
			func(_ int, w io.Writer) error { return binary.Write(w, binary.LittleEndian, values) })
	}} {
		if err := atomicfile.Write(path, fill); err != nil {
			t.Fatal(err)
		}
	}

	for _, test := range []struct {
		format           string
		config           Config
		warning, refusal string
	}{
		{format: "preset:q8_0"},
		{format: "q4_k_m", warning: "An --imatrix would give a better file"},
		{format: "preset:iq2_xxs", config: Config{Imatrix: imatrix}},
		{format: "preset:iq2_xxs", refusal: "needs importance"},
		{format: "q4_k_m", config: Config{Calibration: []string{"../LICENSE"}}, refusal: "mamba"},
	} {
		test.config.Model = source
		result, err := Quantize(t.Context(), QuantizeConfig{Config: test.config, Format: test.format, Output: output}, Options{})
		if err != nil || test.refusal != "" {
			if err == nil || test.refusal == "" || !strings.Contains(err.Error(), test.refusal) {
				t.Errorf("%s: got the error %v, want %q", test.format, err, test.refusal)
			}
			continue
		}
		if got := strings.Join(result.Warnings, ""); !strings.HasPrefix(got, test.warning) || test.warning == "" && got != "" {
			t.Errorf("%s: got the warning %q, want %q", test.format, got, test.warning)
		}
	}
}
