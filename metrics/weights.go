package metrics

import (
	"cmp"
	"context"
	"math"
	"slices"

	"qeval/codecs"
	"qeval/kernels"
)

// WeightError says how far stored weights y are from their reference x.
// A figure that is undefined or infinite is nil.
type WeightError struct {
	// RMSE is sqrt(mean (y-x)²).
	RMSE float64 `json:"rmse"`
	// RelativeRMSE is sqrt(Σ(y-x)² / Σx²).
	RelativeRMSE *float64 `json:"relative_rmse"`
	// SQNR is 10 log10(Σx² / Σ(y-x)²), in dB.
	SQNR *float64 `json:"sqnr_db"`
	// MaxError is max |y-x|.
	MaxError float64 `json:"max_error"`
	// Cosine is Σxy / sqrt(Σx² Σy²).
	Cosine *float64 `json:"cosine"`
	// WeightedRMSE is sqrt(Σw(y-x)² / Σwx²), where w is a column's importance, over the tensors that have one.
	// For one tensor with uncorrelated inputs, it is the relative error of the outputs.
	WeightedRMSE *float64 `json:"weighted_relative_rmse"`
}

// GaussianGap is how many dB the error lies above the least that any code with so many bits
// a weight can reach on independent Gaussian weights, which is an SQNR of 6.02 dB a bit.
func (e WeightError) GaussianGap(bitsPerWeight float64) *float64 {
	if e.SQNR == nil {
		return nil
	}
	return finiteOrNil(20*math.Log10(2)*bitsPerWeight - *e.SQNR)
}

// WeightSums are the sums behind a WeightError. The zero value is empty, and tensors merge with Add.
type WeightSums struct {
	Count          int64   `json:"count"`
	Signal         float64 `json:"signal"`          // Σx²
	Noise          float64 `json:"noise"`           // Σ(y-x)²
	Cross          float64 `json:"cross"`           // Σx(y-x)
	WeightedSignal float64 `json:"weighted_signal"` // Σwx²
	WeightedNoise  float64 `json:"weighted_noise"`  // Σw(y-x)²
	MaxError       float64 `json:"max_error"`
}

// Add merges other into s.
func (s *WeightSums) Add(other WeightSums) {
	s.Count += other.Count
	s.Signal += other.Signal
	s.Noise += other.Noise
	s.Cross += other.Cross
	s.WeightedSignal += other.WeightedSignal
	s.WeightedNoise += other.WeightedNoise
	s.MaxError = max(s.MaxError, other.MaxError)
}

// Finite reports whether all the weights compared were finite.
func (s WeightSums) Finite() bool { return finiteOrNil(s.Signal+s.Noise) != nil }

// Summary turns the sums into figures. If the sums are not Finite, no figure is set.
func (s WeightSums) Summary() WeightError {
	if s.Count == 0 || !s.Finite() {
		return WeightError{}
	}
	cosine := finiteOrNil((s.Signal + s.Cross) / math.Sqrt(s.Signal*(s.Signal+2*s.Cross+s.Noise)))
	if cosine != nil {
		*cosine = max(-1, min(1, *cosine))
	}
	return WeightError{
		RMSE:         math.Sqrt(s.Noise / float64(s.Count)),
		RelativeRMSE: finiteOrNil(math.Sqrt(s.Noise / s.Signal)),
		SQNR:         finiteOrNil(10 * math.Log10(s.Signal/s.Noise)),
		MaxError:     s.MaxError,
		Cosine:       cosine,
		WeightedRMSE: finiteOrNil(math.Sqrt(s.WeightedNoise / s.WeightedSignal)),
	}
}

func finiteOrNil(v float64) *float64 {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return nil
	}
	return &v
}

// CompareWeights reads two matrices of one shape a few rows at a time, and sums their differences.
// Importance has an entry for each column, or is nil. The sums do not depend on threads.
func CompareWeights(reference, candidate codecs.Matrix, importance []float32, threads int) WeightSums {
	shape := reference.Shape()
	type scratch struct {
		values []float32
		runs   []runSums
	}
	workers := make([]scratch, kernels.Threads(threads))
	// Neither the context nor a visit can fail.
	_ = codecs.EachRun(context.Background(), shape, threads, func(worker int, run codecs.Run) error {
		w, n := &workers[worker], run.Len()
		w.values = slices.Grow(w.values, 2*n)
		x, y := w.values[:n], w.values[n:2*n]
		reference.ReadRows(x, run.First)
		candidate.ReadRows(y, run.First)
		w.runs = append(w.runs, runSums{run.First, sumErrors(x, y, importance)})
		return nil
	})

	var runs []runSums
	for _, w := range workers {
		runs = append(runs, w.runs...)
	}
	slices.SortFunc(runs, func(a, b runSums) int { return a.firstRow - b.firstRow })
	var total WeightSums
	for _, run := range runs {
		total.Add(run.sums)
	}
	return total
}

type runSums struct {
	firstRow int
	sums     WeightSums
}

// sumErrors compares whole rows.
func sumErrors(reference, candidate, importance []float32) WeightSums {
	var d kernels.Differences
	step := cmp.Or(len(importance), len(reference))
	for at := 0; at < len(reference); at += step {
		d.Add(reference[at:at+step], candidate[at:], importance)
	}
	return WeightSums{int64(len(reference)), d.XX, d.EE, d.XE, d.WXX, d.WEE, d.Largest}
}
