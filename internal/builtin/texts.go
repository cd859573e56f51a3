package builtin

import _ "embed" // for the texts

// EvaluationText is the default text to score: model-written stories and essays in plain English.
//
//go:embed evaluation.txt
var EvaluationText string
