package metrics

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
)

// Scores are a candidate's statistics over the scored tokens. What was not measured is nil.
// docs/metrics.md defines each.
type Scores struct {
	KLD             *Estimate  `json:"kld,omitempty"`
	Perplexity      *Estimate  `json:"perplexity,omitempty"`
	PerplexityRatio *Estimate  `json:"perplexity_ratio,omitempty"`
	Top1            *Estimate  `json:"top1,omitempty"`
	TopOverlap      *Estimate  `json:"top10_overlap,omitempty"`
	TopOutside      *Estimate  `json:"top_outside,omitempty"`
	TopLost         *Estimate  `json:"top_lost,omitempty"`
	DeltaP          *Estimate  `json:"delta_p,omitempty"`
	DeltaPRMS       *Estimate  `json:"delta_p_rms,omitempty"`
	NormRatio       *Estimate  `json:"norm_ratio,omitempty"`
	Temperature     *Estimate  `json:"best_temperature,omitempty"`
	Tempered        *Estimate  `json:"tempered_perplexity,omitempty"`
	KLDQuantiles    []Quantile `json:"kld_quantiles,omitempty"`
	DeltaPQuantiles []Quantile `json:"delta_p_quantiles,omitempty"`
	ByPosition      []Bucket   `json:"kld_by_position,omitempty"`
	ByConfidence    []Bucket   `json:"kld_by_confidence,omitempty"`
	Windows         *Sums      `json:"window_sums,omitempty"`
}

// Sums holds each window's sum of every mean in Scores, for paired comparisons.
type Sums struct {
	// Tokens is the number of scored tokens in each window.
	Tokens        int       `json:"tokens"`
	NLL           []float64 `json:"nll"`
	KLD           []float64 `json:"kld,omitempty"`
	Top1          []float64 `json:"top1,omitempty"`
	TopOverlap    []float64 `json:"top10_overlap,omitempty"`
	TopOutside    []float64 `json:"top_outside,omitempty"`
	TopLost       []float64 `json:"top_lost,omitempty"`
	DeltaP        []float64 `json:"delta_p,omitempty"`
	DeltaPSquared []float64 `json:"delta_p_squared,omitempty"`
}

// Perplexity estimates exp of the mean negative log probability.
func (s *Sums) Perplexity() Estimate {
	return Mean(s.NLL, s.Tokens, Level).Within(0, math.Inf(1)).Map(Exp)
}

// Exp is math.Exp kept finite, as JSON needs.
func Exp(x float64) float64 { return min(math.Exp(x), math.MaxFloat64) }

// Quantile is the value below which the share P of the tokens lie.
type Quantile struct {
	P float64 `json:"p"`
	Estimate
}

// UnmarshalJSON reads P too, which the method of the embedded Estimate would not.
func (q *Quantile) UnmarshalJSON(data []byte) error {
	var share struct{ P float64 }
	err := errors.Join(json.Unmarshal(data, &share), q.Estimate.UnmarshalJSON(data))
	q.P = share.P
	return err
}

// lostProbability is the fall in probability at which the reference's top token counts as lost.
const lostProbability = 0.9

