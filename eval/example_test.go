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
