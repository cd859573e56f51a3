package reports

import (
	"encoding/xml"
	"fmt"
	"io"
	"math"
	"strings"

	"qeval/eval"
	"qeval/metrics"
)

// GateTerminal prints a line for each check, in a table for each metric, as benchstat does.
func GateTerminal(w io.Writer, v *eval.Verdict) error {
	blocks := append(each(gateTables(v), (*table).fitted), wrap(append(gateNotes(v), gateHeadline(v))...))
	_, err := io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}

// GateMarkdown writes the same for a pull request or a job's summary.
func GateMarkdown(w io.Writer, v *eval.Verdict) error {
	out := "## qeval gate: " + markdownText(gateHeadline(v)) + "\n\n"
	for _, t := range gateTables(v) {
		out += t.markdown("###")
	}
	for _, note := range gateNotes(v) {
		out += markdownParagraph(note) + "\n\n"
	}
	_, err := io.WriteString(w, out)
	return err
}

func tallyOf(v *eval.Verdict) map[eval.Status]int {
	tally := map[eval.Status]int{}
	for _, check := range v.Checks {
		tally[check.Status]++
	}
	return tally
}

func gateHeadline(v *eval.Verdict) string {
	tally := tallyOf(v)
	return fmt.Sprintf("%s (%d passed, %d failed, %d inconclusive)",
		strings.ToUpper(string(v.Status)), tally[eval.Pass], tally[eval.Fail], tally[eval.Inconclusive])
}

func gateNotes(v *eval.Verdict) []string {
	var notes []string
	for _, check := range v.Checks {
		if check.Reason != "" {
			notes = append(notes, fmt.Sprintf("FAIL %s: %s.", strings.TrimSpace(check.Row+" "+check.Metric), check.Reason))
		} else if check.Status == eval.Inconclusive {
			notes = append(notes, fmt.Sprintf("%s %s: %s.", check.Row, check.Metric, remedy(check)))
		}
	}
	level := "Intervals are at 95%."
	if v.Level > metrics.Level {
		level = fmt.Sprintf("Intervals are at 95%%, and at %.4g%% on the side that fails a check.", 100*v.Level)
	}
	return append(append([]string{level}, notes...), v.Notes...)
}

func remedy(check eval.Check) string {
	switch {
	case check.Needs == 0:
		return "the timings vary too much; time again on a quieter machine"
	case strings.Contains(check.Metric, ":"):
		return fmt.Sprintf("about %d items would settle it", check.Needs)
	}
	return fmt.Sprintf("about %d windows would settle it", check.Needs)
}

func gateTables(v *eval.Verdict) []*table {
	var order []string
	byMetric := map[string][]eval.Check{}
	for _, check := range v.Checks {
		if check.Reason != "" {
			continue
		}
		if byMetric[check.Metric] == nil {
			order = append(order, check.Metric)
		}
		byMetric[check.Metric] = append(byMetric[check.Metric], check)
	}
	return each(order, func(metric string) *table {
		checks := byMetric[metric]
		value := func(title string, of func(eval.Check) *metrics.Estimate) column {
			return numeralColumn(title, checks, func(check eval.Check) string { return valueText(check.Unit, of(check)) })
		}
		return &table{columns: filled(
			textColumn(metric, checks, func(check eval.Check) string { return check.Row }),
			value("baseline", func(check eval.Check) *metrics.Estimate { return check.Baseline }),
			value("current", func(check eval.Check) *metrics.Estimate { return check.Current }),
			textColumn("change", checks, judgedText),
			textColumn("allowed", checks, allowedText),
			textColumn("verdict", checks, func(check eval.Check) string {
				return strings.Replace(string(check.Status), string(eval.Fail), "FAIL", 1)
			}),
		)}
	})
}

func valueText(unit eval.Unit, e *metrics.Estimate) string {
	if e == nil {
		return absent
	}
	return text(unit, metrics.Estimate{Value: e.Value})
}

func signedPercent(change float64) string {
	if math.Abs(change) >= 1 && math.Abs(change) < 1e4 {
		return fmt.Sprintf("%+.0f%%", 100*change)
	}
	if math.Abs(change) >= 0.01 && math.Abs(change) < 1 {
		return fmt.Sprintf("%+.1f%%", 100*change)
	}
	return fmt.Sprintf("%+.2g%%", 100*change)
}

// judgedText is the interval that the verdict rests on.
func judgedText(check eval.Check) string {
	if !check.Relative {
		if low, high := check.Current.Bounds(); low < high {
			return fmt.Sprintf("[%s, %s]", valueText(check.Unit, &metrics.Estimate{Value: low}), valueText(check.Unit, &metrics.Estimate{Value: high}))
		}
		return ""
	}
	if check.Change == nil {
		return "from 0"
	}
	switch low, high := check.Change.Bounds(); {
	case low < high:
		return fmt.Sprintf("%s [%s, %s]", signedPercent(check.Change.Value), signedPercent(low), signedPercent(high))
	case low == 0:
		return "same"
	}
	return signedPercent(check.Change.Value)
}

func allowedText(check eval.Check) string {
	limit := func(x float64) string {
		if check.Relative {
			return fmt.Sprintf("%+.4g%%", 100*x)
		}
		return valueText(check.Unit, &metrics.Estimate{Value: x})
	}
	switch {
	case check.Min == nil:
		return "≤ " + limit(*check.Max)
	case check.Max == nil:
		return "≥ " + limit(*check.Min)
	case check.Relative:
		return "±" + limit(*check.Max)[1:]
	}
	return limit(*check.Min) + " to " + limit(*check.Max)
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Failure *junitMessage `xml:"failure"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
}

// GateJUnit writes a test case for each check. An inconclusive one is skipped.
func GateJUnit(w io.Writer, v *eval.Verdict) error {
	type suite struct {
		Name     string      `xml:"name,attr"`
		Tests    int         `xml:"tests,attr"`
		Failures int         `xml:"failures,attr"`
		Skipped  int         `xml:"skipped,attr"`
		Cases    []junitCase `xml:"testcase"`
	}
	tally := tallyOf(v)
	body, err := xml.MarshalIndent(struct {
		XMLName xml.Name `xml:"testsuites"`
		Suite   suite    `xml:"testsuite"`
	}{Suite: suite{"qeval gate", len(v.Checks), tally[eval.Fail], tally[eval.Inconclusive], each(v.Checks, junitCaseOf)}}, "", " ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, body)
	return err
}

func junitCaseOf(check eval.Check) junitCase {
	c := junitCase{Class: printable(check.Row), Name: printable(check.Metric), Output: printable(check.Reason)}
	if check.Metric == "" {
		c.Name = "row"
	}
	if check.Reason == "" {
		c.Output = fmt.Sprintf("%s to %s%s, allowed %s",
			valueText(check.Unit, check.Baseline), valueText(check.Unit, check.Current), parenthesis(judgedText(check)), allowedText(check))
		if !check.Relative {
			c.Name += " limit"
		}
	}
	switch check.Status {
	case eval.Fail:
		c.Failure = &junitMessage{c.Output}
	case eval.Inconclusive:
		c.Skipped = &junitMessage{"inconclusive: " + remedy(check)}
	}
	return c
}
