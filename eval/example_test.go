package eval_test

import (
	"context"
	"fmt"
	"log"

	"qeval/eval"
)

func ExampleSweep() {
	config := eval.Config{Formats: []string{"q8_0", "int3:g32"}, Context: 64, Chunks: 8}
	results, err := eval.Sweep(context.Background(), config, eval.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, row := range results.Rows {
		fmt.Printf("%s: %g bits, divergence surely below 0.001: %v\n", row.Name, row.BitsPerWeight, *row.KLD.High < 0.001)
	}
	// Output:
	// q8_0: 8.5 bits, divergence surely below 0.001: true
	// int3:g32: 3.5 bits, divergence surely below 0.001: false
}

func ExampleTensors() {
	results, err := eval.Tensors(context.Background(), eval.Config{Formats: []string{"int4:g64", "nf4"}}, eval.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, row := range results.Rows {
		fmt.Printf("%s: %g bits, relative RMSE %.2f\n", row.Name, row.BitsPerWeight, *row.Weights.RelativeRMSE)
	}
	// Output:
	// int4:g64: 4.25 bits, relative RMSE 0.11
	// nf4: 4.5 bits, relative RMSE 0.09
}

func ExampleGate() {
	results, err := eval.ReadResults("testdata/schema1/sweep.json")
	if err != nil {
		log.Fatal(err)
	}
	verdict, err := eval.Gate(results, results, eval.Rule{Metric: "kld", Max: new(0.001)})
	if err != nil {
		log.Fatal(err)
	}
	for _, check := range verdict.Checks {
		if check.Status != eval.Pass {
			fmt.Println(check.Row, check.Metric, check.Status)
		}
	}
	// Output: q4_0 kld fail
}
