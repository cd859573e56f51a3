package eval

import (
	"math"
	"strings"

	"qeval/metrics"
)

// falseAlarms is the most often that sampling alone may fail a gate, over all its checks.
const falseAlarms = 0.05

func (g *gate) judge() {
	sampled := 0
	for _, p := range g.pending {
		if p.Current != nil && p.Current.Low != nil && p.Unit != UnitRate && p.metric.Key != referencePerplexity.Key {
			sampled++
		}
	}
	// Bonferroni's correction. A check can fail on one side of its interval only.
	g.verdict.Level = max(1-2*falseAlarms/float64(max(sampled, 1)), metrics.Level)
	for _, p := range g.pending {
		if p.Status == "" {
			g.decide(&p)
		}
		if p.Status == Fail || g.verdict.Status == Pass {
			g.verdict.Status = p.Status
		}
		g.verdict.Checks = append(g.verdict.Checks, p.Check)
	}
}

func (g *gate) decide(p *pendingCheck) {
	samples := g.current.Text.Windows
	if _, task, ok := strings.Cut(p.metric.Key, ":"); ok {
		samples = p.after.task(task).Items
	} else if p.Unit == UnitRate {
		samples = 0
	}
	if !p.Relative {
		wider := p.Current.Widen(samples, g.verdict.Level)
		if p.Unit == UnitShare {
			wider = wider.Within(-1, 1)
		}
		p.Current = p.corrected(p.Current, &wider)
	}
	judged := p.Current
	if p.Relative {
		p.Change = p.corrected(p.change(metrics.Level), p.change(g.verdict.Level))
		if judged = p.Change; judged == nil {
			judged = &metrics.Estimate{Value: math.Copysign(math.MaxFloat64, p.Current.Value)}
		}
	}
	least, most := math.Inf(-1), math.Inf(1)
	if p.Min != nil {
		least = *p.Min
	}
	if p.Max != nil {
		most = *p.Max
	}
	low, high := judged.Bounds()
	switch {
	case judged.Low == nil && p.metric.paired != nil && samples < metrics.MinWindows:
		p.Status, p.Needs = Inconclusive, metrics.MinWindows
	case least <= low && high <= most:
		p.Status = Pass
	case high >= least && low <= most:
		p.Status, p.Needs = Inconclusive, max(judged.SamplesToClear(least, samples), judged.SamplesToClear(most, samples))
	default:
		p.Status = Fail
	}
}

// corrected takes from the wider interval each end that can fail the check. A gate passes
// only if every check does, so the end that passes one needs no correction.
func (p *pendingCheck) corrected(plain, wider *metrics.Estimate) *metrics.Estimate {
	if plain == nil {
		return nil
	}
	mixed := *plain
	if p.Max != nil {
		mixed.Low = wider.Low
	}
	if p.Min != nil {
		mixed.High = wider.High
	}
	return &mixed
}

// change is paired if the metric can be. Otherwise it runs between the far ends of the two intervals.
func (p *pendingCheck) change(level float64) *metrics.Estimate {
	if p.Baseline.Value == p.Current.Value && p.Unit != UnitRate {
		return new(metrics.Between(0, 0, 0))
	}
	if p.metric.paired != nil {
		if ratio := p.metric.paired(p.before, p.after, level); ratio != nil {
			return new(ratio.Map(func(x float64) float64 { return x - 1 }))
		}
	}
	if p.Baseline.Value == 0 {
		return nil
	}
	from := func(old, now float64) float64 { return (now - old) / math.Abs(old) }
	value := from(p.Baseline.Value, p.Current.Value)
	if p.Baseline.Low == nil || p.Current.Low == nil {
		return &metrics.Estimate{Value: value}
	}
	oldLow, oldHigh := p.Baseline.Bounds()
	low, high := p.Current.Bounds()
	if oldLow > 0 && low >= 0 {
		return new(metrics.Between(value, from(oldHigh, low), from(oldLow, high)))
	}
	size := math.Abs(p.Baseline.Value)
	return new(metrics.Between(value, (low-oldHigh)/size, (high-oldLow)/size))
}
