package builtin

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestTextsRepeatNoPassage(t *testing.T) {
	const length = 60
	both := strings.Join(strings.Fields(EvaluationText+CalibrationText), " ")
	seen := make(map[string]bool, len(both))
	for i := range len(both) - length {
		passage := both[i : i+length]
		if seen[passage] {
			t.Fatalf("%q stands twice", passage)
		}
		seen[passage] = true
	}
}

func TestEvaluationTextIsPlainASCII(t *testing.T) {
	if i := strings.IndexFunc(EvaluationText, func(r rune) bool { return r != '\n' && (r < ' ' || r > '~') }); i >= 0 {
		t.Errorf("byte %d is not printable ASCII", i)
	}
	if len(EvaluationText) < 50_000 {
		t.Errorf("only %d bytes", len(EvaluationText))
	}
}

func TestCalibrationTextIsMixedFromItsStart(t *testing.T) {
	if len(CalibrationText) < 70_000 || !utf8.ValidString(CalibrationText) {
		t.Fatalf("%d bytes, which must be at least 70,000 of UTF-8", len(CalibrationText))
	}
	start := CalibrationText[:8000]
	for _, sign := range []string{"```python", "```go", "Assistant:", `\frac`, "|---"} {
		if !strings.Contains(start, sign) {
			t.Errorf("no %s in the first windows", sign)
		}
	}
	for _, script := range []string{"Han", "Cyrillic"} {
		if !strings.ContainsFunc(start, func(r rune) bool { return unicode.Is(unicode.Scripts[script], r) }) {
			t.Errorf("no %s in the first windows", script)
		}
	}
}
