package search_test

import (
	"fmt"

	"qeval/kernels/search"
)

// One group of 16 weights, under a scale of 0.25 and around the code 8.
func ExampleRoundAway() {
	weights, codes := [16]float32{-2, -0.125, 0.1, 0.125, 1.7}, make([]byte, 16)
	search.RoundAway(codes, weights[:], len(weights), &search.Lanes{1 / 0.25}, 8)
	fmt.Printf("%d\n", codes[:5])
	// Output: [0 7 8 9 15]
}
