package eval_test

import (
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"qeval/eval"
)

// brief is a run on the built-in model whose probes take a fraction of a second.
func brief(formats ...string) eval.Config {
	return eval.Config{Formats: formats, Context: 32, Chunks: 3, CalibrationChunks: 2}
}

func sensitivity(t *testing.T, config eval.Config, options eval.Options) *eval.Sensitivities {
	t.Helper()
	s, err := eval.Sensitivity(t.Context(), config, options)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// A sweep runs each candidate from the first layer, and shares nothing between them.
func TestProbesEqualSweepsOfTheSameTensors(t *testing.T) {
	rules := []string{`blk\.0\.attn_v=q4_0`, `blk\.0\.ffn_up=q4_k`, `blk\.2\.ffn_down=q5_1`}
	for _, activations := range []string{"full", "int8"} {
		config := brief("stored+" + strings.Join(rules, "+"))
		config.Activations = activations
		s := sensitivity(t, config, eval.Options{})
		for _, rule := range rules {
			config.Formats = append(config.Formats, "stored+"+rule)
		}
		got := []float64{s.Measured.Value}
		for _, tensor := range s.Tensors {
			got = append(got, tensor.KLD.Value)
		}
		for i, row := range sweep(t, config, eval.Options{}).Rows {
			// A sweep measures a few more positions, which moves the head's rounding a little.
			if math.Abs(got[i]/row.KLD.Value-1) > 0.01 {
				t.Errorf("%s, %s: the probe gives %g, and a sweep %g", activations, row.Name, got[i], row.KLD.Value)
			}
		}
	}
}

func TestSensitivitiesAddUp(t *testing.T) {
	s := sensitivity(t, brief(), eval.Options{})
	if ratio := s.Predicted.Value / s.Measured.Value; ratio < 0.7 || ratio > 1.3 {
		t.Errorf("predicted %g, and measured %g", s.Predicted.Value, s.Measured.Value)
	}
	if first, last := s.Kinds[0].Name, s.Kinds[len(s.Kinds)-1].Name; !s.Tied || first != "token_embd" || last != "output" || len(s.Tensors) != 2+7*len(s.Layers) {
		t.Errorf("%d tensors in %d layers, from %s to %s", len(s.Tensors), len(s.Layers), first, last)
	}
	var shares float64
	for _, kind := range s.Kinds {
		shares += kind.Share
	}
	if math.Abs(shares-1) > 1e-9 {
		t.Errorf("the kinds' shares add up to %g", shares)
	}
}

func TestSensitivitiesDependOnNoOptionAndResume(t *testing.T) {
	config, cached := brief("stored+attn_k=q4_1+head=q5_0"), eval.Options{Cache: eval.Cache{Dir: t.TempDir()}}
	var first, second []string
	want := sensitivity(t, config, steps(cached, &first))
	for _, options := range []eval.Options{{Threads: 3, Memory: 1}, steps(cached, &second)} {
		if got := sensitivity(t, config, options); !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, want %+v", got.Tensors, want.Tensors)
		}
	}
	if !slices.Contains(first, "probing") || len(second) > 0 {
		t.Errorf("the first run did %q, and the second %q", first, second)
	}
}

func TestASweepNamesTheTensorThatCausesMostOfTheLoss(t *testing.T) {
	for format, culprit := range map[string]string{
		"q8_0+head=q4_0":            "the head",
		`q8_0+blk\.1\.attn_v=q2_k`:  "blk.1.attn_v.weight",
		"q4_0+head=q8_0":            "",
		`q3_k+blk\.0\.attn_q=iq1_s`: "", // Its weights' error stands out, but it matters little.
	} {
		notes := strings.Join(sweep(t, brief(format), eval.Options{}).Rows[0].Notes, " ")
		if named, _, _ := strings.Cut(notes, " causes most of the loss"); named != culprit {
			t.Errorf("%s: the notes are %q, and should name %q", format, notes, culprit)
		}
	}
}
