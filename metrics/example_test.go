package metrics_test

import (
	"fmt"

	"qeval/codecs"
	"qeval/metrics"
)

// Two formats' divergences vary far more between windows than between the formats, so only pairs tell them apart.
func ExampleRatio() {
	const tokens = 100
	first := []float64{10, 31, 18, 42, 12, 25, 37, 15}
	second := []float64{11, 34, 20, 46, 13, 28, 41, 16}
	_, firstHigh := metrics.Mean(first, tokens, metrics.Level).Bounds()
	secondLow, _ := metrics.Mean(second, tokens, metrics.Level).Bounds()
	fmt.Println("their own intervals overlap:", secondLow < firstHigh)
	ratio := metrics.Ratio(second, first, metrics.Level)
	fmt.Printf("the ratio is %.2f, and surely above 1: %v\n", ratio.Value, *ratio.Low > 1)
	// Output:
	// their own intervals overlap: true
	// the ratio is 1.10, and surely above 1: true
}

func ExampleCompareWeights() {
	shape := codecs.Shape{Rows: 1, Cols: 4}
	reference := codecs.Floats{Size: shape, Values: []float32{5, -5, 5, -5}}
	stored := codecs.Floats{Size: shape, Values: []float32{5, -5, 5, -4}}
	summary := metrics.CompareWeights(reference, stored, nil, 0).Summary()
	fmt.Printf("RMSE %.2f, SQNR %.1f dB\n", summary.RMSE, *summary.SQNR)
	// Output: RMSE 0.50, SQNR 20.0 dB
}
