package main

import (
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"qeval/cmd"
	"qeval/codecs/codectest"
	"qeval/eval"
)

// model is a tiny Llama with random weights.
const model = "../../internal/model/testdata/llama"

func TestConformance(t *testing.T) { codectest.Run(t, hadamard{}) }

// Four levels leave a Gaussian 0.1175 of its energy as error, and rotated weights are nearly Gaussian.
func TestRotationBeatsPlainRounding(t *testing.T) {
	results, err := eval.Tensors(t.Context(), eval.Config{Model: model, Formats: []string{"rotated", "int2"}}, eval.Options{})
	if err != nil {
		t.Fatal(err)
	}
	rotated, plain := *results.Row("hadamard2").Weights.RelativeRMSE, *results.Row("int2").Weights.RelativeRMSE
	if math.Abs(rotated*rotated/0.1175-1) > 0.1 || rotated >= plain {
		t.Errorf("the relative error is %g, and int2's %g", rotated, plain)
	}
}

func TestCommandSweepsAndReportsIt(t *testing.T) {
	out := t.TempDir()
	defer func(args []string) { os.Args = args }(os.Args)
	page, err := os.ReadFile("../../docs/adding-a-codec.md")
	command := regexp.MustCompile(`(?m)^go run (\. sweep .*)`).FindSubmatch(page)
	if command == nil {
		t.Fatal("the manual has no sweep of this example", err)
	}
	os.Args = append(strings.Fields(string(command[1])), model, "--chunks", "1", "--context", "64", "--calibration-chunks", "1", "--no-cache", "--out", out)
	if status := cmd.Main(); status != 0 {
		t.Fatalf("exit status %d", status)
	}
	if report, err := os.ReadFile(filepath.Join(out, "report.md")); err != nil || !strings.Contains(string(report), "hadamard2") {
		t.Errorf("the report lacks the codec: %v", err)
	}
}
