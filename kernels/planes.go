package kernels

import "qeval/kernels/internal/asm"

// PreparePlanes readies x, whose length is a multiple of 4, for FourPlanes. It is rounded as in Set.
func (a *Activations) PreparePlanes(x []float32, block int) {
	a.Set(x, block)
	size := 16 * lanes
	if a.steps = 0; !simd || len(x) < size {
		return
	}
	a.steps = (len(x) + size - 1) / size
	a.ordered = Resize(a.ordered, a.steps*size)
	var bias float64
	for step := range a.steps {
		// The last step overlaps the one before, on activations of zero.
		first := min(step*size, len(x)-size)
		value := func(i int) float32 {
			if first+i < step*size {
				return 0
			}
			return a.values[first+i]
		}
		for pair := range 8 {
			out, field := a.ordered[step*size+2*pair*lanes:], []int{0, 2, 1, 3}[pair/2]
			for lane := range lanes {
				i := 4*(lane/4*16+pair%2*8+lane%4*2) + field
				// The odd weight's float has the even weight's 16 bits at the bottom of its mantissa.
				even, odd := value(i), value(i+4)
				out[lane], out[lanes+lane] = even-odd/(1<<16), odd
				bias += (128+40)*(float64(even)+float64(odd)) + float64(odd)*(0x4300-128)/(1<<16)
			}
		}
	}
	a.bias = float32(bias)
}

// FourPlanes returns the sum of x * (27a + 9b + 3c + d) over a row, where a to d are the digits
// in its four planes: -1, 0 or 1, stored plus 1 at 2 bits each.
func FourPlanes(planes *[4][]byte, x *Activations) (sum float32) {
	n := len(x.values) / 4
	if x.steps > 0 {
		asm.FourPlanes(&sum, planes[0][:n], planes[1][:n], planes[2][:n], planes[3][:n], x.steps, n-4*lanes, x.ordered)
		return sum - x.bias
	}
	var exact float64
	for i, v := range x.values {
		weight := 0
		for _, plane := range planes {
			weight = 3*weight + field(plane[i/4], 2*(i%4), 2) - 1
		}
		exact += float64(weight) * float64(v)
	}
	return float32(exact)
}