// Score sums up a candidate. Each window of tokens has one Token for each of the ascending
// positions. Those before the position firstScored count only in ByPosition.
func Score(positions []int, firstScored int, tokens [][]Token) (Scores, error) {
	skipped, _ := slices.BinarySearch(positions, firstScored)
	n := len(positions) - skipped
	if n == 0 || len(tokens) == 0 {
		return Scores{}, errors.New("no token was scored")
	}
	scored := make(windows, len(tokens))
	for i, window := range tokens {
		for j := range window {
			if t := &window[j]; !finite(t.divergence()) || j >= skipped && !finite(t.logRatio()+t.topFall()+float64(t.Candidate.TopLogProb)) {
				return Scores{}, errors.New("the logits are not finite")
			}
		}
		scored[i] = window[skipped:]
	}
	sums := &Sums{
		Tokens:        n,
		NLL:           scored.sums(func(t *Token) float64 { return -float64(t.Candidate.LogProb) }),
		KLD:           scored.sums((*Token).divergence),
		Top1:          scored.counts(func(t *Token) bool { return t.Candidate.Top == t.Reference.Top }),
		TopOverlap:    scored.sums(func(t *Token) float64 { return float64(t.Overlap) }),
		TopOutside:    scored.counts(func(t *Token) bool { return t.TopOutside }),
		TopLost:       scored.counts(func(t *Token) bool { return t.topFall() > lostProbability }),
		DeltaP:        scored.sums((*Token).deltaP),
		DeltaPSquared: scored.sums(func(t *Token) float64 { d := t.deltaP(); return d * d }),
	}
	for i := range sums.TopOverlap {
		sums.TopOverlap[i] /= TopK
	}
	scores := Scores{
		KLD:             new(Mean(sums.KLD, n, Level).Within(0, math.Inf(1))),
		Perplexity:      new(sums.Perplexity()),
		PerplexityRatio: new(Mean(scored.sums((*Token).logRatio), n, Level).Map(Exp)),
		Top1:            new(Share(sums.Top1, n, Level)),
		TopOverlap:      new(Mean(sums.TopOverlap, n, Level).Within(0, 1)),
		TopOutside:      new(Share(sums.TopOutside, n, Level)),
		TopLost:         new(Share(sums.TopLost, n, Level)),
		DeltaP:          new(Mean(sums.DeltaP, n, Level).Within(-1, 1)),
		DeltaPRMS:       new(Mean(sums.DeltaPSquared, n, Level).Within(0, 1).Map(math.Sqrt)),
		NormRatio:       scored.normRatio(),
		KLDQuantiles:    scored.quantiles((*Token).divergence, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99, 0.999, 1),
		DeltaPQuantiles: scored.quantiles((*Token).deltaP, 0, 0.001, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 0.999, 1),
		ByPosition:      byPosition(positions, tokens),
		ByConfidence:    byConfidence(scored),
		Windows:         sums,
	}
	scores.Temperature, scores.Tempered = scored.bestTemperature()
	return scores, nil
}

// divergence is KLD, which rounding can leave a little below zero.
func (t *Token) divergence() float64 { return max(float64(t.KLD), 0) }

func (t *Token) logRatio() float64 {
	return float64(t.Reference.LogProb) - float64(t.Candidate.LogProb)
}

func (t *Token) deltaP() float64 {
	return Probability(t.Candidate.LogProb) - Probability(t.Reference.LogProb)
}

func (t *Token) topFall() float64 {
	return Probability(t.Reference.TopLogProb) - Probability(t.ReferenceTopLogProb)
}

// Probability undoes a Token's logarithm.
func Probability(logProb float32) float64 { return math.Exp(min(float64(logProb), 0)) }

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// windows holds the same number of tokens for each window.
type windows [][]Token

func (w windows) sums(of func(*Token) float64) []float64 {
	sums := make([]float64, len(w))
	for i, window := range w {
		for j := range window {
			sums[i] += of(&window[j])
		}
	}
	return sums
}

func (w windows) counts(is func(*Token) bool) []float64 {
	return w.sums(func(t *Token) float64 {
		if is(t) {
			return 1
		}
		return 0
	})
}

func (w windows) normRatio() *Estimate {
	candidate := w.sums(func(t *Token) float64 { return float64(t.Candidate.Spread) })
	reference := w.sums(func(t *Token) float64 { return float64(t.Reference.Spread) })
	if total := sum(reference); !finite(total) || !finite(sum(candidate)/total) {
		return nil
	}
	return new(Ratio(candidate, reference, Level).Within(0, math.Inf(1)).Map(math.Sqrt))
}

// quantiles have Woodruff's interval: that of the share of tokens below the value, turned
// back into values. There is none where it would reach past the most extreme token seen.
func (w windows) quantiles(of func(*Token) float64, shares ...float64) []Quantile {
	n := len(w[0])
	values := make([]float64, 0, len(w)*n)
	for _, window := range w {
		for j := range window {
			values = append(values, of(&window[j]))
		}
	}
	sorted := slices.Clone(values)
	slices.Sort(sorted)
	quantiles := make([]Quantile, len(shares))
	for i, p := range shares {
		value := quantile(sorted, p)
		quantiles[i] = Quantile{p, Estimate{Value: value}}
		below := make([]float64, len(w))
		for j, x := range values {
			if x <= value {
				below[j/n]++
			}
		}
		share := Share(below, n, Level)
		if share.Low == nil || *share.Low == 0 || *share.High == 1 {
			continue
		}
		if low, high := p+*share.Low-share.Value, p+*share.High-share.Value; 0 < low && high < 1 && p < 1 {
			quantiles[i].Estimate = Between(value, quantile(sorted, low), quantile(sorted, high))
		}
	}
	return quantiles
}
