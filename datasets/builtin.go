package datasets

import "qeval/internal/builtin"

// Evaluation returns the built-in text to score: model-written stories and essays in English.
func Evaluation() Text {
	return Text{Name: "built-in evaluation text", Content: builtin.EvaluationText}
}

// Calibration returns the built-in text to calibrate on: model-written prose,
// code, dialogue, mathematics and many languages, mixed from its start.
func Calibration() Text {
	return Text{Name: "built-in calibration text", Content: builtin.CalibrationText}
}
