package reports

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"qeval/eval"
	"qeval/metrics"
)

// Benchmarks prints every sample of every timing in Go's benchmark format, for benchstat.
func Benchmarks(w io.Writer, r *eval.Results) error {
	var out strings.Builder
	fmt.Fprintf(&out, "pkg: qeval\ncpu: %s\n", printable(r.Machine.CPU))
	// A name is one word, and a slash starts its next key.
	word := func(s string) string {
		return strings.Join(strings.Fields(strings.ReplaceAll(printable(s), "/", " ")), "_")
	}
	for _, row := range r.Rows {
		for _, m := range row.Measurements {
			from := "memory"
			if m.InCache {
				from = "cache"
			}
			for _, sample := range m.Samples {
				fmt.Fprintf(&out, "BenchmarkKernel/op=%s/format=%s/path=%s/from=%s/shape=%s-%d 1 %.5g ns/weight\n",
					m.Operation, word(row.Name), m.Path, from, word(m.Shape), m.Threads, 1e9/sample)
			}
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// Head prints the comparison of heads.
func Head(w io.Writer, r *eval.HeadResults) error {
	numbers := func(title string, s scale, of func(eval.HeadMethod) metrics.Estimate) column {
		return numberColumn(title, s, eval.Neither, each(r.Methods, func(m eval.HeadMethod) *metrics.Estimate { return new(of(m)) }))
	}
	fixed := func(title, format string, of func(eval.HeadMethod) float64) column {
		return numeralColumn(title, r.Methods, func(m eval.HeadMethod) string { return fmt.Sprintf(format, of(m)) })
	}
	t := table{columns: []column{textColumn("head", r.Methods, func(m eval.HeadMethod) string { return m.Name })}}
	for i, rank := range r.Ranks {
		t.columns = append(t.columns, fixed(fmt.Sprint("top ", rank), "%.2f", func(m eval.HeadMethod) float64 { return 100 * m.Recall[i] }))
	}
	t.columns = append(t.columns,
		fixed("again", "%.0f", func(m eval.HeadMethod) float64 { return m.Rescored }),
		fixed("ms", "%.3f", func(m eval.HeadMethod) float64 { return 1000 * m.Seconds.Value }),
		numbers("speedup", scale{convert: times(1)}, func(m eval.HeadMethod) metrics.Estimate { return m.Speedup }))
	t.notes = []string{"top N is the percentage of the f16 head's best N rows that are among the method's best N, " +
		"and again is the mean number of rows scored again. Times are medians, with the search for the best rows."}
	source := cmp.Or(r.Model, "Random values")
	title := fmt.Sprintf("%s: a head of %dx%d, %s, %s.", source, r.Rows, r.Columns, count(r.States, "hidden state"), count(r.Threads, "thread"))
	_, err := io.WriteString(w, wrap(title)+"\n"+t.terminal())
	return err
}
