package metrics

import "math"

// lossCurve is a negative log probability at each of Sharpnesses.
type lossCurve [len(Sharpnesses)]float64

// at evaluates the polynomial through the curve's points, by Neville's scheme.
func (c lossCurve) at(sharpness float64) float64 {
	for span := 1; span < len(c); span++ {
		for i := range len(c) - span {
			left, right := Sharpnesses[i], Sharpnesses[i+span]
			c[i] = ((right-sharpness)*c[i] + (sharpness-left)*c[i+1]) / (right - left)
		}
	}
	return c[0]
}

// slopeStep is the step of the differences that stand for derivatives.
const slopeStep = 1e-3

func (c lossCurve) slope(sharpness float64) float64 {
	return (c.at(sharpness+slopeStep) - c.at(sharpness-slopeStep)) / (2 * slopeStep)
}

// bestTemperature returns the temperature at which the candidate's perplexity is least, and that
// perplexity. Both are nil if Tempered was not measured, or the least lies outside its range.
func (w windows) bestTemperature() (temperature, perplexity *Estimate) {
	var total lossCurve
	curves := make([]lossCurve, len(w))
	for k := range total {
		for i, loss := range w.sums(func(t *Token) float64 { return -float64(t.Tempered[k]) }) {
			curves[i][k] = loss
			total[k] += loss
		}
	}
	// The loss is convex in the sharpness, so its slope has one root. NaN fails this test too.
	low, high := Sharpnesses[0], Sharpnesses[len(Sharpnesses)-1]
	if bracketed := total.slope(low) < 0 && total.slope(high) > 0; !bracketed {
		return nil, nil
	}
	for range 40 {
		if middle := (low + high) / 2; total.slope(middle) < 0 {
			low = middle
		} else {
			high = middle
		}
	}
	best := Sums{Tokens: len(w[0]), NLL: make([]float64, len(w))}
	slopes, curvatures := make([]float64, len(w)), make([]float64, len(w))
	for i, curve := range curves {
		best.NLL[i], slopes[i] = curve.at(low), curve.slope(low)
		curvatures[i] = (curve.slope(low+slopeStep) - curve.slope(low-slopeStep)) / (2 * slopeStep)
	}
	// Other windows would move the root by one Newton step: their slope over their curvature.
	step := Ratio(slopes, curvatures, Level)
	return new(step.Map(func(s float64) float64 { return math.Exp(s/low) / low })), new(best.Perplexity())
}
