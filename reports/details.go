package reports

import (
	"cmp"
	"fmt"
	"slices"

	"qeval/eval"
	"qeval/metrics"
)

// askedTables hold what a run measured only because it was asked to, so every output has them.
func askedTables(r *eval.Results, rows []*eval.Row) []*table {
	var tables []*table
	for _, task := range r.Tasks() {
		keys := []string{"name", "acc:" + task, "acc_norm:" + task, "acc_change:" + task, "flips:" + task}
		withReference := append([]*eval.Row{{Name: "reference", Tasks: r.Reference.Tasks}}, rows...)
		tables = append(tables, &table{title: "Task " + task, columns: filled(columnsOf(r, withReference, keys...)...)})
	}
	if r.Kind == eval.KindBench {
		tables = append(tables, measurementTables(rows)...)
	}
	return measured(tables)
}

// detailTables hold the rest, which the terminal prints on request.
func detailTables(r *eval.Results, rows []*eval.Row) []*table {
	of := func(title string, keys ...string) *table {
		return &table{title: title, columns: filled(columnsOf(r, rows, append([]string{"name"}, keys...)...)...)}
	}
	switch r.Kind {
	case eval.KindBench:
		return nil
	case eval.KindTensors:
		return measured([]*table{tensorTable(r, rows)})
	}
	return measured([]*table{
		of("Storage", "family", "bits", "total_bits_per_weight", "size", "file_bytes", "embedding", "head"),
		of("Divergence quantiles", "kld_median", "kld_p99", "kld_p999", "kld_max"),
		of("Top tokens", "top1", "top10_overlap", "top_outside", "top_lost"),
		of("The true token's probability", "delta_p", "delta_p_rms"),
		deltaPTable(r, rows),
		of("Sharpness", "norm_ratio", "best_temperature", "perplexity", "tempered_perplexity"),
		confidenceTable(r, rows),
		of("Weight error", errorColumns...),
	})
}

// measured drops the tables that have no numbers.
func measured(tables []*table) []*table {
	return slices.DeleteFunc(tables, func(t *table) bool {
		return !slices.ContainsFunc(t.columns, func(c column) bool { return c.numeric })
	})
}

// pivot has a column for each key that any row's entries have, in ascending order.
func pivot[T any](rows []*eval.Row, entries func(*eval.Row) []T, read func(T) (key float64, title string, value float64), s scale) []column {
	titles, values := map[float64]string{}, map[float64][]*metrics.Estimate{}
	var keys []float64
	for i, row := range rows {
		for _, entry := range entries(row) {
			key, title, value := read(entry)
			if values[key] == nil {
				keys, titles[key], values[key] = append(keys, key), title, make([]*metrics.Estimate, len(rows))
			}
			values[key][i] = &metrics.Estimate{Value: value}
		}
	}
	slices.Sort(keys)
	return each(keys, func(key float64) column { return numberColumn(titles[key], s, eval.Neither, values[key]) })
}

func deltaPTable(r *eval.Results, rows []*eval.Row) *table {
	shown := func(row *eval.Row) []metrics.Quantile {
		return slices.DeleteFunc(slices.Clone(row.DeltaPQuantiles), func(q metrics.Quantile) bool {
			return !slices.Contains([]float64{0.001, 0.01, 0.05, 0.5, 0.95, 0.99, 0.999}, q.P)
		})
	}
	columns := pivot(rows, shown, func(q metrics.Quantile) (float64, string, float64) { return q.P, percent(q.P), q.Value },
		scale{convert: times(100), decimals: 2})
	return &table{title: "Quantiles of Δp, in percentage points", columns: append(columnsOf(r, rows, "name"), columns...)}
}

func confidenceTable(r *eval.Results, rows []*eval.Row) *table {
	columns := pivot(rows, func(row *eval.Row) []metrics.Bucket { return row.ByConfidence },
		func(b metrics.Bucket) (float64, string, float64) {
			return b.From, fmt.Sprintf("%g-%g", b.From, b.To), b.KLD.Value
		}, plainScale)
	return &table{title: "Divergence by the reference's top probability", columns: append(columnsOf(r, rows, "name"), columns...)}
}

// tensorRows makes a row of each tensor, so that it has the same metrics. Family holds its codec.
func tensorRows(rows []*eval.Row) (owners, tensors []*eval.Row) {
	for _, row := range rows {
		for i := range row.Tensors {
			t := &row.Tensors[i]
			owners = append(owners, row)
			tensors = append(tensors, &eval.Row{Name: t.Name, Family: t.Codec, Size: eval.Size{BitsPerWeight: t.BitsPerWeight},
				RMSE: &t.RMSE, Weights: &t.WeightError})
		}
	}
	return owners, tensors
}

func tensorTable(r *eval.Results, rows []*eval.Row) *table {
	owners, tensors := tensorRows(rows)
	columns := append([]column{
		columnOf("name", r, owners),
		textColumn("tensor", tensors, func(t *eval.Row) string { return t.Name }),
		textColumn("codec", tensors, func(t *eval.Row) string { return t.Family }),
	}, columnsOf(r, tensors, append([]string{"bits"}, errorColumns...)...)...)
	return &table{title: "By tensor", columns: filled(columns...), subkeys: 1}
}

