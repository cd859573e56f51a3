package eval_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qeval/eval"
)

func withFeedback(config eval.Config) eval.Config {
	config.Rounding = "feedback"
	return config
}

// tiny is a sweep of one of the fixtures, whose rows are 32 long.
func tiny(name string, formats ...string) eval.Config {
	return eval.Config{Model: filepath.Join("../internal/model/testdata", name), Formats: formats, Context: 64, Chunks: 8, CalibrationChunks: 32}
}

func TestFeedbackLosesLessInEveryArchitecture(t *testing.T) {
	configs := []eval.Config{{Formats: []string{"q2_k"}, Context: 64, Chunks: 9, CalibrationChunks: 24}}
	for _, name := range []string{"gpt2", "llama", "phi3", "gemma3", "qwen3-moe"} {
		configs = append(configs, tiny(name, "blocks:q4_0+head=q4_0"))
	}
	for _, config := range configs {
		// With one cache, this also shows that the rounding is in the rows' keys.
		options := eval.Options{Cache: eval.Cache{Dir: t.TempDir(), Limit: 1 << 30}}
		nearest, fed := sweep(t, config, options).Rows[0], sweep(t, withFeedback(config), options).Rows[0]
		if fed.Error != "" || fed.Bytes != nearest.Bytes || !(fed.KLD.Value < 0.9*nearest.KLD.Value) {
			t.Errorf("%s: %v with feedback, and %v without: %s", config.Model, fed.KLD, nearest.KLD, fed.Error)
		}
	}
}

func TestFeedbackWritesWhatItScoresWithAnyThreadsAndMemory(t *testing.T) {
	for _, name := range []string{"gpt2", "mixtral"} {
		const format = "blocks:q4_0+head=iq4_nl"
		config, dir := withFeedback(tiny(name, format)), t.TempDir()
		written := filepath.Join(t.TempDir(), "written.gguf")
		scored := sweep(t, config, eval.Options{Threads: 1, Keep: dir}).Rows[0]
		_, err := eval.Quantize(t.Context(), eval.QuantizeConfig{Config: config, Format: format, Output: written}, eval.Options{Threads: 5, Memory: 1})
		if err != nil {
			t.Fatal(err)
		}
		kept, _ := filepath.Glob(filepath.Join(dir, "*.gguf"))
		a, _ := os.ReadFile(kept[0])
		if b, err := os.ReadFile(written); err != nil || !bytes.Equal(a, b) {
			t.Errorf("%s: the kept file and the written one differ (%v)", name, err)
		}
		config.Formats, config.Candidates = nil, []string{written}
		compared, err := eval.Compare(t.Context(), config, eval.Options{})
		if err != nil || compared.Rows[0].KLD.Value != scored.KLD.Value {
			t.Errorf("%s: the file does not score %v (%v)", name, scored.KLD.Value, err)
		}
	}
}

func TestFeedbackResumesFromItsRoundedTensors(t *testing.T) {
	for _, name := range []string{"gpt2", "mixtral"} {
		config := eval.QuantizeConfig{Config: withFeedback(tiny(name)), Format: "blocks:q4_0+head=iq4_nl", Output: filepath.Join(t.TempDir(), "m.gguf")}
		quantize := func(options eval.Options) (file []byte, seen []string) {
			_, err := eval.Quantize(t.Context(), config, steps(options, &seen))
			if file, _ = os.ReadFile(config.Output); err != nil {
				t.Fatal(err)
			}
			return file, seen
		}
		want, _ := quantize(eval.Options{})

		cached := eval.Options{Cache: eval.Cache{Dir: t.TempDir()}}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		stopped := cached
		stopped.Progress = func(p eval.Progress) {
			if strings.HasPrefix(p.Step, "rounding layer 2") {
				cancel()
			}
		}
		if _, err := eval.Quantize(ctx, config, stopped); !errors.Is(err, context.Canceled) {
			t.Fatalf("%s: the stopped run gave %v", name, err)
		}
		if usage, _ := cached.Cache.Usage(); usage["rounded"].Entries < 4 {
			t.Errorf("%s: the first layer left %v", name, usage)
		}
		if got, _ := quantize(cached); !bytes.Equal(got, want) {
			t.Errorf("%s: the resumed run wrote another file", name)
		}
		if got, seen := quantize(cached); !bytes.Equal(got, want) || len(seen) > 0 {
			t.Errorf("%s: a repeated run did %q, or wrote another file", name, seen)
		}
	}
}

func TestFeedbackSaysWhatItCannotRound(t *testing.T) {
	results := sweep(t, withFeedback(tiny("mixtral", "int8:tensor", "f16", "blocks:q8_0+embedding=q8_0")), eval.Options{})
	if message := results.Row("int8:tensor").Error; !strings.Contains(message, "cannot take error feedback") {
		t.Errorf("a codec with one scale gives %q", message)
	}
	for _, name := range []string{"f16", "blocks:q8_0+embedding=q8_0"} {
		if row := results.Row(name); row.Error != "" || len(row.Notes) != 1 || !strings.Contains(row.Notes[0], "rounded to nearest") {
			t.Errorf("%s has the notes %q and the error %q", name, row.Notes, row.Error)
		}
	}
}
