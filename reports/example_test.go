package reports_test

import (
	"log"
	"os"

	"qeval/eval"
	"qeval/reports"
)

func ExampleTerminal() {
	results, err := eval.ReadResults("../eval/testdata/schema1/sweep.json")
	if err != nil {
		log.Fatal(err)
	}
	options := reports.Options{Columns: []string{"name", "bits", "kld"}, Sort: "kld"}
	if err := reports.Terminal(os.Stdout, []*eval.Results{results}, options); err != nil {
		log.Fatal(err)
	}
	// Output:
	// Reference: built-in model (llama, 3.41M, f16), perplexity 60 ±19
	// Text: built-in evaluation text, 8 windows of 64, 248 tokens scored, llama.cpp
	//   protocol
	//
	// format     bits   KL divergence
	// q8_0    *  8.50  4.6e-5 ±1.1e-5
	// q4_0    *  4.50  0.0102 ±0.0025
	//
	// * Pareto front: no other row is both smaller and better.
	// ± is the longer side of the 95% interval.
}
