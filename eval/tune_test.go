package eval_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"qeval/eval"
)

// briefTuning allows codecs that are quick to encode.
func briefTuning(budgets ...eval.Budget) eval.TuneConfig {
	config := eval.TuneConfig{Config: brief("q2_k", "q3_k", "q4_0", "q5_0", "q8_0"), Budgets: budgets}
	config.Chunks, config.CalibrationChunks, config.Rounding = 8, 8, eval.RoundNearest
	return config
}

func tune(t *testing.T, config eval.TuneConfig, options eval.Options) *eval.Tuning {
	t.Helper()
	tuning, err := eval.Tune(t.Context(), config, options)
	if err != nil {
		t.Fatal(err)
	}
	return tuning
}

func TestTuneKeepsEachKindOfBudgetAndResumes(t *testing.T) {
	t.Parallel()
	config := briefTuning(eval.Budget{FileBytes: 1_900_001}, eval.Budget{BitsPerWeight: 5}, eval.Budget{KLD: 0.03})
	// Divergence is predicted for the kind of text that is tuned on.
	prose, err := os.ReadFile("../internal/builtin/evaluation.txt")
	dir := t.TempDir()
	config.Output, config.Calibration = filepath.Join(dir, "m.gguf"), []string{filepath.Join(dir, "rest.txt")}
	if err := errors.Join(err, os.WriteFile(config.Calibration[0], bytes.ToValidUTF8(prose[len(prose)/2:], nil), 0o600)); err != nil {
		t.Fatal(err)
	}
	var announced time.Duration
	var first, second []string
	config.Announce = func(d time.Duration) {
		if len(first) == 0 {
			announced = d
		}
	}
	cached := eval.Options{Cache: eval.Cache{Dir: t.TempDir()}}
	tuning := tune(t, config, steps(cached, &first))
	if announced <= 0 {
		t.Error("no duration was announced before the work")
	}
	for _, mix := range tuning.Mixtures {
		row, b := tuning.Row(mix.Name), mix.Budget
		file, err := os.Stat(mix.Files[0])
		if err != nil || file.Size() != row.FileBytes {
			t.Fatalf("%s: the row has %d bytes, and the file is %v, %v", mix.Name, row.FileBytes, file, err)
		}
		used, least := float64(file.Size())/float64(b.FileBytes), 0.99
		if b.BitsPerWeight != 0 {
			used = row.TotalBitsPerWeight / b.BitsPerWeight
		} else if b.KLD != 0 {
			used, least = row.KLD.Value/b.KLD, 0.5
		}
		if used > 1 || used < least {
			t.Errorf("%s uses %.4f of its budget", mix.Name, used)
		}
		if ratio := mix.PredictedKLD / row.KLD.Value; ratio < 0.6 || ratio > 1.6 {
			t.Errorf("%s: predicted %g, and measured %g", mix.Name, mix.PredictedKLD, row.KLD.Value)
		}
		if below, above := tuning.Row(mix.Presets[0]), tuning.Row(mix.Presets[1]); below.Bytes > row.Bytes || above.Bytes <= row.Bytes {
			t.Errorf("%s does not lie between %q", mix.Name, mix.Presets)
		}
		for _, tensor := range mix.Tensors {
			if !slices.Contains(config.Formats, tensor.Codec) {
				t.Errorf("%s has %s in %s", mix.Name, tensor.Name, tensor.Codec)
			}
		}
	}
	if again := tune(t, config, steps(cached, &second)); len(second) > 0 || !reflect.DeepEqual(again.Mixtures, tuning.Mixtures) {
		t.Errorf("the second run did %q, or found other mixtures", second)
	}
}