// measurementTables have a line for each format and path, with the operations side by side.
func measurementTables(rows []*eval.Row) []*table {
	type setting struct {
		inCache bool
		shape   string
		threads int
	}
	type line struct{ name, path string }
	var settings []setting
	lines, found := map[setting][]line{}, map[setting]map[line]map[string]eval.Measurement{}
	for _, row := range rows {
		for _, m := range row.Measurements {
			s, l := setting{m.InCache, m.Shape, m.Threads}, line{row.Name, m.Path}
			if found[s] == nil {
				settings, found[s] = append(settings, s), map[line]map[string]eval.Measurement{}
			}
			if found[s][l] == nil {
				lines[s], found[s][l] = append(lines[s], l), map[string]eval.Measurement{}
			}
			found[s][l][m.Operation] = m
		}
	}
	return each(settings, func(s setting) *table {
		t := &table{title: "Out of cache", subkeys: 1, columns: []column{
			textColumn("format", lines[s], func(l line) string { return l.name }),
			textColumn("path", lines[s], func(l line) string { return l.path }),
		}}
		for _, operation := range speedColumns {
			speeds, shares := make([]*metrics.Estimate, len(lines[s])), make([]*metrics.Estimate, len(lines[s]))
			for i, l := range lines[s] {
				if m, ok := found[s][l][operation]; ok {
					if speeds[i] = &m.Speed; m.BandwidthShare > 0 && !s.inCache {
						shares[i] = &metrics.Estimate{Value: m.BandwidthShare}
					}
				}
			}
			speed := unitColumn(operation, eval.UnitRate, eval.Higher, speeds)
			speed.key = operation
			t.columns = append(t.columns, speed, numberColumn("bw", scale{unit: "%", convert: times(100)}, eval.Neither, shares))
		}
		t.columns = filled(t.columns...)
		if s.inCache {
			t.title = "In cache"
		} else {
			t.notes = []string{"bw is the share of the memory's measured read bandwidth."}
		}
		threads := ""
		if s.threads > 0 {
			threads = count(s.threads, "thread")
		}
		t.title += parenthesis(s.shape, threads)
		return t
	})
}

// sideBySide puts several models' rows of one name on one line. It is nil for fewer than two.
func (o Options) sideBySide(all []*eval.Results) *table {
	var names []string
	models := scoredModels(all)
	if len(models) < 2 {
		return nil
	}
	for _, r := range models {
		for _, row := range o.sorted(r) {
			if !slices.Contains(names, row.Name) {
				names = append(names, row.Name)
			}
		}
	}
	t := &table{title: "Side by side", columns: []column{textColumn("format", names, func(name string) string { return name })}}
	keys := []string{"bits", "kld"}
	if len(o.Columns) > 0 {
		keys = slices.DeleteFunc(slices.Clone(o.Columns), func(key string) bool { return canonical(key) == "name" })
	}
	for _, r := range models {
		rows := each(names, func(name string) *eval.Row { return cmp.Or(r.Row(name), &eval.Row{}) })
		for _, c := range columnsOf(r, rows, keys...) {
			c.title = titleOf(r, all) + ": " + c.title
			t.columns = append(t.columns, c)
		}
	}
	return t
}

func scoredModels(all []*eval.Results) []*eval.Results {
	return slices.DeleteFunc(slices.Clone(all), func(r *eval.Results) bool { return r.Text.Windows == 0 })
}

// titleOf names one of several results, with its number if another has the same name.
func titleOf(r *eval.Results, all []*eval.Results) string {
	name := func(r *eval.Results) string { return cmp.Or(r.Reference.Name, string(r.Kind)) }
	if slices.ContainsFunc(all, func(other *eval.Results) bool { return other != r && name(other) == name(r) }) {
		return fmt.Sprintf("%s (%d)", name(r), slices.Index(all, r)+1)
	}
	return name(r)
}

// worstShown is how many of each row's worst tokens a table has; the page has all.
const worstShown = 3

func worstTables(rows []*eval.Row) []*table {
	type entry struct {
		name string
		eval.WorstToken
	}
	var entries []entry
	for _, row := range rows {
		for _, token := range row.Worst[:min(len(row.Worst), worstShown)] {
			entries = append(entries, entry{row.Name, token})
		}
	}
	if len(entries) == 0 {
		return nil
	}
	return []*table{{title: "Worst tokens", subkeys: 1, columns: []column{
		textColumn("format", entries, func(e entry) string { return e.name }),
		textColumn("KL", entries, func(e entry) string { return fmt.Sprintf("%.3g", e.KLD) }),
		textColumn("text [true token]", entries, func(e entry) string {
			before := []rune(e.Before)
			return string(before[max(0, len(before)-32):]) + "[" + e.Token + "]"
		}),
		textColumn("reference's top", entries, func(e entry) string { return guess(e.Reference) }),
		textColumn("candidate's top", entries, func(e entry) string { return guess(e.Candidate) }),
	}}}
}

func guess(g eval.Guess) string {
	return "[" + g.Top + "] " + percent(float64(g.TopProbability))
}
