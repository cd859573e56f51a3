package search

import (
	"cmp"
	"math"
	"slices"

	"qeval/kernels/internal/asm"
)

// The roundings take up to Width groups of size values, a multiple of 16, and give a byte for each value.

// RoundDown stores (x - offset)*inverse + bias, kept within 0 and high, without its fraction.
func RoundDown(codes []byte, values []float32, size int, inverses, offsets *Lanes, bias, high float32) {
	codes = codes[:len(values)]
	if simd() {
		asm.SearchRoundDown(&codes[0], &values[0], inverses[:len(values)/size], size, &offsets[0], bias, high)
		return
	}
	for i, x := range values {
		codes[i] = byte(min(max(float32((x-offsets[i/size])*inverses[i/size])+bias, 0), high))
	}
}

// RoundAway stores x*inverse, rounded half away from zero, plus zero. That must fit a signed byte.
func RoundAway(codes []byte, values []float32, size int, inverses *Lanes, zero int) {
	codes = codes[:len(values)]
	if simd() {
		asm.SearchRoundAway(&codes[0], &values[0], inverses[:len(values)/size], size, float32(zero))
		return
	}
	for i, x := range values {
		codes[i] = byte(int(math.Round(float64(x*inverses[i/size]))) + zero)
	}
}

// Levels is the values of 4-bit codes, prepared for rounding.
type Levels struct {
	// A value above n bounds has the code names[n].
	bounds [15]float32
	names  [16]byte
}

// NewLevels prepares the value of each code. Of two codes that are equally near, the lower wins.
func NewLevels(values *[16]int8) *Levels {
	var l Levels
	for code, v := range values {
		l.names[code] = byte(slices.Index(values[:], v))
	}
	slices.SortFunc(l.names[:], func(a, b byte) int { return cmp.Compare(values[a], values[b]) })
	for n := range l.bounds {
		below, above := l.names[n], l.names[n+1]
		l.bounds[n] = (float32(values[below]) + float32(values[above])) / 2
		if above < below {
			l.bounds[n] = math.Nextafter32(l.bounds[n], -math.MaxFloat32)
		}
	}
	return &l
}

// Round stores the code nearest to x/scale. No scale is zero, but one may be infinite.
func (l *Levels) Round(codes []byte, values []float32, size int, scales *Lanes) {
	codes = codes[:len(values)]
	if simd() {
		asm.SearchRoundLevels(&codes[0], &values[0], scales[:len(values)/size], size, &l.bounds[0], &l.names[0])
		return
	}
	for i, x := range values {
		n, _ := slices.BinarySearch(l.bounds[:], x/scales[i/size])
		codes[i] = l.names[n]
	}
}
