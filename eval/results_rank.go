package eval

import (
	"cmp"
	"math"
	"slices"

	"qeval/metrics"
)

// noiseFloorMargin is how many times the noise floor a divergence must be to stand clear of it.
const noiseFloorMargin = 10

// Rank sets every row's Marks. Call it after adding or removing rows.
func (r *Results) Rank() {
	var ranked []*Row
	for i := range r.Rows {
		row := &r.Rows[i]
		row.Marks = Marks{}
		if r.loss(row) != nil {
			ranked = append(ranked, row)
		}
	}
	slices.SortStableFunc(ranked, func(a, b *Row) int {
		return cmp.Or(cmp.Compare(*r.loss(a), *r.loss(b)), cmp.Compare(r.Stored(a), r.Stored(b)))
	})
	var front *Row
	for i, row := range ranked {
		// Rows come best first, so one is on the front if it is smaller than all before it.
		if size := r.Stored(row); size > 0 && (front == nil || size < r.Stored(front) ||
			size == r.Stored(front) && *r.loss(row) == *r.loss(front)) {
			row.Pareto, front = true, row
		}
		if row.KLD == nil {
			continue
		}
		row.NearNoiseFloor = r.NoiseFloor != nil && row.KLD.Value > 0 && row.KLD.Value < noiseFloorMargin**r.NoiseFloor
		if i > 0 && inseparable(ranked[i-1].Windows, row.Windows) {
			ranked[i-1].TiedWith = append(ranked[i-1].TiedWith, row.Name)
			row.TiedWith = append(row.TiedWith, ranked[i-1].Name)
		}
	}
}

// loss is what rows are ranked by, or nil.
func (r *Results) loss(row *Row) *float64 {
	switch {
	case row.KLD != nil:
		return &row.KLD.Value
	case r.Kind == KindTensors && row.RMSE != nil && row.ChangedWeights > 0:
		// Rows may change different tensors, so each is judged on all the weights.
		return new(*row.RMSE * math.Sqrt(float64(row.ChangedWeights)/float64(max(r.Reference.Parameters, 1))))
	case r.Kind == KindTensors:
		return row.RMSE
	}
	return nil
}

// Stored is the bytes of all of a row's tensors: as counted, or else as its declared bits
// imply. It is 0 if the size is unknown.
func (r *Results) Stored(row *Row) float64 {
	if row.Bytes > 0 {
		return float64(row.Bytes)
	}
	return cmp.Or(row.TotalBitsPerWeight, row.BitsPerWeight) * float64(max(r.Reference.Parameters, 1)) / 8
}

// inseparable says that the interval of the paired difference in divergence holds zero.
func inseparable(a, b *metrics.Sums) bool {
	if a == nil || b == nil {
		return false
	}
	difference := metrics.Mean(metrics.Difference(a.KLD, b.KLD), a.Tokens, metrics.Level)
	return difference.Low != nil && *difference.Low <= 0 && 0 <= *difference.High
}
