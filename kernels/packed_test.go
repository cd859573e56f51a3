package kernels

import (
	"math/rand/v2"
	"testing"
)

// eachGrouping demands the twin's bits of a decoder, for groups that its assembly takes whole, in part and not at all.
func eachGrouping(t *testing.T, bits int, decode func(random *rand.Rand, dst []float32, src []byte, group int, scales []float32)) {
	t.Helper()
	for _, c := range []struct{ n, group int }{{7, 8}, {403, 16}, {403, 403}, {400, 8}, {4000, 40}, {90, 5}} {
		sameOnEveryPath(t, func(random *rand.Rand) []float32 {
			dst := guarded(t, random, c.n, 1)
			decode(random, dst, randomBytes(random, (c.n*bits+7)/8), c.group, guarded(t, random, c.n, 1))
			return dst
		})
	}
}

func TestAffineCodesMatchTheirTwin(t *testing.T) {
	for bits := 1; bits <= 8; bits++ {
		eachGrouping(t, bits, func(random *rand.Rand, dst []float32, src []byte, group int, scales []float32) {
			Packed{src, bits}.Affine(dst, group, scales, guarded(t, random, len(dst), 9))
		})
	}
}

func TestTablesMatchTheirTwin(t *testing.T) {
	eachGrouping(t, 4, func(random *rand.Rand, dst []float32, src []byte, group int, scales []float32) {
		NewTable((*[16]float32)(guarded(t, random, 16, 1))).Decode(dst, src, group, scales)
	})
	for _, f := range []Minifloat{{2, 1, 6}, {2, 3, 7.5}, {3, 2, 28}, {4, 3, 448}, {5, 2, 57344}} {
		eachGrouping(t, f.Bits(), func(_ *rand.Rand, dst []float32, src []byte, group int, scales []float32) {
			f.Table().Decode(dst, src, group, scales)
		})
	}
}
