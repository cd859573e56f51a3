package reports

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"qeval/eval"
	"qeval/metrics"
)

// Options choose what a report shows. The zero value gives the defaults.
type Options struct {
	// Columns are the keys of the main table's columns, in order; ColumnKeys lists them.
	Columns []string
	// Sort is the key that orders the rows, descending after a "-". The default is by size.
	Sort string
	// Details adds the tables that the files have to the terminal's output.
	Details bool
	// Wide sizes plots for both columns of a page, not one.
	Wide bool
}

var aliases = map[string]string{"format": "name", "bits": "bits_per_weight", "size": "bytes", "ppl": "perplexity"}

var textFields = []struct {
	key, title string
	of         func(*eval.Row) string
}{
	{"name", "format", func(r *eval.Row) string { return r.Name }},
	{"family", "family", func(r *eval.Row) string { return r.Family }},
	{"embedding", "embedding", func(r *eval.Row) string { return r.Embedding }},
	{"head", "head", func(r *eval.Row) string { return r.Head }},
}

// fileGiB is file_bytes in the unit of model cards, whatever the size.
const fileGiB = "file_gib"

// ColumnKeys lists the columns that Options may name.
func ColumnKeys(tasks ...string) []string {
	var keys []string
	for _, field := range textFields {
		keys = append(keys, field.key)
	}
	for _, metric := range eval.Metrics(tasks...) {
		keys = append(keys, metric.Key)
	}
	return append(keys, fileGiB)
}

func canonical(key string) string {
	key = strings.ToLower(strings.TrimSpace(key))
	return cmp.Or(aliases[key], key)
}

// Check refuses an unknown column, so that a command can do so before its work.
func (o Options) Check() error {
	keys := slices.Clone(o.Columns)
	if o.Sort != "" {
		keys = append(keys, strings.TrimPrefix(o.Sort, "-"))
	}
	for _, key := range keys {
		_, task, _ := strings.Cut(canonical(key), ":")
		if !slices.Contains(ColumnKeys(task), canonical(key)) {
			return fmt.Errorf("unknown column %q; the columns are %s", key, strings.Join(ColumnKeys("TASK"), ", "))
		}
	}
	return nil
}

// columnOf makes a column of rows. A task that no row has gives an empty one.
func columnOf(key string, r *eval.Results, rows []*eval.Row) column {
	key = canonical(key)
	c := unitColumn(key, eval.UnitPlain, eval.Neither, make([]*metrics.Estimate, len(rows)))
	for _, field := range textFields {
		if field.key == key {
			c = textColumn(field.title, rows, field.of)
		}
	}
	for _, metric := range eval.Metrics(r.Tasks()...) {
		switch {
		case key == fileGiB && metric.Key == "file_bytes":
			c = numberColumn(metric.Title+" GiB", plainScale, metric.Better, each(rows, func(row *eval.Row) *metrics.Estimate {
				return scaled(metric.Of(row), 1.0/(1<<30))
			}))
		case strings.EqualFold(metric.Key, key):
			c = unitColumn(metric.Title, metric.Unit, metric.Better, each(rows, metric.Of))
		}
	}
	c.key = key
	return c
}

func columnsOf(r *eval.Results, rows []*eval.Row, keys ...string) []column {
	return each(keys, func(key string) column { return columnOf(key, r, rows) })
}

var (
	modelColumns = []string{"name", "bits", "size", "kld", "perplexity", "perplexity_ratio", "top1", "matvec", "matvec_int8"}
	errorColumns = []string{"rmse", "relative_rmse", "weighted_relative_rmse", "sqnr_db", "gaussian_gap_db", "max_error", "cosine"}
	speedColumns = []string{"encode", "dequantize", "matvec", "matvec_int8"}
)

func defaultColumns(kind eval.Kind) []string {
	switch kind {
	case eval.KindTensors:
		return append([]string{"name", "bits", "size"}, errorColumns...)
	case eval.KindBench:
		return append([]string{"name", "bits"}, speedColumns...)
	}
	return modelColumns
}

// sorted returns the rows in the order asked for. Those that lack the key come last.
func (o Options) sorted(r *eval.Results) []*eval.Row {
	rows := make([]*eval.Row, len(r.Rows))
	for i := range rows {
		rows[i] = &r.Rows[i]
	}
	slices.SortStableFunc(rows, func(a, b *eval.Row) int {
		return cmp.Or(falseFirst(r.Stored(a) == 0, r.Stored(b) == 0), cmp.Compare(r.Stored(a), r.Stored(b)))
	})
	if o.Sort == "" {
		return rows
	}
	key, descending := strings.CutPrefix(o.Sort, "-")
	cells := map[*eval.Row]cell{}
	for i, c := range columnOf(key, r, rows).cells {
		cells[rows[i]] = c
	}
	slices.SortStableFunc(rows, func(a, b *eval.Row) int {
		x, y := cells[a], cells[b]
		if order := falseFirst(x.estimate == nil, y.estimate == nil); order != 0 {
			return order
		}
		if descending {
			x, y = y, x
		}
		if x.estimate == nil {
			return strings.Compare(x.text, y.text)
		}
		return cmp.Compare(x.estimate.Value, y.estimate.Value)
	})
	return rows
}

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}

// mainTable has a line for each row, with its marks after the first column.
func (o Options) mainTable(r *eval.Results) *table {
	rows := o.sorted(r)
	columns := columnsOf(r, rows, o.Columns...)
	if len(columns) == 0 {
		columns = filled(columnsOf(r, rows, defaultColumns(r.Kind)...)...)
	}
	if marks := textColumn("", rows, marksOf); !marks.empty() {
		columns = slices.Insert(columns, 1, marks)
	}
	return &table{columns: columns, notes: notes(r, rows)}
}
