package metrics

import (
	"encoding/json"
	"errors"
	"math"
)

// Estimate is a value with its 95% interval. Low and High are nil when the data give none.
type Estimate struct {
	Value float64  `json:"value"`
	Low   *float64 `json:"low"`
	High  *float64 `json:"high"`
}

// UnmarshalJSON refuses a null value, which is how other programs write NaN, and which would read as 0.
func (e *Estimate) UnmarshalJSON(data []byte) error {
	var fields struct{ Value, Low, High *float64 }
	switch err := json.Unmarshal(data, &fields); {
	case err != nil:
		return err
	case fields.Value == nil:
		return errors.New("an estimate has no value")
	case (fields.Low == nil) != (fields.High == nil):
		return errors.New("an interval has only one end")
	}
	*e = Estimate{*fields.Value, fields.Low, fields.High}
	return nil
}

// Between returns an estimate with an interval.
func Between(value, low, high float64) Estimate {
	return Estimate{Value: value, Low: &low, High: &high}
}

// Map applies an increasing function to an estimate.
func (e Estimate) Map(f func(float64) float64) Estimate {
	if e.Low == nil || e.High == nil {
		return Estimate{Value: f(e.Value)}
	}
	return Between(f(e.Value), f(*e.Low), f(*e.High))
}

// Within clamps an estimate to a metric's range.
func (e Estimate) Within(low, high float64) Estimate {
	return e.Map(func(x float64) float64 { return min(max(x, low), high) })
}

// Bounds returns the ends of the interval, or the value twice if there is none.
func (e Estimate) Bounds() (low, high float64) {
	if e.Low == nil || e.High == nil {
		return e.Value, e.Value
	}
	return *e.Low, *e.High
}

// Widen takes an interval from so many windows to a higher level. A positive one stays so.
func (e Estimate) Widen(windows int, level float64) Estimate {
	if windows < MinWindows {
		return e
	}
	factor := critical(windows, level) / critical(windows, Level)
	wider := e.Map(func(x float64) float64 { return e.Value + factor*(x-e.Value) })
	if low, _ := e.Bounds(); low >= 0 {
		return wider.Within(0, math.MaxFloat64)
	}
	return wider
}

// SamplesToClear is about how many samples would shrink the interval, which came from so many,
// until it no longer held limit. That is twice what would just do, as the value moves too.
// It is 0 if the interval is already clear.
func (e Estimate) SamplesToClear(limit float64, samples int) int {
	const most = 1e9
	low, high := e.Bounds()
	if limit < low || limit > high || low == high || samples == 0 {
		return 0
	}
	reach := high - e.Value
	if limit < e.Value {
		reach = e.Value - low
	}
	shrink := reach / max(math.Abs(limit-e.Value), math.SmallestNonzeroFloat64)
	return int(min(2*float64(samples)*shrink*shrink, most)) + 1
}
