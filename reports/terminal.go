// Package reports turns results into tables, plots and pages. It computes no statistic.
package reports

import (
	"fmt"
	"io"
	"math"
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
		blocks = slices.Concat(blocks, []string{wrap(summary(r)...), o.chosen(main, (*table).fitted)}, each(askedTables(r, rows), (*table).fitted))
		if o.Details {
			blocks = slices.Concat(blocks, each(detailTables(r, rows), (*table).terminal), each(worstTables(rows), (*table).terminal))
		}
	}
	if t := o.sideBySide(all); t != nil {
		blocks = append(blocks, o.chosen(t, (*table).terminal))
	}
	_, err := io.WriteString(w, strings.Join(slices.DeleteFunc(blocks, func(b string) bool { return b == "" }), "\n"))
	return err
}

// chosen keeps the columns that the user chose on one line, however long, for other programs to read.
func (o Options) chosen(t *table, otherwise func(*table) string) string {
	if len(o.Columns) > 0 {
		return t.within(math.MaxInt)
	}
	return otherwise(t)
}

// fitted gives up intervals and then columns, the least useful first, until the table fits a terminal.
func (t *table) fitted() string {
	steps := []struct {
		key  string
		drop bool
	}{
		{"perplexity", false}, {"top1", false}, {"matvec", false}, {"matvec_int8", false}, {"dequantize", false}, {"encode", false},
		{"perplexity_ratio", false}, {"cosine", true}, {"max_error", true}, {"perplexity_ratio", true}, {"bytes", true},
		{"relative_rmse", true}, {"top1", true}, {"baseline", true},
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
	return t.terminal()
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
		width += widest(append(c.aligned(), printable(c.title)))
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

func (t *table) terminal() string { return t.within(terminalWidth) }

// parts continues a table that is too wide below itself, with the columns that name its rows again.
func (t *table) parts(width int) []*table {
	keys := min(1+t.subkeys, len(t.columns))
	part := &table{columns: slices.Clone(t.columns[:keys])}
	parts := []*table{part}
	for _, c := range t.columns[keys:] {
		if part.columns = append(part.columns, c); part.width() > width && len(part.columns) > keys+1 {
			part.columns = part.columns[:len(part.columns)-1]
			part = &table{columns: append(slices.Clone(t.columns[:keys]), c)}
			parts = append(parts, part)
		}
	}
	return parts
}

func (t *table) within(width int) string {
	var out strings.Builder
	if t.title != "" {
		out.WriteString(wrap(t.title))
	}
	grids := each(t.parts(width), func(part *table) string {
		plain := renderer.NewBlueprint(tw.Rendition{
			Borders:  tw.BorderNone,
			Settings: tw.Settings{Separators: tw.SeparatorsNone, Lines: tw.LinesNone},
		})
		return part.grid(printable, column.aligned, tablewriter.WithRenderer(plain), tablewriter.WithPadding(tw.Padding{Right: gutter, Overwrite: true}))
	})
	for line := range strings.Lines(strings.Join(grids, "\n")) {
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

// Message makes lines of text safe for a terminal, and wraps them to its width if asked.
func Message(text string, wrapped bool) string {
	lines := strings.Split(strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n\t", "\n"+gutter), "\n")
	if wrapped {
		return wrap(lines...)
	}
	return strings.Join(each(lines, printable), "\n") + "\n"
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
