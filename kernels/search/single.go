package search

import (
	"math"

	"qeval/kernels"
	"qeval/kernels/internal/asm"
)

// indexBits is how many of a loss's lowest bits give way to the index of its point.
const indexBits = 12

// columnsOf repeats the last point to fill the last eight. A repeat loses the tie to the original.
func columnsOf(points kernels.Codebook) (columns []float32) {
	for first := 0; first < points.Len(); first += 8 {
		for n := range 8 * points.Dim {
			columns = append(columns, float32(points.Point(min(first+n%8, points.Len()-1))[n/8]))
		}
	}
	return columns
}

// Nearest serves a single vector, with a point in each lane. It returns the index of the point p
// with the least Σw(x - scale*p)², and that sum, both to within 2⁻¹¹ of it. Roots are the square roots of w.
func (b *Book) Nearest(x, roots []float32, scale float32) (index int, loss float32) {
	var terms [2][8]float32
	for j, root := range roots[:b.dim] {
		terms[0][j], terms[1][j] = root*scale, -root*x[j]
	}
	least := int32(math.MaxInt32)
	switch {
	case !simd():
		for index := range len(b.columns) / b.dim {
			var sum float32
			for j := range b.dim {
				miss := float32(b.columns[(index/8*b.dim+j)*8+index%8]*terms[0][j]) + terms[1][j]
				sum += float32(miss * miss)
			}
			least = min(least, int32(math.Float32bits(sum))>>indexBits<<indexBits|int32(index))
		}
	case b.dim == 8:
		asm.SearchSingle8(&least, &terms[0][0], b.columns)
	default:
		asm.SearchSingle4(&least, &terms[0][0], b.columns)
	}
	return int(least & (1<<indexBits - 1)), math.Float32frombits(uint32(least >> indexBits << indexBits))
}
