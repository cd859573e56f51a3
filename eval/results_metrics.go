package eval

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"qeval/internal/tensorname"
	"qeval/metrics"
)

// Unit says how a metric's values read.
type Unit int

// The units. A Factor is a ratio to the reference, and a Rate is in weights a second.
const (
	UnitPlain Unit = iota
	UnitBits
	UnitBytes
	UnitShare
	UnitFactor
	UnitRate
)

// Direction says which values of a metric are better.
type Direction int

// The directions. Where neither is better, any change is for the worse.
const (
	Lower   Direction = -1
	Neither Direction = 0
	Higher  Direction = 1
)

// Metric is a number of a row, which reports can show and gates can hold.
type Metric struct {
	// Key is the metric's name in the results file, in --columns and in a gate's margins.
	Key    string
	Title  string
	Unit   Unit
	Better Direction
	// Of returns nil for a row that lacks the metric.
	Of func(*Row) *metrics.Estimate
	// paired estimates current / baseline from the same windows or items. It may be nil.
	paired pairing
}

type pairing func(baseline, current *Row, level float64) *metrics.Estimate

var rowMetrics = []Metric{
	{"bits_per_weight", "bits", UnitBits, Lower, func(r *Row) *metrics.Estimate { return known(r.BitsPerWeight) }, nil},
	{"total_bits_per_weight", "all bits", UnitBits, Lower, func(r *Row) *metrics.Estimate { return known(r.TotalBitsPerWeight) }, nil},
	{"bytes", "size", UnitBytes, Lower, func(r *Row) *metrics.Estimate { return known(float64(r.Bytes)) }, nil},
	{"file_bytes", "file", UnitBytes, Lower, func(r *Row) *metrics.Estimate { return known(float64(r.FileBytes)) }, nil},
	{"fallback", "fell back", UnitShare, Lower, func(r *Row) *metrics.Estimate { return exact(&r.Fallback) }, nil},

	{"kld", "KL divergence", UnitPlain, Lower, func(r *Row) *metrics.Estimate { return r.KLD },
		pairedSums(func(s *metrics.Sums) []float64 { return s.KLD }, 1)},
	{"kld_median", "KL median", UnitPlain, Lower, kldQuantile(0.5), nil},
	{"kld_p99", "KL 99%", UnitPlain, Lower, kldQuantile(0.99), nil},
	{"kld_p999", "KL 99.9%", UnitPlain, Lower, kldQuantile(0.999), nil},
	{"kld_max", "KL max", UnitPlain, Lower, kldQuantile(1), nil},
	{"perplexity", "PPL", UnitPlain, Lower, func(r *Row) *metrics.Estimate { return r.Perplexity }, pairedPerplexity},
	{"perplexity_ratio", "PPL change", UnitFactor, Lower, func(r *Row) *metrics.Estimate { return r.PerplexityRatio }, pairedPerplexity},
	{"top1", "top-1", UnitShare, Higher, func(r *Row) *metrics.Estimate { return r.Top1 },
		pairedSums(func(s *metrics.Sums) []float64 { return s.Top1 }, 1)},
	{"top10_overlap", "top-10 overlap", UnitShare, Higher, func(r *Row) *metrics.Estimate { return r.TopOverlap },
		pairedSums(func(s *metrics.Sums) []float64 { return s.TopOverlap }, 1)},
	{"top_outside", "top outside 10", UnitShare, Lower, func(r *Row) *metrics.Estimate { return r.TopOutside },
		pairedSums(func(s *metrics.Sums) []float64 { return s.TopOutside }, 1)},
	{"top_lost", "top lost", UnitShare, Lower, func(r *Row) *metrics.Estimate { return r.TopLost },
		pairedSums(func(s *metrics.Sums) []float64 { return s.TopLost }, 1)},
	{"delta_p", "mean Δp", UnitShare, Higher, func(r *Row) *metrics.Estimate { return r.DeltaP }, nil},
	{"delta_p_rms", "RMS Δp", UnitShare, Lower, func(r *Row) *metrics.Estimate { return r.DeltaPRMS },
		pairedSums(func(s *metrics.Sums) []float64 { return s.DeltaPSquared }, 0.5)},
	{"norm_ratio", "norm ratio", UnitPlain, Neither, func(r *Row) *metrics.Estimate { return r.NormRatio }, nil},
	{"best_temperature", "best T", UnitPlain, Neither, func(r *Row) *metrics.Estimate { return r.Temperature }, nil},
	{"tempered_perplexity", "PPL at best T", UnitPlain, Lower, func(r *Row) *metrics.Estimate { return r.Tempered }, nil},

	{"rmse", "RMSE", UnitPlain, Lower, func(r *Row) *metrics.Estimate { return exact(r.RMSE) }, nil},
	{"relative_rmse", "rel. RMSE", UnitPlain, Lower, weightError(func(r *Row) *float64 { return r.Weights.RelativeRMSE }), nil},
	{"weighted_relative_rmse", "weighted", UnitPlain, Lower, weightError(func(r *Row) *float64 { return r.Weights.WeightedRMSE }), nil},
	{"sqnr_db", "SQNR dB", UnitPlain, Higher, weightError(func(r *Row) *float64 { return r.Weights.SQNR }), nil},
	{"gaussian_gap_db", "gap dB", UnitPlain, Lower, weightError(gaussianGap), nil},
	{"max_error", "max error", UnitPlain, Lower, weightError(func(r *Row) *float64 { return &r.Weights.MaxError }), nil},
	{"cosine", "cosine", UnitPlain, Higher, weightError(func(r *Row) *float64 { return r.Weights.Cosine }), nil},

	{"encode", "encode", UnitRate, Higher, func(r *Row) *metrics.Estimate { return r.Encode }, nil},
	{"dequantize", "dequantize", UnitRate, Higher, func(r *Row) *metrics.Estimate { return r.Dequantize }, nil},
	{"matvec", "matvec", UnitRate, Higher, func(r *Row) *metrics.Estimate { return r.Matvec }, nil},
	{"matvec_int8", "matvec int8", UnitRate, Higher, func(r *Row) *metrics.Estimate { return r.MatvecInt8 }, nil},
}

