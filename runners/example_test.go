package runners_test

import (
	"fmt"

	"qeval/runners"
)

func ExampleMeter() {
	meter := &runners.Meter{Report: func(step string, done float64) { fmt.Println(step, done) }}
	meter.Expect(400)
	meter.Step("reference")
	meter.Advance(100)
	meter.Step("q4_k")
	meter.Advance(300)
	// Output:
	// reference 0
	// reference 0.25
	// q4_k 0.25
	// q4_k 1
}
