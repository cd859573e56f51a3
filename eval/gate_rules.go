package eval

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/pelletier/go-toml/v2"

	"qeval/internal/textfile"
	"qeval/metrics"
)

// Rule holds one metric of some rows. What it leaves nil stays as earlier rules and the defaults have it.
type Rule struct {
	// Metric is a key of Metrics, or reference_perplexity.
	Metric string
	// Formats is a pattern for rows' names, with * and ?. Empty matches all.
	Formats string
	// Margin is how much worse the metric may get, as a share of the baseline. +Inf turns it off.
	Margin *float64
	// Min and Max are absolute limits.
	Min, Max *float64
}

var referencePerplexity = Metric{"reference_perplexity", "reference PPL", UnitPlain, Neither,
	func(r *Row) *metrics.Estimate { return r.Perplexity }, pairedPerplexity}

// defaultMargin is nil for a metric that is gated only on request. docs/gate.md has the reasons.
func defaultMargin(metric Metric, kind Kind) *float64 {
	switch {
	case metric.Key == "kld":
		return new(0.10)
	case metric.Key == "bytes":
		return new(0.01)
	case metric.Key == "rmse" && kind == KindTensors:
		return new(0.02)
	case metric.Key == referencePerplexity.Key:
		return new(0.001)
	case metric.Unit == UnitRate:
		return new(0.25)
	}
	return nil
}

func (r Rule) matches(metric, row string) bool {
	if !strings.EqualFold(r.Metric, metric) {
		return false
	}
	pattern := strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(strings.ToValidUTF8(r.Formats, "?")))
	matched, _ := regexp.MatchString("(?is)^"+pattern+"$", row)
	return matched || r.Formats == ""
}

// ParseRule reads METRIC=VALUE or METRIC=VALUE@PATTERN, where setting is margin, min or max.
func ParseRule(setting, spelling string) (Rule, error) {
	metric, value, ok := strings.Cut(spelling, "=")
	if !ok {
		return Rule{}, errors.New("write METRIC=VALUE, or METRIC=VALUE@PATTERN for some formats")
	}
	var entry ruleEntry
	value, entry.Formats, _ = strings.Cut(value, "@")
	err := entry.Metric.UnmarshalText([]byte(metric))
	if err != nil {
		return Rule{}, err
	}
	switch setting {
	case "margin":
		err = entry.Margin.UnmarshalText([]byte(value))
	case "min":
		err = entry.Min.UnmarshalText([]byte(value))
	case "max":
		err = entry.Max.UnmarshalText([]byte(value))
	}
	if err != nil {
		return Rule{}, err
	}
	return entry.rule()
}

// ReadRules reads a TOML file of [[rule]] tables.
func ReadRules(path string) ([]Rule, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	rules, err := parseRules(text)
	if err == nil && len(rules) == 0 {
		err = errors.New("it has no [[rule]]")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return rules, nil
}

func decodeRules(text string) ([]ruleEntry, error) {
	var file struct {
		Rules []ruleEntry `toml:"rule"`
	}
	err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(&file)
	return file.Rules, err
}

func parseRules(text string) ([]Rule, error) {
	entries, err := decodeRules(text)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, fmt.Errorf("line %d: unknown key %q; a [[rule]] has metric, formats, margin, min and max", line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		cause, lines := strings.TrimPrefix(bad.Error(), "toml: "), strings.Split(text, "\n")
		if strings.ContainsAny(lines[min(line, len(lines))-1], "\u00a0“”‘’") {
			cause += " (the line has a no-break space or curly quotes; type plain ones)"
		}
		return nil, fmt.Errorf("line %d: %s", line, cause)
	}
	if err != nil {
		// The decoder gives no place for a bad number. It is on the last of the fewest lines that show it.
		lines := strings.SplitAfter(text, "\n")
		return nil, fmt.Errorf("line %d: %w", sort.Search(len(lines), func(n int) bool {
			_, early := decodeRules(strings.Join(lines[:n], ""))
			return early != nil && early.Error() == err.Error()
		}), err)
	}
	rules := make([]Rule, len(entries))
	for i, entry := range entries {
		if rules[i], err = entry.rule(); err != nil {
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		}
	}
	return rules, nil
}

// ruleEntry is a Rule as it is written. Its fields parse themselves, so that an error has its line.
type ruleEntry struct {
	Metric  metricName `toml:"metric"`
	Formats string     `toml:"formats"`
	Margin  marginText `toml:"margin"`
	Min     limitText  `toml:"min"`
	Max     limitText  `toml:"max"`
}

func (e ruleEntry) rule() (Rule, error) {
	rule := Rule{e.Metric.metric.Key, strings.TrimSpace(e.Formats), e.Margin.value, e.Min.value, e.Max.value}
	above1 := func(limit *float64) bool { return limit != nil && *limit > 1 }
	switch {
	case rule.Metric == "":
		return rule, errors.New("it names no metric")
	case rule.Margin == nil && rule.Min == nil && rule.Max == nil:
		return rule, errors.New("it has no margin, min or max")
	case rule.Min != nil && rule.Max != nil && *rule.Min > *rule.Max:
		return rule, errors.New("its min is above its max")
	case e.Metric.metric.Unit == UnitShare && (above1(rule.Min) || above1(rule.Max)):
		return rule, fmt.Errorf(`%s is a share: write 0.9 or "90%%"`, rule.Metric)
	}
	return rule, nil
}

type metricName struct{ metric Metric }

func (m *metricName) UnmarshalText(text []byte) error {
	key := strings.TrimSpace(string(text))
	_, task, _ := strings.Cut(key, ":")
	all := append(Metrics(task), referencePerplexity)
	if i := slices.IndexFunc(all, func(m Metric) bool { return strings.EqualFold(m.Key, key) }); i >= 0 {
		m.metric = all[i]
		return nil
	}
	var keys []string
	for _, metric := range append(Metrics("TASK"), referencePerplexity) {
		keys = append(keys, metric.Key)
	}
	return fmt.Errorf("unknown metric %q; the metrics are %s", key, strings.Join(keys, ", "))
}

type marginText struct{ value *float64 }

// UnmarshalText wants a percent sign: 0.05 could mean 5%, 0.05% or an absolute change.
func (m *marginText) UnmarshalText(text []byte) error {
	spelling := strings.TrimSpace(string(text))
	if strings.EqualFold(spelling, "off") {
		m.value = new(math.Inf(1))
		return nil
	}
	var limit limitText
	if err := limit.UnmarshalText(text); err != nil || !strings.HasSuffix(spelling, "%") || *limit.value < 0 {
		return fmt.Errorf(`%q is no margin: write a percentage of the baseline, such as "5%%", or "off"`, spelling)
	}
	m.value = limit.value
	return nil
}

type limitText struct{ value *float64 }

func (l *limitText) UnmarshalText(text []byte) error {
	number, percent := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		value /= 100
	} else if err != nil && !strings.Contains(number, ",") {
		// humanize drops commas, and would read 4,5 GiB as 45.
		var count uint64
		count, err = humanize.ParseBytes(number)
		value = float64(count)
	}
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return fmt.Errorf(`%q is no limit: write a number such as 0.05, "90%%", "4.5 GiB" or "20G"`, text)
	}
	l.value = &value
	return nil
}
