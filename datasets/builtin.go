package datasets

import "qeval/internal/builtin"

// Evaluation returns the built-in text to score: model-written stories and essays in English.
func Evaluation() Text {
	return Text{Name: "built-in evaluation text", Content: builtin.EvaluationText}
}
