package reports

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"

	"qeval/eval"
)

// csvText keeps a spreadsheet from running text as a formula.
func csvText(text string) string {
	text = printable(text)
	if strings.IndexAny(strings.TrimSpace(text), "=+-@") == 0 {
		return "'" + text
	}
	return text
}

// writeCSV gives numbers in full and unscaled, under their keys, with the ends of their intervals.
func writeCSV(w io.Writer, columns []column) error {
	records := make([][]string, 1+len(columns[0].cells))
	add := func(header string, cells []cell, of func(cell) string) {
		records[0] = append(records[0], csvText(header))
		for i, c := range cells {
			records[i+1] = append(records[i+1], of(c))
		}
	}
	for _, c := range columns {
		if !c.numeric {
			add(c.key, c.cells, func(c cell) string { return csvText(c.text) })
			continue
		}
		number := func(suffix string, of func(cell) *float64) {
			add(c.key+suffix, c.cells, func(c cell) string {
				if c.estimate == nil || of(c) == nil {
					return ""
				}
				if value := *of(c); value >= 1 && value < 1e15 {
					return strconv.FormatFloat(value, 'f', -1, 64)
				}
				return strconv.FormatFloat(*of(c), 'g', -1, 64)
			})
		}
		number("", func(c cell) *float64 { return &c.estimate.Value })
		if slices.ContainsFunc(c.cells, func(c cell) bool { return c.estimate != nil && c.estimate.Low != nil }) {
			number("_low", func(c cell) *float64 { return c.estimate.Low })
			number("_high", func(c cell) *float64 { return c.estimate.High })
		}
	}
	return csv.NewWriter(w).WriteAll(records)
}

// rowsCSV has every row of every model: in the columns asked for, or else in all that were measured.
func rowsCSV(w io.Writer, all []*eval.Results, o Options) error {
	var rows []*eval.Row
	var models []string
	pooled := new(eval.Results)
	for _, r := range all {
		rows, pooled.Rows = append(rows, o.sorted(r)...), append(pooled.Rows, r.Rows...)
		models = append(models, slices.Repeat([]string{titleOf(r, all)}, len(r.Rows))...)
	}
	model := textColumn("model", models, func(title string) string { return title })
	if len(o.Columns) > 0 {
		columns := columnsOf(pooled, rows, o.Columns...)
		if len(all) > 1 {
			columns = slices.Insert(columns, 0, model)
		}
		return writeCSV(w, columns)
	}
	return writeCSV(w, filled(slices.Concat([]column{model}, columnsOf(pooled, rows, ColumnKeys(pooled.Tasks()...)...), []column{
		textColumn("pareto", rows, func(row *eval.Row) string { return strconv.FormatBool(row.Pareto) }),
		textColumn("tied_with", rows, func(row *eval.Row) string { return strings.Join(row.TiedWith, " ") }),
		textColumn("error", rows, func(row *eval.Row) string { return row.Error }),
	})...))
}
