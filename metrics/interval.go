package metrics

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// Level is the confidence of every interval in a results file.
const Level = 0.95

// MinWindows is the fewest windows that give an interval.
const MinWindows = 8

// Ratio estimates sum(sums) / sum(per) from one pair for each window, in the text's order.
// With per the windows' token counts it is a mean; with per another candidate's sums it is
// a paired comparison. The sum of per must be positive.
//
// The interval is Student's, on the variance of overlapping blocks of windows, and is
// lengthened on the side to which the windows are skewed.
func Ratio(sums, per []float64, level float64) Estimate {
	n, total := float64(len(sums)), sum(per)
	value := sum(sums) / total
	if len(sums) < MinWindows {
		return Estimate{Value: value}
	}
	residuals := make([]float64, len(sums))
	for i := range sums {
		residuals[i] = (sums[i] - value*per[i]) * n / total
	}
	variance := longRunVariance(residuals)
	if variance == 0 {
		return Between(value, value, value)
	}
	t := critical(len(sums), level)
	// The first Cornish-Fisher term of a studentized mean.
	shift := stat.Moment(3, residuals, nil) / math.Pow(stat.Moment(2, residuals, nil), 1.5) * (2*t*t + 1) / (6 * math.Sqrt(n))
	deviation := math.Sqrt(variance / n)
	return Between(value, value-deviation*(t-min(shift, 0)), value+deviation*(t+max(shift, 0)))
}

// Mean estimates the mean over tokens from each window's sum over the same number of tokens.
func Mean(sums []float64, tokens int, level float64) Estimate {
	return Ratio(sums, slices.Repeat([]float64{float64(tokens)}, len(sums)), level)
}

// Share is Mean for counts of events. Its interval holds Wilson's for independent tokens,
// so an event that was seldom or never seen keeps an honest upper limit.
func Share(counts []float64, tokens int, level float64) Estimate {
	blocks := Mean(counts, tokens, level).Within(0, 1)
	if blocks.Low == nil {
		return blocks
	}
	independent := Proportion(sum(counts), len(counts)*tokens, level)
	return Between(blocks.Value, min(*blocks.Low, *independent.Low), max(*blocks.High, *independent.High))
}

// Proportion estimates the chance of an event from independent trials, with Wilson's interval.
func Proportion(events float64, trials int, level float64) Estimate {
	n, z := float64(trials), distuv.UnitNormal.Quantile((1+level)/2)
	centre := (events + z*z/2) / (n + z*z)
	half := z * math.Sqrt(events*(n-events)/n+z*z/4) / (n + z*z)
	return Between(events/n, min(centre-half, events/n), max(centre+half, events/n)).Within(0, 1)
}

// PairedProportions estimates the change in a share over the same independent trials, from
// how many were gained and lost, with Bonett and Price's interval.
func PairedProportions(gained, lost, trials int, level float64) Estimate {
	n := float64(trials + 2)
	up, down := float64(gained+1)/n, float64(lost+1)/n
	half := distuv.UnitNormal.Quantile((1+level)/2) * math.Sqrt((up+down-(up-down)*(up-down))/n)
	value := float64(gained-lost) / float64(trials)
	return Between(value, min(up-down-half, value), max(up-down+half, value)).Within(-1, 1)
}

// Median estimates the median of independent samples, such as timings. Its interval is a
// pair of order statistics, which takes six samples.
func Median(samples []float64) Estimate {
	sorted := slices.Sorted(slices.Values(samples))
	below := distuv.Binomial{N: float64(len(sorted)), P: 0.5}
	estimate := Estimate{Value: quantile(sorted, 0.5)}
	for i := 0; below.CDF(float64(i)) <= (1-Level)/2; i++ {
		estimate = Between(estimate.Value, sorted[i], sorted[len(sorted)-1-i])
	}
	return estimate
}

// Difference returns a - b, window by window.
func Difference(a, b []float64) []float64 {
	return floats.SubTo(make([]float64, len(a)), a, b)
}

func blockLength(windows int) int { return int(math.Sqrt(float64(windows))) }

// critical is Student's quantile, with the degrees of freedom of the variance of overlapping blocks.
func critical(windows int, level float64) float64 {
	freedom := 1.5 * (float64(windows)/float64(blockLength(windows)) - 1)
	return distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile((1 + level) / 2)
}

// longRunVariance estimates n times the variance of the mean of n centred, correlated values.
// Blocks miss the correlation across their ends. That loss halves as their length doubles,
// so what the last doubling gained is added once more.
func longRunVariance(centred []float64) float64 {
	length := blockLength(len(centred))
	whole := blockVariance(centred, length)
	return whole + max(0, whole-blockVariance(centred, length/2))
}

// blockVariance is the overlapping batch means estimator, unbiased for independent values.
func blockVariance(centred []float64, length int) float64 {
	var squares float64
	for block := range len(centred) - length + 1 {
		total := sum(centred[block : block+length])
		squares += total * total
	}
	n, b := float64(len(centred)), float64(length)
	return squares * n / (b * (n - b + 1) * (n - b))
}

// sum adds in order; gonum's sum depends on the slice's alignment.
func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

// quantile interpolates between order statistics as NumPy does by default.
func quantile(sorted []float64, p float64) float64 {
	whole, fraction := math.Modf(p * float64(len(sorted)-1))
	i := int(whole)
	if fraction == 0 {
		return sorted[i]
	}
	return sorted[i] + fraction*(sorted[i+1]-sorted[i])
}
