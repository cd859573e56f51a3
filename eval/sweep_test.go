package eval_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"qeval/codecs"
	"qeval/eval"
)

// small is a sweep of the built-in model that takes a fraction of a second.
func small(formats ...string) eval.Config {
	return eval.Config{Formats: formats, Context: 48, Chunks: 9, CalibrationChunks: 5}
}

func sweep(t *testing.T, config eval.Config, options eval.Options) *eval.Results {
	t.Helper()
	results, err := eval.Sweep(t.Context(), config, options)
	if err != nil {
		t.Fatal(err)
	}
	return results
}

func asJSON(t *testing.T, results *eval.Results) string {
	t.Helper()
	var text bytes.Buffer
	if err := results.WriteJSON(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

// steps returns options that list what a run works on.
func steps(options eval.Options, seen *[]string) eval.Options {
	options.Progress = func(p eval.Progress) {
		if p.Step != "" && !slices.Contains(*seen, p.Step) {
			*seen = append(*seen, p.Step)
		}
	}
	return options
}

func TestFewerBitsLoseMoreAndFloatsLoseNothing(t *testing.T) {
	names := []string{"f32", "bf16", "q8_0", "q6_k", "q4_k", "iq2_xxs"}
	results := sweep(t, small(names...), eval.Options{})
	exact := results.Row("f32")
	if exact.KLD.Value != 0 || exact.Top1.Value != 1 || *exact.RMSE != 0 || exact.Perplexity.Value != results.Reference.Perplexity.Value {
		t.Errorf("f32 has divergence %g, agreement %g and RMSE %g", exact.KLD.Value, exact.Top1.Value, *exact.RMSE)
	}
	for i, bits := range []float64{16, 8.5, 6.5625, 4.5, 2.0625} {
		row, larger := results.Row(names[i+1]), results.Row(names[i])
		if row.BitsPerWeight != bits || row.KLD.Value <= larger.KLD.Value || *row.RMSE <= *larger.RMSE {
			t.Errorf("%s has %g bits, divergence %g and RMSE %g", row.Name, row.BitsPerWeight, row.KLD.Value, *row.RMSE)
		}
	}
	if floor := *results.NoiseFloor; !(floor > 0 && floor < results.Row("q8_0").KLD.Value/20) {
		t.Errorf("the noise floor is %g", floor)
	}
}

func TestResourcesChangeNoResult(t *testing.T) {
	experts := small("q8_0", "int3:g16", "q4_1")
	experts.Model = "../internal/model/testdata/mixtral"
	for _, config := range []eval.Config{small("q4_k_m", "q4_0", "q8_0", "int4:col", "f16"), experts} {
		config.Activations = "int8"
		want, cache := asJSON(t, sweep(t, config, eval.Options{Threads: 1})), eval.Cache{Dir: t.TempDir()}
		for _, options := range []eval.Options{
			{Threads: 7, Memory: 500_000},
			{Memory: 1, Cache: eval.Cache{Dir: t.TempDir(), Limit: 100_000}},
			{Cache: cache},
			{Cache: cache},
		} {
			if asJSON(t, sweep(t, config, options)) != want {
				t.Errorf("%q with %+v gives other results", config.Model, options)
			}
		}
	}
}

func TestCacheRunsOnlyWhatIsNew(t *testing.T) {
	options := eval.Options{Cache: eval.Cache{Dir: t.TempDir()}}
	exponents := filepath.Join(t.TempDir(), "exponents.json")
	fixed := "pow2:int8:exponents=" + exponents
	run := func(exponent string, formats ...string) (seen []string) {
		if err := os.WriteFile(exponents, []byte(`{"blk.0.ffn_up.weight": `+exponent+`}`), 0o600); err != nil {
			t.Fatal(err)
		}
		sweep(t, small(formats...), steps(options, &seen))
		return seen
	}
	run("-5", "q4_0", fixed)
	if seen := run("-5", "q4_0", fixed, "q5_0"); !slices.Equal(seen, []string{"q5_0", "comparing logits"}) {
		t.Errorf("adding a format ran %q", seen)
	}
	if seen := run("-4", "q4_0", fixed); !slices.Equal(seen, []string{fixed, "comparing logits"}) {
		t.Errorf("changing a codec's file ran %q", seen)
	}
}

func TestInterruptionKeepsFinishedRowsAndResumes(t *testing.T) {
	config := small("q8_0", "q5_0", "q4_0", "q5_1", "q4_1")
	cache := eval.Cache{Dir: t.TempDir()}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	partial, err := eval.Sweep(ctx, config, eval.Options{Cache: cache, Progress: func(p eval.Progress) {
		if p.Step == "q4_1" {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) || partial.Row("q8_0") == nil || partial.Row("q4_1") != nil {
		t.Fatalf("error %v with results %v", err, partial)
	}
	var seen []string
	resumed := sweep(t, config, steps(eval.Options{Cache: cache}, &seen))
	if slices.Contains(seen, "q8_0") || slices.Contains(seen, "reference") || asJSON(t, resumed) != asJSON(t, sweep(t, config, eval.Options{})) {
		t.Errorf("the resumed run did %q, or gave other results", seen)
	}
}

// overflowing stores finite weights whose products are not.
type overflowing struct{ codecs.Codec }

func (o overflowing) Info() codecs.Info {
	return codecs.Info{Name: "overflowing", Family: "test", Origin: "test", Block: 1, RowWise: true}
}

func (o overflowing) Decode(dst []float32, src []byte, shape codecs.Shape, firstRow int) {
	o.Codec.Decode(dst, src, shape, firstRow)
	for i := range dst {
		dst[i] *= 1e15
	}
}

func init() { codecs.Register(overflowing{codecs.F32}) }

func TestNonFiniteLogitsFailOnlyTheirRow(t *testing.T) {
	results := sweep(t, small("overflowing", "q8_0"), eval.Options{})
	if bad := results.Row("overflowing"); !strings.Contains(bad.Error, "not finite") || bad.KLD != nil {
		t.Errorf("the row has error %q and divergence %v", bad.Error, bad.KLD)
	}
	if kld := results.Row("q8_0").KLD.Value; kld != sweep(t, small("q8_0"), eval.Options{}).Rows[0].KLD.Value || math.IsNaN(kld) {
		t.Errorf("its neighbour has divergence %g", kld)
	}
}

func TestNaNWeightIsNamed(t *testing.T) {
	file, err := os.ReadFile("../internal/builtin/model.gguf")
	if err != nil {
		t.Fatal(err)
	}
	// The file ends with the last norm's weights, in float32.
	copy(file[len(file)-4:], []byte{0, 0, 0xc0, 0x7f})
	config := small("q8_0")
	config.Model = filepath.Join(t.TempDir(), "model.gguf")
	if err := os.WriteFile(config.Model, file, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := eval.Sweep(t.Context(), config, eval.Options{}); err == nil || !strings.Contains(err.Error(), "output_norm.weight") {
		t.Errorf("got %v", err)
	}
}

func TestCalibratedFileGivesTheSameRows(t *testing.T) {
	config := small("preset:q2_k")
	collected := sweep(t, config, eval.Options{}).Rows[0]
	path := filepath.Join(t.TempDir(), "imatrix.gguf")
	if _, err := eval.Calibrate(t.Context(), config, path, eval.Options{}); err != nil {
		t.Fatal(err)
	}
	config.Imatrix, config.CalibrationChunks = path, 0
	read := sweep(t, config, eval.Options{}).Rows[0]
	if read.KLD.Value != collected.KLD.Value {
		t.Errorf("divergence %g from the file, and %g without it", read.KLD.Value, collected.KLD.Value)
	}
	if head := read.Tensors[0]; head.Name != "token_embd.weight" || head.WeightedRMSE == nil {
		t.Errorf("the tied head had no importance: %+v", head)
	}
}

func TestAnOutputIsCheckedBeforeCalibrating(t *testing.T) {
	options := eval.Options{Progress: func(eval.Progress) { t.Fatal("the work began") }}
	for _, path := range []string{t.TempDir(), filepath.Join(t.TempDir(), "absent", "file")} {
		_, calibrating := eval.Calibrate(t.Context(), small(), path, options)
		_, learning := eval.LearnCodebook(t.Context(), small(), path, options)
		for _, err := range []error{calibrating, learning} {
			if err == nil || !strings.Contains(err.Error(), "folder") {
				t.Errorf("%s gives %v", path, err)
			}
		}
	}
}

func TestALongWindowHasTheNoiseFloorOfItsStart(t *testing.T) {
	floor := func(context int) float64 {
		config := eval.Config{Model: "../internal/model/testdata/phi3-short", Formats: []string{"f32"}, Protocol: "gptq", Context: context, Chunks: 1}
		return *sweep(t, config, eval.Options{}).NoiseFloor
	}
	if long, short := floor(700), floor(512); long != short || short <= 0 {
		t.Errorf("the floor is %g at 700 tokens, and %g at 512", long, short)
	}
}
