package kernels

import (
	"math"

	"qeval/kernels/internal/asm"
)

// planesLanes is the width of the planes' kernels on rows of n weights. A step takes 16 weights for each lane.
func planesLanes(n int) int {
	if active == AVX512 && n >= 16*wideLanes {
		return wideLanes
	}
	return lanes
}

// eachPlanesByte readies the records of the planes' kernels, of width bytes for each activation. It visits each byte
// of each step, with its record, its place in the step, and its four activations. The last step overlaps the one before,
// on activations of zero.
func (a *Activations) eachPlanesByte(width int, visit func(record []byte, at int, x [4]float32)) {
	size, n := 16*planesLanes(len(a.values)), len(a.values)
	if a.steps = 0; !simd || n < size {
		return
	}
	a.steps = (n + size - 1) / size
	a.records = Resize(a.records, a.steps*size*width)
	clear(a.records)
	for i := 0; i < n; i += 4 {
		step := i / size
		visit(a.records[step*size*width:], (i-min(step*size, n-size))/4, [4]float32(a.values[i:]))
	}
}

// PreparePlanes readies x, whose length is a multiple of 4, for FourPlanes. It is rounded as in Set.
func (a *Activations) PreparePlanes(x []float32, block int) {
	a.Set(x, block)
	var bias float64
	lanes := planesLanes(len(x))
	a.eachPlanesByte(4, func(record []byte, at int, x [4]float32) {
		lane, odd := at/16*4+at%8/2, at%2
		for field, v := range x {
			vector := 4*(field%2*2+field/2) + 2*(at%16/8)
			even := record[4*(vector*lanes+lane):]
			le.PutUint32(even[4*odd*lanes:], math.Float32bits(v))
			bias += (128 + 40) * float64(v)
			// An odd byte's float has the even byte's 16 bits at the bottom of its mantissa.
			if odd == 1 {
				le.PutUint32(even, math.Float32bits(math.Float32frombits(le.Uint32(even))-v/(1<<16)))
				bias += float64(v) * (0x4300 - 128) / (1 << 16)
			}
		}
	})
	a.planes, a.bias = asm.FourPlanes, math.Float32bits(float32(bias))
}

// PreparePlanesInt16 is PreparePlanes for a faster product that rounds x to whole multiples of unit,
// and every other pair of values to multiples of 16 units. FourPlanes then counts in units, and Values gives the whole numbers.
func (a *Activations) PreparePlanesInt16(x []float32) (unit float32) {
	a.Set(x, 0)
	var size [1]float32
	GroupMagnitudes(size[:], x, len(x))
	// The first keeps the kernel's activations within 16 bits, and the second its sum within 32.
	unit = max(peakOrNaN(x)/30400, size[0]/(1<<24), 0x1p-100)
	for i, v := range x {
		coarseness := []float32{1, 16}[i%4/2]
		a.values[i] = coarseness * roundEven(v/(unit*coarseness))
	}
	a.planes, a.bias = asm.FourPlanesInt16, 0
	lanes := planesLanes(len(x))
	a.eachPlanesByte(2, func(record []byte, at int, x [4]float32) {
		for odd := range 2 {
			low, high := int32(x[odd]), int32(x[2+odd])
			words := record[4*lanes*(4*odd+2*(at%16/8))+at/16*16+at%8*2:]
			le.PutUint16(words, uint16(low-high/16))
			le.PutUint16(words[4*lanes:], uint16(high/16))
			a.bias += uint32(40 * (low + high))
		}
	})
	return unit
}

// FourPlanes sets dst to each row's sum of x * (27a + 9b + 3c + d), where a to d are the digits
// in four planes: -1, 0 or 1, stored plus 1 at 2 bits each.
func FourPlanes(dst []float32, planes [4][]byte, x *Activations) {
	rowBytes := len(x.values) / 4
	if n := len(dst) * rowBytes; x.steps > 0 && n > 0 {
		lanes := planesLanes(len(x.values))
		x.planes(dst, planes[0][:n], planes[1][:n], planes[2][:n], planes[3][:n], lanes, x.steps, rowBytes-4*lanes, x.records, &x.bias)
		return
	}
	for row := range dst {
		var sum float64
		for i, v := range x.values {
			sum += float64(fromDigits(planes[:], 4*row*rowBytes+i)) * float64(v)
		}
		dst[row] = float32(sum)
	}
}

// DecodePlanes fills dst, whose length is a multiple of 4, with scale times the numbers whose digits are in eight planes.
func DecodePlanes(dst []float32, planes *[8][]byte, scale float32) {
	if size := 16 * planesLanes(len(dst)); simd && len(dst) >= size {
		for _, plane := range planes {
			_ = plane[len(dst)/4-1]
		}
		asm.DecodePlanes(dst, planes, size/16, (len(dst)+size-1)/size, (len(dst)-size)/4, scale)
		return
	}
	for i := range dst {
		dst[i] = scale * float32(fromDigits(planes[:], i))
	}
}

// fromDigits returns the number whose base-3 digits are at an index of the planes, the highest first.
func fromDigits(planes [][]byte, index int) (number int) {
	for _, plane := range planes {
		number = 3*number + field(plane[index/4], 2*(index%4), 2) - 1
	}
	return number
}
