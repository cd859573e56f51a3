// Package asm holds the generated SIMD kernels. They check no bounds: package kernels does,
// and holds the plain Go twin that specifies each.
package asm

//go:generate go run ../gen .

// Extended selects the variants that use optional instructions.
var Extended bool
