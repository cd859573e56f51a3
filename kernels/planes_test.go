package kernels

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"
)

func TestFourPlanesMatchFloat64(t *testing.T) {
	const rows = 3
	random := rand.New(rand.NewPCG(9, 10))
	for _, cols := range []int{4, 64, 128, 132, 576, 2560} {
		var planes [4][]byte
		weights := make([]float32, rows*cols)
		for p := range planes {
			planes[p] = randomBytes(random, rows*cols/4)
			// The first row has the largest digits.
			copy(planes[p], bytes.Repeat([]byte{0xaa}, cols/4))
			for i := range weights {
				weights[i] = 3*weights[i] + float32(Packed{planes[p], 2}.At(i)-1)
			}
		}
		eachProduct(t, random, cols, 32, func(x, seen []float32, rounded bool) {
			var a Activations
			got := guarded(t, random, rows, 1)
			a.PreparePlanes(x, RoundingBlock(rounded, 32))
			FourPlanes(got, planes, &a)
			checkProducts(t, got, weights, seen)

			unit := a.PreparePlanesInt16(x)
			FourPlanes(got, planes, &a)
			checkProducts(t, got, weights, a.Values())
			for i, whole := range a.Values() {
				if math.Abs(float64(unit*whole-x[i])) > float64(peakOrNaN(x))/700 {
					t.Fatalf("%g was rounded to %g", x[i], unit*whole)
				}
			}
		})
	}
}

func TestDecodePlanesMatchesItsTwin(t *testing.T) {
	for _, cols := range []int{4, 64, 128, 132, 580} {
		sameOnEveryPath(t, func(random *rand.Rand) []float32 {
			var planes [8][]byte
			for p := range planes {
				planes[p] = randomBytes(random, cols/4)
				// No encoder writes the code 3, which gives the largest sums.
				planes[p][0] = 0xff
			}
			dst := guarded(t, random, cols, 1)
			DecodePlanes(dst, &planes, 0.3)
			return dst
		})
	}
}
