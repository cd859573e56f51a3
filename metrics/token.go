// Package metrics makes numbers from numbers: errors, divergences and intervals.
package metrics

// TopK is the length of the lists of likeliest tokens that are compared.
const TopK = 10

// Sharpnesses are the inverse temperatures at which Token.Tempered is measured.
var Sharpnesses = [8]float64{0.625, 0.75, 0.875, 1, 1.125, 1.25, 1.375, 1.5}

// Token compares a candidate's prediction at one position with the reference's.
// Logarithms are natural.
type Token struct {
	// KLD is KL(reference || candidate) over the whole vocabulary.
	KLD float32
	// Reference and Candidate are what each model predicts.
	Reference, Candidate Prediction
	// ReferenceTopLogProb is the candidate's log probability of the reference's top token.
	ReferenceTopLogProb float32
	// Overlap counts the tokens that both models have among their TopK.
	Overlap uint8
	// TopOutside says that the candidate's top token is not among the reference's TopK.
	TopOutside bool
	// Tempered is the candidate's log probability of the true token
	// with its logits multiplied by each of Sharpnesses.
	Tempered [len(Sharpnesses)]float32
}

// Prediction sums up one model's distribution at one position.
type Prediction struct {
	// LogProb is the log probability of the true next token.
	LogProb float32
	// Top is the likeliest token, and TopLogProb its log probability.
	Top        int32
	TopLogProb float32
	// Spread is the variance of the logits over the vocabulary.
	Spread float32
}
