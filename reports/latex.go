package reports

import (
	"fmt"
	"io"
	"strings"
)

// latexSpecials are spelled so that they print as themselves in any font encoding.
var latexSpecials = strings.NewReplacer(
	`\`, `\textbackslash{}`, `{`, `\{`, `}`, `\}`, `$`, `\$`, `&`, `\&`, `#`, `\#`, `%`, `\%`, `_`, `\_`,
	`^`, `\textasciicircum{}`, `~`, `$\sim$`, `|`, `\textbar{}`, `<`, `\textless{}`, `>`, `\textgreater{}`,
	`"`, `\texttt{"}`, "`", `\texttt{\char18}`, `'`, `{'}`, `-`, `{-}`, `[`, `{[}`, `]`, `{]}`, `*`, `{*}`,
	`±`, `$\pm$`, `Δ`, `$\Delta$`,
)

// latexText spells out the characters that pdflatex has no glyph for.
func latexText(text string) string {
	return latexSpecials.Replace(spellOut(text, func(r rune) bool {
		return r < 0x7f || r == '±' || r == 'Δ' || 0xc0 <= r && r <= 0xff && !strings.ContainsRune("ÐÞðþ", r)
	}))
}

func (c cell) latex() string {
	if c.estimate == nil {
		return latexText(c.text)
	}
	n := c.number
	math := n.value
	if c.best {
		math = `\mathbf{` + math + `}`
	}
	if n.spread != "" {
		if math += ` \pm ` + n.spread; n.exponent != 0 {
			math = "(" + math + ")"
		}
	}
	if n.exponent != 0 {
		math += fmt.Sprintf(` \times 10^{%d}`, n.exponent)
	}
	return "$" + math + "$"
}

// tabular sets the table's rows from first to before end.
func (t *table) tabular(first, end int) string {
	var out strings.Builder
	line := func(of func(column) string) { out.WriteString(strings.Join(each(t.columns, of), " & ") + " \\\\\n") }
	alignment := each(t.columns, func(c column) string {
		if c.numeric {
			return "r"
		}
		return "l"
	})
	fmt.Fprintf(&out, "\\begin{tabular}{%s}\n\\toprule\n", strings.Join(alignment, ""))
	line(func(c column) string { return latexText(c.title) })
	out.WriteString("\\midrule\n")
	for i := first; i < end; i++ {
		line(func(c column) string { return c.cells[i].latex() })
	}
	return out.String() + "\\bottomrule\n\\end{tabular}"
}

// latexTables writes the main tables alone, for a paper to \input.
func (d *document) latexTables(w io.Writer) error {
	tables := each(d.sections, func(s section) string {
		return fmt.Sprintf("%% %s; needs \\usepackage{booktabs}\n%s\n", latexText(s.title), s.main.tabular(0, s.main.rows()))
	})
	_, err := io.WriteString(w, strings.Join(tables, "\n"))
	return err
}

const latexPreamble = `\documentclass{article}
\usepackage[margin=0.8in]{geometry}
\usepackage{booktabs,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\raggedright
% Shrinks what is wider than the page.
\newcommand{\fit}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}
\begin{document}

`

// latex writes a whole document, which pdflatex compiles beside the plots.
func (d *document) latex(w io.Writer) error {
	const rowsOnPage = 45
	var out strings.Builder
	paragraphs := func(texts ...string) {
		for _, text := range texts {
			out.WriteString(latexText(text) + "\n\n")
		}
	}
	set := func(t *table) {
		if t.title != "" {
			fmt.Fprintf(&out, "\\subsection*{%s}\n\n", latexText(t.title))
		}
		for first := 0; first < t.rows(); first += rowsOnPage {
			fmt.Fprintf(&out, "\\fit{%s}\n\n", t.tabular(first, min(first+rowsOnPage, t.rows())))
		}
		paragraphs(t.notes...)
	}
	out.WriteString(latexPreamble)
	for _, s := range d.sections {
		fmt.Fprintf(&out, "\\section*{%s}\n\n", latexText(s.title))
		paragraphs(s.summary...)
		set(s.main)
		for _, f := range s.figures {
			fmt.Fprintf(&out, "\\parbox[t]{%.0fpt}{\\includegraphics[width=\\linewidth]{%s.pdf}\\par\\small\\raggedright %s\\bigskip}\n",
				f.width, f.name, latexText(f.caption))
		}
		out.WriteString("\n")
		for _, t := range s.tables {
			set(t)
		}
		if s.methods != "" {
			out.WriteString("\\subsection*{Methods}\n\n")
			paragraphs(s.methods)
		}
		for _, command := range s.commands {
			fmt.Fprintf(&out, "\\texttt{%s}\n\n", latexText(command))
		}
	}
	_, err := io.WriteString(w, out.String()+"\\end{document}\n")
	return err
}
