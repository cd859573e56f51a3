package eval_test

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"qeval/eval"
	"qeval/internal/atomicfile"
	"qeval/internal/importance"
)

const tensorsModel = "../internal/model/testdata/llama"

func measureTensors(t *testing.T, config eval.Config, options eval.Options) *eval.Results {
	t.Helper()
	results, err := eval.Tensors(t.Context(), config, options)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func putImportance(t *testing.T, name string, sums ...float32) string {
	t.Helper()
	m := importance.Matrix{Entries: map[string]importance.Entry{name: {Sums: sums, Counts: []float32{1}}}, Datasets: []string{"text"}}
	path := filepath.Join(t.TempDir(), "imatrix.gguf")
	if err := atomicfile.Write(path, m.Write); err != nil {
		t.Fatal(err)
	}
	return path
}

// The matrix and its mean squared errors are from DeepLearning.AI's course "Quantization in Depth".
func TestTensorsOfAFolderOfArrays(t *testing.T) {
	folder := t.TempDir()
	putArray[float32](t, folder, "w", "(3, 1, 3)", 191.6, -13.5, 728.6, 92.14, 295.5, -184, 0, 684.6, 245.5)
	putArray[float32](t, folder, "bias", "(2,)", 1, 1000)
	putArray[uint8](t, folder, "labels", "(2, 2)", 1, 2, 3, 200)
	config := eval.Config{Model: folder, Formats: []string{"INT8:tensor", "int8:col", "f32", "q4_k"}, Imatrix: putImportance(t, "w", 0, 0, 5)}
	results := measureTensors(t, config, eval.Options{})
	for name, want := range map[string]struct {
		mse   float64
		bytes int64
	}{"int8:tensor": {2.5091913, 13}, "int8:col": {1.0781488, 21}, "f32": {0, 36}} {
		row := results.Row(name)
		if mse := *row.RMSE * *row.RMSE; math.Abs(mse-want.mse) > 1e-4 || len(row.Tensors) != 1 {
			t.Errorf("%s: a squared error of %g over %d tensors, want %g over 1", name, mse, len(row.Tensors), want.mse)
		}
		if row.Bytes != want.bytes+8+4 || row.BitsPerWeight != 8*float64(want.bytes)/9 {
			t.Errorf("%s: %d bytes at %g bits", name, row.Bytes, row.BitsPerWeight)
		}
	}
	// Only the last column counts, and its codes are 127, -32 and 43.
	const scale = 728.6 / 127
	want := math.Hypot(184-32*scale, 245.5-43*scale) / math.Sqrt(728.6*728.6+184*184+245.5*245.5)
	if got := *results.Row("int8:tensor").Weights.WeightedRMSE; math.Abs(got/want-1) > 1e-3 {
		t.Errorf("the weighted error is %g, want %g", got, want)
	}
	if row := results.Row("q4_k"); row.RMSE != nil || !strings.Contains(row.Error, "no weight would be stored") {
		t.Errorf("a codec that holds nothing has the row %+v", row)
	}
}

func TestTensorsAgreesWithSweepOnAnyThreads(t *testing.T) {
	config := eval.Config{Model: tensorsModel, Formats: []string{"nf4", "int4:g128:asym+ffn_up=int8", "hqq3"}}
	if row := measureTensors(t, config, eval.Options{}).Rows[1]; row.Error == "" {
		t.Error("groups of 128 were measured in rows of 64")
	}
	config.Formats[1] = "int4:g32:asym+ffn_up=int8"
	one, three := measureTensors(t, config, eval.Options{Threads: 1}), measureTensors(t, config, eval.Options{Threads: 3})
	if !reflect.DeepEqual(one, three) {
		t.Error("the results depend on the threads")
	}
	config.Chunks, config.Context = 1, 32
	sweep, err := eval.Sweep(t.Context(), config, eval.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for i, row := range one.Rows {
		if swept := sweep.Rows[i]; row.Bytes != swept.Bytes || row.BitsPerWeight != swept.BitsPerWeight || math.Abs(*row.RMSE / *swept.RMSE - 1) > 1e-9 {
			t.Errorf("%s: %+v with RMSE %g, but a sweep has %+v with %g", row.Name, row.Size, *row.RMSE, swept.Size, *swept.RMSE)
		}
	}
}

func TestTensorsTakesAnUnknownArchitectureAsStored(t *testing.T) {
	folder := t.TempDir()
	if err := os.CopyFS(folder, os.DirFS(tensorsModel)); err != nil {
		t.Fatal(err)
	}
	putFile(t, filepath.Join(folder, "config.json"), `{"model_type": "novel"}`)
	results := measureTensors(t, eval.Config{Model: folder, Formats: []string{"int8"}}, eval.Options{})
	stored := slices.ContainsFunc(results.Rows[0].Tensors, func(e eval.TensorError) bool { return e.Name == "lm_head.weight" })
	if !stored || !strings.Contains(results.Notes[0], "novel") {
		t.Errorf("notes %q, tensors %v", results.Notes, results.Rows[0].Tensors)
	}
}

func TestTensorsSaysThatItsReferenceIsQuantized(t *testing.T) {
	file := filepath.Join(t.TempDir(), "q8.gguf")
	if _, err := eval.Quantize(t.Context(), eval.QuantizeConfig{Config: eval.Config{Model: tensorsModel}, Format: "blocks:q8_0", Output: file}, eval.Options{}); err != nil {
		t.Fatal(err)
	}
	results := measureTensors(t, eval.Config{Model: file, Formats: []string{"q8_0", "bitnet_planes:4"}}, eval.Options{})
	if !results.Reference.Quantized || *results.Rows[0].RMSE != 0 || *results.Rows[1].RMSE == 0 {
		t.Errorf("reference %+v, errors %g and %g", results.Reference, *results.Rows[0].RMSE, *results.Rows[1].RMSE)
	}
}

func TestTensorsFailsOnlyTheRowThatOverflows(t *testing.T) {
	path := putArray[float32](t, t.TempDir(), "huge", "(2,)", 1e6, 1)
	results := measureTensors(t, eval.Config{Model: path, Formats: []string{"f16", "bf16"}}, eval.Options{})
	if !strings.Contains(results.Rows[0].Error, "tensor huge") || results.Rows[1].RMSE == nil {
		t.Errorf("rows %+v", results.Rows)
	}
}

func TestTensorsRefusals(t *testing.T) {
	path := putArray[float32](t, t.TempDir(), "w", "(2, 2)", 1, 2, 3, 4)
	exponents := putFile(t, filepath.Join(t.TempDir(), "e.json"), `{"W": -3}`)
	for want, config := range map[string]eval.Config{
		"tensor bad has a weight that is NaN": {Model: putArray(t, t.TempDir(), "bad", "(1,)", float32(math.Inf(1)))},
		"presets and rules need":              {Model: path, Formats: []string{"q4_k_m"}},
		"w: no entry":                         {Model: path, Formats: []string{"int8"}, Imatrix: putImportance(t, "other", 1, 1)},
		"3 values, where 2":                   {Model: path, Formats: []string{"int8"}, Imatrix: putImportance(t, "w", 1, 1, 1)},
		`no tensor named "W"`:                 {Model: path, Formats: []string{"pow2:exponents=" + exponents}},
		"no such file":                        {Model: path + ".gone"},
	} {
		if _, err := eval.Tensors(t.Context(), config, eval.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestErrorsAreSetAgainstTheTensorsThatTheyCover(t *testing.T) {
	const one, withHead = `stored+blk\.0\.ffn_up=q4_0`, "blocks:q4_0+head=q8_0"
	results, err := eval.Tensors(t.Context(), eval.Config{Formats: []string{"q4_0", one, withHead}}, eval.Options{})
	if err != nil {
		t.Fatal(err)
	}
	gap := eval.Metrics()[slices.IndexFunc(eval.Metrics(), func(m eval.Metric) bool { return m.Key == "gaussian_gap_db" })].Of
	if all, part := gap(results.Row("q4_0")).Value, gap(results.Row(one)).Value; math.Abs(all-part) > 1 {
		t.Errorf("q4_0 has a gap of %.2f dB in all blocks, and %.2f in one tensor", all, part)
	}
	// The head's small errors lower the mean, but add to the total.
	if blocks := results.Row("q4_0"); *results.Row(withHead).RMSE > *blocks.RMSE || !blocks.Pareto {
		t.Errorf("the row with less error in all is not on the front: %+v", blocks.Marks)
	}
	stored := *results.Row(withHead)
	if stored.ChangedBits = 0; gap(&stored) != nil {
		t.Error("a stored row that covers the head has a gap from the blocks' bits")
	}
}
