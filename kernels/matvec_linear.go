package kernels

import (
	"strconv"

	"qeval/kernels/internal/asm"
)

// Linear describes rows of packed codes whose weights are scale * (code - zero), with the scales kept apart.
type Linear struct {
	Bits int
	// Quarters is the block of PackQuarters, for codes stored that way; 0 means as Packed.
	Quarters int
	// Group is how many neighbours share a scale and a zero point. The last group may be short.
	Group int
	// EvenlySpaced promises that each row's codes start equally far after the last's. AVX-512 then takes four rows at once.
	EvenlySpaced bool
}

// Prepare readies x for Matvec, rounded to 8 bits if asked. It reports whether there is a kernel
// for such rows.
func (l Linear) Prepare(a *Activations, x []float32, rounded bool) bool {
	block, name := RoundingBlock(rounded, 32), "int"+strconv.Itoa(l.Bits)
	if l.Quarters > 0 {
		name = "quarters" + strconv.Itoa(l.Quarters)
	}
	if l.Group%32 != 0 || len(x)%max(1, l.Quarters) != 0 {
		return false
	}
	a.prepare(asm.Blocks[name], x, block, len(x)*l.Bits/8, l.Group, l.EvenlySpaced)
	return a.kernel != nil
}

// Matvec sets dst to the products of rows with activations for which Prepare found a kernel.
// locate fills in a row's scales and zero points, over zeros or an earlier row's, and returns
// where in src its codes start, which rises with the row.
func (l Linear) Matvec(dst []float32, src []byte, a *Activations, locate func(row int, scales, zeros []float32) int) {
	groups, rowBytes := (len(a.values)+l.Group-1)/l.Group, len(a.values)*l.Bits/8
	// The kernel loads four floats from any group on.
	padded := groups + 3
	side, gap := make([]float32, 2*padded*a.runs), len(dst)/a.runs
	for row := range len(dst) - (a.runs-1)*gap {
		var starts [4]int
		for run := range a.runs {
			own := side[2*padded*run:]
			starts[run] = locate(row+run*gap, own[:groups], own[padded:][:groups])
		}
		apart := starts[1] - starts[0]
		a.multiply(dst[row:], gap, src[starts[0]:][:(a.runs-1)*apart+rowBytes], apart, 1, FloatBytes(side), 8*padded)
	}
}
