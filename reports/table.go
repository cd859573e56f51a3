package reports

import (
	"slices"
	"strconv"
	"strings"

	"qeval/eval"
	"qeval/metrics"
)

// table is what the terminal, Markdown, LaTeX and HTML render. Its text is not yet escaped.
type table struct {
	title   string
	columns []column
	notes   []string
	// subkeys counts the columns after the first that it takes to tell rows apart.
	subkeys int
}

type column struct {
	key, title string
	numeric    bool
	cells      []cell
}

// cell holds text, or else a number; the estimate is nil where nothing was measured.
type cell struct {
	text     string
	estimate *metrics.Estimate
	// bare is the number without its interval.
	number, bare number
	best         bool
}

const absent = "-"

func (c cell) String() string {
	if c.estimate != nil {
		return c.number.String()
	}
	return printable(c.text)
}

func (t *table) rows() int { return len(t.columns[0].cells) }

func each[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

func textColumn[T any](title string, items []T, of func(T) string) column {
	return column{key: title, title: title, cells: each(items, func(item T) cell { return cell{text: of(item)} })}
}

// numeralColumn aligns numbers that the caller has formatted.
func numeralColumn[T any](title string, items []T, of func(T) string) column {
	c := textColumn(title, items, of)
	c.numeric = true
	return c
}

// wholeColumn shows integers exactly.
func wholeColumn[T any](title string, items []T, of func(T) int) column {
	return numeralColumn(title, items, func(item T) string { return strconv.Itoa(of(item)) })
}

// exact makes an estimate with no interval of each item.
func exact[T any](items []T, of func(T) float64) []*metrics.Estimate {
	return each(items, func(item T) *metrics.Estimate { return &metrics.Estimate{Value: of(item)} })
}

// numberColumn formats estimates in one scale, and marks the best.
func numberColumn(title string, s scale, better eval.Direction, estimates []*metrics.Estimate) column {
	c := column{title: strings.TrimSpace(title + " " + s.unit), numeric: true}
	var merits []float64
	for _, e := range estimates {
		if e == nil {
			c.cells = append(c.cells, cell{text: absent})
			continue
		}
		c.cells = append(c.cells, cell{estimate: e, number: s.format(*e), bare: s.format(metrics.Estimate{Value: e.Value})})
		merits = append(merits, e.Value*float64(better))
	}
	if len(merits) > 0 && slices.Min(merits) < slices.Max(merits) {
		best := slices.Max(merits)
		for i, e := range estimates {
			c.cells[i].best = e != nil && e.Value*float64(better) == best
		}
	}
	return c
}

// unitColumn is numberColumn in the scale that suits the values.
func unitColumn(title string, unit eval.Unit, better eval.Direction, estimates []*metrics.Estimate) column {
	largest := 0.0
	for _, e := range estimates {
		if e != nil {
			largest = max(largest, e.Value)
		}
	}
	c := numberColumn(title, scaleOf(unit, largest), better, estimates)
	if unit == eval.UnitRate {
		// Timings share no noise between rows, so further digits would not even rank them.
		for i, cell := range c.cells {
			c.cells[i].bare = number{value: cell.number.value, exponent: cell.number.exponent}
		}
	}
	return c
}

func (c column) empty() bool {
	return !slices.ContainsFunc(c.cells, func(c cell) bool { return c.estimate != nil || c.text != "" && c.text != absent })
}

// filled drops the columns, after the first, that hold nothing.
func filled(columns ...column) []column {
	return append(columns[:1:1], slices.DeleteFunc(slices.Clone(columns[1:]), column.empty)...)
}
