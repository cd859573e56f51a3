package kernels_test

import (
	"fmt"

	"qeval/kernels"
)

func ExampleF32ToF16() {
	values := []float32{0.1, 2049, 65520}
	halves := make([]byte, 2*len(values))
	kernels.F32ToF16(halves, values)
	kernels.F16ToF32(values, halves)
	fmt.Println(values)
	// Output: [0.099975586 2048 +Inf]
}

// The plain Go twin is a kernel's specification.
func ExampleUse() {
	previous := kernels.Use(kernels.Plain)
	defer kernels.Use(previous)
	sums := []float32{1, 2, 3}
	kernels.AddScaled(sums, []float32{10, 20, 30}, 0.5)
	fmt.Println(kernels.Active(), sums)
	// Output: go [6 12 18]
}
