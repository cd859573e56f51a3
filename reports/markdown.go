package reports

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/renderer"
)

var (
	markdownMarkup = regexp.MustCompile("[\\\\`*\\[\\]<>|&$~#!@]|\\b_+|_+\\b")
	// What would open a list, a heading's rule or a code block at the start of a line.
	markdownOpening = regexp.MustCompile(`^ *(\d*)([-+=.)])( |$|[-=])|^ +`)
)

// markdownText escapes markup. An underscore inside a word, as in q4_k, is none.
func markdownText(text string) string {
	return markdownMarkup.ReplaceAllStringFunc(printable(text), func(markup string) string {
		return `\` + strings.Join(strings.Split(markup, ""), `\`)
	})
}

func markdownParagraph(text string) string {
	return markdownOpening.ReplaceAllStringFunc(markdownText(text), func(opening string) string {
		opening = strings.TrimLeft(opening, " ")
		if i := strings.IndexAny(opening, "-+=.)"); i >= 0 {
			return opening[:i] + `\` + opening[i:]
		}
		return opening
	})
}

func (t *table) markdown(heading string) string {
	var out strings.Builder
	if t.title != "" {
		fmt.Fprintf(&out, "%s %s\n\n", heading, markdownText(t.title))
	}
	cells := func(c column) []string { return each(c.cells, func(c cell) string { return markdownText(c.String()) }) }
	out.WriteString(t.grid(markdownText, cells, tablewriter.WithRenderer(renderer.NewMarkdown())) + "\n")
	for _, note := range t.notes {
		out.WriteString(markdownParagraph(note) + "\n\n")
	}
	return out.String()
}

func (d *document) markdown(w io.Writer) error {
	var out strings.Builder
	for _, s := range d.sections {
		fmt.Fprintf(&out, "# %s\n\n", markdownText(s.title))
		for _, line := range s.summary {
			out.WriteString(markdownParagraph(line) + "\n\n")
		}
		out.WriteString(s.main.markdown("##"))
		for _, f := range s.figures {
			fmt.Fprintf(&out, "![%s](%s.svg)\n\n", markdownText(f.caption), f.name)
		}
		for _, t := range append(s.tables, worstTables(s.rows)...) {
			out.WriteString(t.markdown("##"))
		}
		if s.methods != "" {
			fmt.Fprintf(&out, "## Methods\n\n%s\n\n", markdownParagraph(s.methods))
		}
		for _, command := range s.commands {
			fmt.Fprintf(&out, "    %s\n\n", command)
		}
	}
	_, err := io.WriteString(w, strings.TrimSuffix(out.String(), "\n"))
	return err
}