// The comparison is with one codec of the same size, under the same rounding, so all the gain is the mixture's.
func TestATunedRecipeBeatsOneCodecAndGivesTheSameFile(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config := briefTuning(eval.Budget{BitsPerWeight: 4.518})
	config.Formats, config.Chunks, config.CalibrationChunks = []string{"q3_k", "iq3_s", "iq4_xs", "q4_k", "q5_k"}, 64, 16
	config.Rounding, config.Output, config.Recipe = "", filepath.Join(dir, "tuned.gguf"), filepath.Join(dir, "mix.txt")
	tuned := tune(t, config, eval.Options{}).Rows[0]

	again := config.Config
	again.Formats, again.Activations, again.Rounding = []string{"recipe:" + config.Recipe, "q4_k+head=q4_k"}, "int8", eval.RoundFeedback
	rows := sweep(t, again, eval.Options{Keep: dir}).Rows
	if rows[0].KLD.Value != tuned.KLD.Value || rows[1].Bytes < tuned.Bytes || tuned.KLD.Value > 0.9*rows[1].KLD.Value {
		t.Errorf("tuned: %g in %d bytes; its recipe: %g; q4_k: %g in %d", tuned.KLD.Value, tuned.Bytes, rows[0].KLD.Value, rows[1].KLD.Value, rows[1].Bytes)
	}
	kept, _ := filepath.Glob(filepath.Join(dir, "*recipe*.gguf"))
	want, _ := os.ReadFile(kept[0])
	if got, err := os.ReadFile(config.Output); err != nil || !slices.Equal(got, want) {
		t.Errorf("the tuned file is not its recipe's: %v", err)
	}
}

func TestTuneTakesExpertsFusedMatricesAndUntiedHeads(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"gpt2", "mixtral", "phi3"} {
		config := briefTuning(eval.Budget{BitsPerWeight: 13})
		config.Model, config.Rounding = filepath.Join("..", "internal", "model", "testdata", name), ""
		tuning := tune(t, config, eval.Options{})
		for _, tensor := range tuning.Mixtures[0].Tensors {
			if !(tensor.PredictedKLD > 0) {
				t.Errorf("%s: %s has the price %v", name, tensor.Name, tensor.PredictedKLD)
			}
		}
	}
}

func TestTuneRefusesBeforeTheLongWork(t *testing.T) {
	for want, change := range map[string]func(*eval.TuneConfig){
		"give a budget":              func(c *eval.TuneConfig) { c.Budgets = nil },
		"given twice":                func(c *eval.TuneConfig) { c.Budgets = append(c.Budgets, c.Budgets...) },
		"one positive number":        func(c *eval.TuneConfig) { c.Budgets[0].KLD = 1 },
		"the smallest has 2.6":       func(c *eval.TuneConfig) { c.Budgets[0].BitsPerWeight = 2 },
		"the smallest file has":      func(c *eval.TuneConfig) { c.Budgets[0] = eval.Budget{FileBytes: 1000} },
		"q4_k_m is not one":          func(c *eval.TuneConfig) { c.Formats = []string{"q4_k_m"} },
		"GGUF has no type for int4":  func(c *eval.TuneConfig) { c.Formats, c.Output = []string{"int4:g32"}, "x.gguf" },
		"the output's folder":        func(c *eval.TuneConfig) { c.Recipe = filepath.Join(t.TempDir(), "absent", "mix.txt") },
		"name the same file":         func(c *eval.TuneConfig) { c.Recipe, c.Output = "x", "./x" },
		"would overwrite the input":  func(c *eval.TuneConfig) { c.Text, c.Recipe = []string{"tune.go"}, "tune.go" },
		"would flatter the results":  func(c *eval.TuneConfig) { c.Text, c.Calibration = []string{"tune.go"}, []string{"tune.go"} },
		"an importance matrix lacks": func(c *eval.TuneConfig) { c.Imatrix, c.Rounding = "imatrix.gguf", "" },
	} {
		config := briefTuning(eval.Budget{BitsPerWeight: 5})
		config.Announce = func(time.Duration) { t.Fatalf("%s: the work began", want) }
		change(&config)
		if _, err := eval.Tune(t.Context(), config, eval.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
