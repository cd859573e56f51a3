package kernels

import (
	"math"

	"qeval/kernels/internal/asm"
)

// Differences holds sums over values x, their errors e = y-x, and weights w.
type Differences struct {
	XX, EE, XE, WXX, WEE float64
	// Largest is max |e|.
	Largest float64
}

// Add takes in x and y. Weights has an entry for each value, or is nil to leave WXX and WEE alone.
// The SIMD paths sum short pieces in float32, which keeps about six digits.
func (d *Differences) Add(x, y, weights []float32) {
	const piece = 4096
	y = y[:len(x)]
	for len(x) > 0 {
		n := min(len(x), piece)
		if whole := n &^ 15; simd && whole > 0 && d.addVectors(x[:whole], y, weights) {
			n = whole
		} else {
			d.addPlain(x[:n], y, weights)
		}
		x, y = x[n:], y[n:]
		if weights != nil {
			weights = weights[n:]
		}
	}
}

func (d *Differences) addPlain(x, y, weights []float32) {
	for i := range x {
		v := float64(x[i])
		e := float64(y[i]) - v
		d.XX += v * v
		d.EE += e * e
		d.XE += v * e
		d.Largest = max(d.Largest, math.Abs(e))
		if weights != nil {
			d.WXX += float64(weights[i]) * v * v
			d.WEE += float64(weights[i]) * e * e
		}
	}
}

// addVectors declines values whose squares overflow or underflow float32.
func (d *Differences) addVectors(x, y, weights []float32) bool {
	var sums [6]float32
	if weights == nil {
		asm.SumDifferences(&sums, x, y, nil)
	} else {
		asm.SumWeightedDifferences(&sums, x, y, weights[:len(x)])
	}
	const least = 1e-18
	if !AllFinite(sums[:]) || sums[0] < least || weights != nil && sums[3] < least {
		return false
	}
	d.XX += float64(sums[0])
	d.EE += float64(sums[1])
	d.XE += float64(sums[2])
	d.WXX += float64(sums[3])
	d.WEE += float64(sums[4])
	d.Largest = max(d.Largest, float64(sums[5]))
	return true
}