// Metrics lists every metric. Those of each of the tasks have keys such as "acc:piqa".
func Metrics(tasks ...string) []Metric {
	all := slices.Clone(rowMetrics)
	for _, name := range tasks {
		of := func(pick func(*TaskScore) *metrics.Estimate) func(*Row) *metrics.Estimate {
			return func(r *Row) *metrics.Estimate {
				if task := r.task(name); task != nil {
					return pick(task)
				}
				return nil
			}
		}
		all = append(all,
			Metric{"acc:" + name, name + " acc", UnitShare, Higher, of(func(t *TaskScore) *metrics.Estimate { return &t.Acc }),
				pairedItems(name, func(t *TaskScore) string { return t.Correct })},
			Metric{"acc_norm:" + name, name + " acc_norm", UnitShare, Higher, of(func(t *TaskScore) *metrics.Estimate { return t.AccNorm }),
				pairedItems(name, func(t *TaskScore) string { return t.CorrectNorm })},
			Metric{"acc_change:" + name, name + " change", UnitShare, Higher, of(func(t *TaskScore) *metrics.Estimate { return t.AccChange }), nil},
			Metric{"flips:" + name, name + " flips", UnitShare, Lower, of(func(t *TaskScore) *metrics.Estimate { return t.Flips }), nil})
	}
	return all
}

// Tasks names the tasks that any row was scored on.
func (r *Results) Tasks() []string {
	var names []string
	for _, row := range r.Rows {
		for _, task := range row.Tasks {
			if !slices.Contains(names, task.Name) {
				names = append(names, task.Name)
			}
		}
	}
	return names
}

func (r *Row) task(name string) *TaskScore {
	if i := slices.IndexFunc(r.Tasks, func(t TaskScore) bool { return t.Name == name }); i >= 0 {
		return &r.Tasks[i]
	}
	return nil
}

func exact(value *float64) *metrics.Estimate {
	if value == nil {
		return nil
	}
	return &metrics.Estimate{Value: *value}
}

// known is for sizes, of which 0 means unknown.
func known(size float64) *metrics.Estimate {
	if size == 0 {
		return nil
	}
	return exact(&size)
}

func weightError(of func(*Row) *float64) func(*Row) *metrics.Estimate {
	return func(r *Row) *metrics.Estimate {
		if r.Weights == nil {
			return nil
		}
		return exact(of(r))
	}
}

// gaussianGap sets the error against the bits of the same weights. Stored results that lack those
// bits have the blocks', which serve unless the error covers the embedding or the head.
func gaussianGap(r *Row) *float64 {
	if r.ChangedBits == 0 && slices.ContainsFunc(r.Tensors, func(t TensorError) bool { return t.Name == tensorname.Embedding || t.Name == tensorname.Head }) {
		return nil
	}
	return r.Weights.GaussianGap(cmp.Or(r.ChangedBits, r.BitsPerWeight))
}

func kldQuantile(p float64) func(*Row) *metrics.Estimate {
	return func(r *Row) *metrics.Estimate {
		if i := slices.IndexFunc(r.KLDQuantiles, func(q metrics.Quantile) bool { return q.P == p }); i >= 0 {
			return &r.KLDQuantiles[i].Estimate
		}
		return nil
	}
}

// pairedSums is for a metric that is a power of a mean over tokens.
func pairedSums(of func(*metrics.Sums) []float64, power float64) pairing {
	return func(baseline, current *Row, level float64) *metrics.Estimate {
		if baseline.Windows == nil || current.Windows == nil || slices.Max(of(baseline.Windows)) <= 0 {
			return nil
		}
		ratio := metrics.Ratio(of(current.Windows), of(baseline.Windows), level).Within(0, math.MaxFloat64)
		return new(ratio.Map(func(x float64) float64 { return math.Pow(x, power) }))
	}
}

func pairedPerplexity(baseline, current *Row, level float64) *metrics.Estimate {
	if baseline.Windows == nil || current.Windows == nil {
		return nil
	}
	return new(metrics.Mean(metrics.Difference(current.Windows.NLL, baseline.Windows.NLL), current.Windows.Tokens, level).Map(metrics.Exp))
}

func pairedItems(name string, of func(*TaskScore) string) pairing {
	return func(baseline, current *Row, level float64) *metrics.Estimate {
		before, after := of(baseline.task(name)), of(current.task(name))
		right := float64(strings.Count(before, "1"))
		if right == 0 || len(before) != len(after) {
			return nil
		}
		if before == after {
			return new(metrics.Between(1, 1, 1))
		}
		gained, lost := flips(before, after)
		return new(metrics.PairedProportions(gained, lost, len(before), level).Map(func(change float64) float64 {
			return 1 + change*float64(len(before))/right
		}))
	}
}
