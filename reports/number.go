package reports

import (
	"fmt"
	"math"
	"strconv"

	"qeval/eval"
	"qeval/metrics"
)

// number is a value as it is printed: (value ± spread) x 10^exponent.
type number struct {
	value, spread string
	exponent      int
}

// scale turns a metric's values into the unit that its column shows.
type scale struct {
	unit    string
	convert func(float64) float64
	// decimals is fixed for values with no interval; if negative, they get four digits.
	decimals int
	signed   bool
}

var (
	plainScale   = scale{convert: times(1), decimals: -1}
	percentScale = scale{unit: "%", convert: times(100), decimals: 2}
)

func times(factor float64) func(float64) float64 {
	return func(x float64) float64 { return x * factor }
}

func scaled(e *metrics.Estimate, factor float64) *metrics.Estimate {
	if e == nil {
		return nil
	}
	return new(e.Map(times(factor)))
}

// scaleOf chooses the scale of a column whose largest value is given.
func scaleOf(unit eval.Unit, largest float64) scale {
	switch unit {
	case eval.UnitBits:
		return scale{convert: times(1), decimals: 2}
	case eval.UnitBytes:
		power := min(max(magnitude(largest)/3, 1), 3)
		return scale{unit: []string{"KiB", "MiB", "GiB"}[power-1], convert: times(math.Pow(1024, -float64(power))), decimals: 2}
	case eval.UnitShare:
		return percentScale
	case eval.UnitFactor:
		return scale{unit: "%", convert: func(x float64) float64 { return min(100*(x-1), math.MaxFloat64) }, decimals: 2, signed: true}
	case eval.UnitRate:
		if largest < 1e9 {
			return scale{unit: "M/s", convert: times(1e-6), decimals: -1}
		}
		return scale{unit: "G/s", convert: times(1e-9), decimals: -1}
	}
	return plainScale
}

// magnitude is the power of ten of a number's first digit.
func magnitude(x float64) int {
	if x == 0 {
		return 0
	}
	return int(math.Floor(math.Log10(math.Abs(x))))
}

// format rounds the longer side of an estimate's interval to two digits, and its value to the same place.
func (s scale) format(e metrics.Estimate) number {
	e = e.Map(s.convert)
	low, high := e.Bounds()
	spread := min(max(e.Value-low, high-e.Value), math.MaxFloat64)
	first := magnitude(max(math.Abs(e.Value), spread))
	var n number
	if first >= 6 || first < -4 && (s.decimals < 0 || spread > 0) {
		n.exponent = first
	}
	var decimals int
	switch {
	case spread > 0:
		decimals = min(1-magnitude(spread), 7-first)
	case e.Value == 0:
	case s.decimals < 0 || n.exponent != 0:
		decimals = 3 - first
		// A cosine of 0.99998 is not 1.
		if gap := 1 - e.Value; gap > 0 && gap < 0.01 {
			decimals = min(1-magnitude(gap), 7)
		}
	default:
		decimals = s.decimals
	}
	digits := func(x float64) string {
		return strconv.FormatFloat(x/math.Pow10(n.exponent), 'f', max(decimals+n.exponent, 0), 64)
	}
	if n.value = digits(e.Value); s.signed && e.Value > 0 {
		n.value = "+" + n.value
	}
	if spread > 0 {
		n.spread = digits(spread)
	}
	return n
}

// parts returns the value and the spread in plain text.
func (n number) parts() (value, spread string) {
	value, spread = n.value, n.spread
	if n.exponent != 0 {
		value += fmt.Sprint("e", n.exponent)
		spread += fmt.Sprint("e", n.exponent)
	}
	if n.spread == "" {
		return value, ""
	}
	return value, " ±" + spread
}

func (n number) String() string {
	value, spread := n.parts()
	return value + spread
}

// text is a value with its unit, for a sentence.
func text(unit eval.Unit, e metrics.Estimate) string {
	s := scaleOf(unit, e.Value)
	if s.unit == "" || s.unit == "%" {
		return s.format(e).String() + s.unit
	}
	return s.format(e).String() + " " + s.unit
}

// percent is a share with three digits, for a sentence.
func percent(share float64) string { return fmt.Sprintf("%.3g%%", 100*share) }
