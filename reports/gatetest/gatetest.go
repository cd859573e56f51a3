// Package gatetest runs a gate from go test, with whatever codecs the test has registered.
package gatetest

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"qeval/eval"
	"qeval/reports"
)

// Run does what config describes, and fails the test unless the results pass the gate against
// the file baseline. With QEVAL_UPDATE=1 in the environment it writes that file instead.
func Run(t testing.TB, baseline string, config eval.Config, rules ...eval.Rule) {
	t.Helper()
	verdict, err := gate(t, baseline, config, rules)
	if err != nil {
		t.Fatal(err)
	}
	if verdict == nil {
		t.Logf("wrote %s", baseline)
		return
	}
	var table strings.Builder
	if err := reports.GateTerminal(&table, verdict); err != nil {
		t.Fatal(err)
	}
	report := t.Logf
	if verdict.Status != eval.Pass {
		report = t.Errorf
	}
	report("against %s:\n%s", baseline, table.String())
}

// gate has no verdict if it wrote the baseline.
func gate(t testing.TB, path string, config eval.Config, rules []eval.Rule) (*eval.Verdict, error) {
	update := os.Getenv("QEVAL_UPDATE") == "1"
	baseline, err := eval.ReadResults(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(err, errors.New("run the test with QEVAL_UPDATE=1 to write the baseline"))
	}
	if err != nil && !update {
		return nil, err
	}
	current, err := eval.Run(t.Context(), config, eval.Options{})
	if err != nil {
		return nil, err
	}
	if update {
		return nil, current.SaveBaseline(path)
	}
	return eval.Gate(baseline, current, rules...)
}
