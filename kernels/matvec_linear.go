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
	a.prepare(asm.Blocks[name], x, block, len(x)*l.Bits/8, l.Group)
	return a.kernel != nil
}

// Matvec sets dst to the products of rows with activations for which Prepare found a kernel.
// locate fills in a row's scales and zero points, over zeros or an earlier row's, and returns
// where in src its codes start, which rises with the row.
func (l Linear) Matvec(dst []float32, src []byte, a *Activations, locate func(row int, scales, zeros []float32) int) {
	groups, rowBytes := (len(a.values)+l.Group-1)/l.Group, len(a.values)*l.Bits/8
	// The kernel loads four floats from any group on.
	padded := groups + 3
	side := make([]float32, 4*padded)
	second := len(dst) / 2
	for row := range len(dst) - second {
		first := locate(row, side[:groups], side[padded:][:groups])
		gap := locate(row+second, side[2*padded:][:groups], side[3*padded:][:groups]) - first
		a.kernel(dst[row:], 4*second, src[first:][:gap+rowBytes], gap, 1, a.steps, a.records, a.stride, FloatBytes(side), 8*padded)
	}
}
