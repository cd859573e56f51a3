//go:build !((amd64 || arm64) && !purego)

package asm

// Built says whether this build has the kernels.
const Built = false

const unavailable = "this build has no SIMD kernels"
