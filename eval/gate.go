package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"qeval/metrics"
)

// Status is the outcome of a check or of a whole gate.
type Status string

// The outcomes. Inconclusive means too little data to tell.
const (
	Pass         Status = "pass"
	Inconclusive Status = "inconclusive"
	Fail         Status = "fail"
)

// Verdict is what a gate found.
type Verdict struct {
	// Status is the worst of the checks'.
	Status Status `json:"status"`
	// Level is the confidence at which a check fails, after correcting for their number.
	Level  float64  `json:"level"`
	Checks []Check  `json:"checks"`
	Notes  []string `json:"notes,omitempty"`
}

// Check is one rule applied to one row.
type Check struct {
	Row string `json:"row"`
	// Metric is empty if the whole row is missing or failed.
	Metric string `json:"metric,omitempty"`
	Unit   Unit   `json:"-"`
	Status Status `json:"status"`
	// Reason explains a failure that has no numbers.
	Reason   string            `json:"reason,omitempty"`
	Baseline *metrics.Estimate `json:"baseline,omitempty"`
	Current  *metrics.Estimate `json:"current,omitempty"`
	// Relative says that Min and Max bound Change. Otherwise they bound Current.
	Relative bool `json:"relative"`
	// Change is (current - baseline) / |baseline|. It is nil if only the baseline is 0.
	Change *metrics.Estimate `json:"change,omitempty"`
	Min    *float64          `json:"min,omitempty"`
	Max    *float64          `json:"max,omitempty"`
	// Needs is about how many windows, or task items, would settle an inconclusive check.
	Needs int `json:"needs,omitempty"`
}

// ErrIncomparable is Gate's error for results that do not share a reference, tokens and protocol.
var ErrIncomparable = errors.New("the baseline and the current results cannot be compared")

// Gate compares current with baseline, row by row, under the default margins and then the rules.
func Gate(baseline, current *Results, rules ...Rule) (*Verdict, error) {
	if found := differences(baseline, current); len(found) > 0 {
		return nil, fmt.Errorf("%w: they differ in %s", ErrIncomparable, strings.Join(found, "; "))
	}
	if len(baseline.Rows) == 0 {
		return nil, errors.New("the baseline has no rows")
	}
	if err := cmp.Or(baseline.consistent(), current.consistent()); err != nil {
		return nil, err
	}
	g := &gate{baseline: baseline, current: current, rules: rules, verdict: &Verdict{Status: Pass}, used: make([]bool, len(rules))}
	g.planRows()
	if i := slices.Index(g.used, false); i >= 0 && !g.broken {
		return nil, fmt.Errorf("the rule for %s applies to nothing: no row that matches %q has that metric", rules[i].Metric, cmp.Or(rules[i].Formats, "*"))
	}
	g.judge()
	return g.verdict, nil
}

// consistent checks results that were not read from a file, and that no divergence was edited:
// the gate reads the window sums, and would not see it.
func (r *Results) consistent() error {
	if err := r.validate(); err != nil {
		return err
	}
	for _, row := range r.Rows {
		if row.KLD == nil || row.Windows == nil {
			continue
		}
		if mean := metrics.Mean(row.Windows.KLD, row.Windows.Tokens, metrics.Level).Value; math.Abs(mean-row.KLD.Value) > 1e-6*mean {
			return fmt.Errorf("row %q has a kld of %g, but its window sums give %g: the results were edited", row.Name, row.KLD.Value, mean)
		}
	}
	return nil
}

// gate first lists its checks, as their number sets the level of each.
type gate struct {
	baseline, current *Results
	rules             []Rule
	used              []bool
	// broken says that a row is missing or failed, which may leave a rule unused.
	broken  bool
	pending []pendingCheck
	verdict *Verdict
}

type pendingCheck struct {
	Check
	metric        Metric
	before, after *Row
}

func (g *gate) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(g.verdict.Notes, note) {
		g.verdict.Notes = append(g.verdict.Notes, note)
	}
}

func (g *gate) fail(row, metric, reason string) {
	g.broken = true
	g.pending = append(g.pending, pendingCheck{Check: Check{Row: row, Metric: metric, Status: Fail, Reason: reason}})
}

func (g *gate) planRows() {
	reference := func(r *Results) *Row {
		return &Row{Name: "reference", Scores: metrics.Scores{Perplexity: r.Reference.Perplexity, Windows: r.Reference.Windows}}
	}
	g.planMetric(referencePerplexity, reference(g.baseline), reference(g.current))
	if settings := g.baseline.settingsUnlike(g.current); len(settings) > 0 {
		g.note("Unlike the baseline, the current results were %s.", strings.Join(settings, ", and "))
	}
	var names []string
	for _, row := range slices.Concat(g.baseline.Rows, g.current.Rows) {
		if !slices.Contains(names, row.Name) {
			names = append(names, row.Name)
		}
	}
	all := Metrics(slices.Compact(slices.Sorted(slices.Values(append(g.baseline.Tasks(), g.current.Tasks()...))))...)
	for _, name := range names {
		before, after := g.baseline.Row(name), g.current.Row(name)
		switch {
		case after == nil:
			g.fail(name, "", "the row is missing")
			continue
		case after.Error != "":
			g.fail(name, "", "the row failed: "+after.Error)
			continue
		case before == nil || before.Error != "":
			g.note("%s has no baseline, so only absolute limits apply to it.", name)
			before = &Row{}
		}
		for _, metric := range all {
			g.planMetric(metric, before, after)
		}
	}
}

