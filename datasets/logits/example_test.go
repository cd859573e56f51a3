package logits_test

import (
	"fmt"
	"log"

	"qeval/datasets"
	"qeval/datasets/logits"
)

// The array has the logits that transformers gave for one window of 48 tokens.
func ExampleFile_Match() {
	const vocabulary = 272
	file, err := logits.Open("../../internal/model/testdata/llama/logits.npy")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()
	windows := datasets.Windows{Tokens: [][]int32{make([]int32, 48)}, Context: 48, Protocol: datasets.GPTQ}
	fmt.Println("has its own tokens:", file.HasTokens())
	fmt.Println("fits our model:", file.Match(windows, vocabulary, nil) == nil)
	fmt.Println("fits another:", file.Match(windows, 2*vocabulary, nil) == nil)
	// Output:
	// has its own tokens: false
	// fits our model: true
	// fits another: false
}
