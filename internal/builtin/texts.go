package builtin

import _ "embed" // for the texts

// EvaluationText is the default text to score: model-written stories and essays in plain English.
//
//go:embed evaluation.txt
var EvaluationText string

// CalibrationText is the default text to calibrate on, for any model: model-written
// prose, code, dialogue, mathematics and many languages, mixed from its start.
//
//go:embed calibration.txt
var CalibrationText string
