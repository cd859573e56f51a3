package eval

import "qeval/metrics"

// KLDRatio is the row's divergence over that of another row of the same results, paired by window.
// It is nil if either has none, or the other's is 0.
func (r *Row) KLDRatio(other *Row) *metrics.Estimate {
	return pairedSums(func(s *metrics.Sums) []float64 { return s.KLD }, 1)(other, r, metrics.Level)
}
