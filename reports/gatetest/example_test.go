package gatetest_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"qeval/eval"
	"qeval/reports/gatetest"
)

// printer stands in for a test's *testing.T, and prints a failure's last line.
type printer struct{ testing.TB }

func (printer) Helper()                  {}
func (printer) Context() context.Context { return context.Background() }
func (printer) Logf(string, ...any)      {}
func (printer) Errorf(format string, args ...any) {
	lines := strings.Split(strings.TrimSpace(fmt.Sprintf(format, args...)), "\n")
	fmt.Println(lines[len(lines)-1])
}

func ExampleRun() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	baseline := filepath.Join(dir, "baseline.json")
	config := eval.Config{Kind: eval.KindTensors, Formats: []string{"int4:g64"}}

	os.Setenv("QEVAL_UPDATE", "1")
	gatetest.Run(printer{}, baseline, config)
	os.Unsetenv("QEVAL_UPDATE")

	// The codec is as good as its baseline, but takes 4.25 bits.
	gatetest.Run(printer{}, baseline, config, eval.Rule{Metric: "bits_per_weight", Max: new(4.0)})
	// Output: FAIL (2 passed, 1 failed, 0 inconclusive)
}