// ruleFor folds the defaults and then the rules: of each setting, the last that matches holds.
func (g *gate) ruleFor(metric Metric, row string, measured bool) Rule {
	rule := Rule{Margin: defaultMargin(metric, g.baseline.Kind)}
	for i, r := range g.rules {
		if r.matches(metric.Key, row) {
			g.used[i] = g.used[i] || measured
			rule = Rule{Margin: cmp.Or(r.Margin, rule.Margin), Min: cmp.Or(r.Min, rule.Min), Max: cmp.Or(r.Max, rule.Max)}
		}
	}
	return rule
}

func (g *gate) planMetric(metric Metric, before, after *Row) {
	old, now := metric.Of(before), metric.Of(after)
	rule := g.ruleFor(metric, after.Name, old != nil || now != nil)
	relative := rule.Margin != nil && !math.IsInf(*rule.Margin, 1) && old != nil
	absolute := rule.Min != nil || rule.Max != nil
	switch {
	case !relative && !absolute, old == nil && now == nil:
		return
	case metric.Unit == UnitRate && g.speedsUnlike() != "":
		g.note("Speeds are not gated: %s.", g.speedsUnlike())
		return
	case now == nil:
		g.fail(after.Name, metric.Key, "it was not measured")
		return
	case math.IsNaN(now.Value) || math.IsInf(now.Value, 0):
		g.fail(after.Name, metric.Key, "it is not finite")
		return
	}
	add := func(relative bool, low, high *float64) {
		check := Check{Row: after.Name, Metric: metric.Key, Unit: metric.Unit, Baseline: old, Current: now, Relative: relative, Min: low, Max: high}
		g.pending = append(g.pending, pendingCheck{check, metric, before, after})
	}
	switch floor := g.baseline.NoiseFloor; {
	case !relative:
	case metric.Key == "kld" && floor != nil && old.Value*(1+*rule.Margin) < noiseFloorMargin**floor && old.Value != now.Value:
		// So small a divergence is our kernels' own, and differs between instruction sets.
		add(false, nil, new(noiseFloorMargin**floor))
	case metric.Better == Lower:
		add(true, nil, rule.Margin)
	case metric.Better == Higher:
		add(true, new(-*rule.Margin), nil)
	default:
		add(true, new(-*rule.Margin), rule.Margin)
	}
	if absolute {
		add(false, rule.Min, rule.Max)
	}
}

// speedsUnlike says why speeds cannot be compared, if they cannot.
func (g *gate) speedsUnlike() string {
	before, after := g.baseline.Machine.CPU, g.current.Machine.CPU
	switch {
	case before != after:
		return fmt.Sprintf("the baseline is from %s, and the current results from %s", before, after)
	case before == unknownCPU:
		return "this CPU does not name its model"
	case g.baseline.timedThreads() != g.current.timedThreads():
		return fmt.Sprintf("the baseline was timed with --threads %d, and the current results with %d", g.baseline.timedThreads(), g.current.timedThreads())
	}
	return ""
}

// timedThreads is the most threads that any kernel was timed on.
func (r *Results) timedThreads() int {
	threads := 1
	for _, row := range r.Rows {
		for _, m := range row.Measurements {
			threads = max(threads, m.Threads)
		}
	}
	return threads
}

// Rerun repeats the runs that made some results, with the same rows.
func Rerun(ctx context.Context, earlier *Results, options Options) (*Results, error) {
	if earlier.Shard != nil {
		options.Shard, options.Shards = earlier.Shard.Index, earlier.Shard.Count
	}
	if earlier.Kind == KindBench {
		options.Threads = earlier.timedThreads()
	}
	var parts []*Results
	for _, run := range earlier.Runs() {
		config := run.Config
		if len(config.Formats)+len(config.Candidates)+len(earlier.Joined) == 0 && earlier.Shard == nil {
			// A later release may have other default formats.
			for _, row := range earlier.Rows {
				config.Formats = append(config.Formats, row.Name)
			}
		}
		part, err := Run(ctx, config, options)
		if err != nil {
			return nil, err
		}
		part.Command, part.Config = run.Command, run.Config
		parts = append(parts, part)
	}
	for _, part := range parts[1:] {
		if found := differences(parts[0], part); len(found) > 0 {
			return nil, fmt.Errorf("the joined runs now differ in %s", strings.Join(found, "; "))
		}
		parts[0].join(part)
	}
	parts[0].Rank()
	return parts[0], nil
}

// SaveBaseline is Save, but refuses results that would fail every gate.
func (r *Results) SaveBaseline(path string) error {
	for _, row := range r.Rows {
		if row.Error != "" {
			return fmt.Errorf("%s was not updated, as row %s failed: %s", path, row.Name, row.Error)
		}
	}
	return r.Save(path)
}
