// Package reports turns results into tables, plots and pages. It computes no statistic.
package reports

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/pkg/twwidth"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"

	"qeval/eval"
)

const (
	terminalWidth = 80
	gutter        = "  "
)

// Terminal prints each of the results as an aligned table, with its notes.
func Terminal(w io.Writer, all []*eval.Results, o Options) error {
	var blocks []string
	for _, r := range all {
		main, rows := o.mainTable(r), o.sorted(r)
		if len(o.Columns) == 0 {
			main.fit()
		}
		blocks = append(blocks, wrap(summary(r)...), main.terminal())
		for _, t := range askedTables(r, rows) {
			t.fit()
			blocks = append(blocks, t.terminal())
		}
		if o.Details {
			blocks = slices.Concat(blocks, each(detailTables(r, rows), (*table).terminal), each(worstTables(rows), (*table).terminal))
		}
	}
	if t := o.sideBySide(all); t != nil {
		blocks = append(blocks, t.terminal())
	}
	_, err := io.WriteString(w, strings.Join(slices.DeleteFunc(blocks, func(b string) bool { return b == "" }), "\n"))
	return err
}

// fit gives up intervals and then columns, the least useful first, until the table fits a terminal.
func (t *table) fit() {
	steps := []struct {
		key  string
		drop bool
	}{
		{"perplexity", false}, {"top1", false}, {"matvec", false}, {"matvec_int8", false}, {"dequantize", false}, {"encode", false},
		{"perplexity_ratio", false}, {"cosine", true}, {"max_error", true}, {"perplexity_ratio", true}, {"bytes", true},
		{"relative_rmse", true}, {"top1", true},
	}
	for _, step := range steps {
		i := slices.IndexFunc(t.columns, func(c column) bool { return c.key == step.key })
		switch {
		case i < 0 || t.width() <= terminalWidth:
		case step.drop:
			t.columns = slices.Delete(t.columns, i, i+1)
		default:
			t.columns[i].dropIntervals()
		}
	}
}

func (c *column) dropIntervals() {
	for i, cell := range c.cells {
		if cell.estimate != nil {
			c.cells[i].number = cell.bare
		}
	}
}

func (t *table) width() int {
	width := len(gutter) * (len(t.columns) - 1)
	for _, c := range t.columns {
		width += widest(append(c.aligned(), c.title))
	}
	return width
}

func widest(texts []string) int {
	return slices.Max(append(each(texts, twwidth.Width), 0))
}

// aligned returns a column's cells, numbers padded so that their points and their ± line up.
func (c column) aligned() []string {
	if !c.numeric {
		return each(c.cells, cell.String)
	}
	wholes, fractions, spreads := make([]string, len(c.cells)), make([]string, len(c.cells)), make([]string, len(c.cells))
	for i, cell := range c.cells {
		value := cell.text
		if cell.estimate != nil {
			value, spreads[i] = cell.number.parts()
		}
		point := strings.IndexAny(value+".", ".e")
		wholes[i], fractions[i] = value[:point], value[point:]
	}
	whole, fraction, spread := widest(wholes), widest(fractions), widest(spreads)
	texts := make([]string, len(c.cells))
	for i := range texts {
		texts[i] = fmt.Sprintf("%*s%-*s%-*s", whole, wholes[i], fraction, fractions[i], spread, spreads[i])
	}
	return texts
}

func (t *table) terminal() string {
	plain := renderer.NewBlueprint(tw.Rendition{
		Borders:  tw.BorderNone,
		Settings: tw.Settings{Separators: tw.SeparatorsNone, Lines: tw.LinesNone},
	})
	var out strings.Builder
	if t.title != "" {
		out.WriteString(wrap(t.title))
	}
	grid := t.grid(printable, column.aligned, tablewriter.WithRenderer(plain), tablewriter.WithPadding(tw.Padding{Right: gutter, Overwrite: true}))
	for line := range strings.Lines(grid) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	if len(t.notes) > 0 {
		out.WriteString("\n" + wrap(t.notes...))
	}
	return out.String()
}

// grid lays out a table whose titles and cells the caller escapes.
func (t *table) grid(title func(string) string, cells func(column) []string, options ...tablewriter.Option) string {
	alignment := each(t.columns, func(c column) tw.Align {
		if c.numeric {
			return tw.AlignRight
		}
		return tw.AlignLeft
	})
	var out strings.Builder
	grid := tablewriter.NewTable(&out, append(options,
		tablewriter.WithHeaderAutoFormat(tw.Off), tablewriter.WithTrimSpace(tw.Off), tablewriter.WithAlignment(alignment),
		tablewriter.WithHeaderAutoWrap(tw.WrapNone), tablewriter.WithRowAutoWrap(tw.WrapNone))...)
	grid.Header(each(t.columns, func(c column) string { return title(c.title) }))
	columns := each(t.columns, cells)
	// Rows of strings, written to a builder, cannot fail.
	for i := range t.rows() {
		_ = grid.Append(each(columns, func(cells []string) string { return cells[i] }))
	}
	_ = grid.Render()
	return out.String()
}

// wrap breaks paragraphs to the terminal's width, with a hanging indent.
func wrap(paragraphs ...string) string {
	var out strings.Builder
	for _, paragraph := range paragraphs {
		line := ""
		for i, word := range strings.Split(printable(paragraph), " ") {
			switch {
			case i == 0:
				line = word
			case twwidth.Width(line+" "+word) > terminalWidth:
				out.WriteString(line + "\n")
				line = gutter + word
			default:
				line += " " + word
			}
		}
		out.WriteString(line + "\n")
	}
	return out.String()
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
	return []*table{{title: "Worst tokens", columns: []column{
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
