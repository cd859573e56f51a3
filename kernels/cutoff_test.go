package kernels

import (
	"math/rand/v2"
	"testing"
)

func TestCutOffKernelsAgreeWithTwins(t *testing.T) {
	for _, n := range []int{3, 8, 61, 512} {
		agreeWithTwin(t, 1e-4, func(random *rand.Rand) []float32 {
			codes := []byte{0}
			for range n {
				codes = le.AppendUint16(codes, uint16(random.Uint32()*random.Uint32N(2)))
			}
			x := guarded(t, random, n, 1)
			ScaleUint16(x, codes[1:], 0.25)
			count, mass, cross := SumWhereZero(x, guarded(t, random, n, 1), guarded(t, random, n, 1))
			return append(x, count, mass, cross)
		})
	}
}
