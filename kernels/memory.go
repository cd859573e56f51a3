package kernels

import (
	"slices"

	"qeval/kernels/internal/asm"
)

// ReadAll reads every byte of src as fast as this path can, to measure bandwidth,
// and returns its 32-bit words combined by exclusive or. The length is a multiple of 256.
func ReadAll(src []byte) (mixed uint32) {
	if simd {
		// A quarter of a chunk is no power of two, or the four streams would contend for the same banks and sets.
		for chunk := range slices.Chunk(src, 256*16411) {
			var part uint32
			asm.ReadAll(&part, chunk, len(chunk)/4)
			mixed ^= part
		}
		return mixed
	}
	for ; len(src) > 0; src = src[4:] {
		mixed ^= le.Uint32(src)
	}
	return mixed
}

// Prefetch asks for src to be brought into the cache, and does not wait for it.
func Prefetch(src []byte) {
	if simd {
		asm.Prefetch(src, len(src)/64+1)
	}
}
