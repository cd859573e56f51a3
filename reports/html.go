package reports

import (
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"strings"

	"qeval/eval"
)

//go:embed page.html
var pageSource string

// What the template sees. It escapes all but the images' addresses.
type (
	pageSection struct {
		Title, Methods    string
		Summary, Commands []string
		Main              pageTable
		Figures           []pageFigure
		Tables            []pageTable
		Worst             []*eval.Row
	}
	pageTable struct {
		Title  string
		Header []pageCell
		Rows   [][]pageCell
		Notes  []string
	}
	pageCell struct {
		Text, Spread  string
		Order         string
		Numeric, Best bool
	}
	pageFigure struct {
		Caption string
		Image   template.URL
		Pixels  int
	}
)

func (t *table) page() pageTable {
	page := pageTable{Title: t.title, Notes: t.notes}
	page.Header = each(t.columns, func(c column) pageCell { return pageCell{Text: c.title, Numeric: c.numeric} })
	for i := range t.rows() {
		page.Rows = append(page.Rows, each(t.columns, func(c column) pageCell {
			cell := c.cells[i]
			shown := pageCell{Text: cell.text, Numeric: c.numeric, Best: cell.best}
			if cell.estimate != nil {
				shown.Text, shown.Spread = cell.number.parts()
				shown.Order = fmt.Sprint(cell.estimate.Value)
			}
			return shown
		}))
	}
	return page
}

// html writes one page that needs no other file.
func (d *document) html(w io.Writer) error {
	const pixelsPerPoint = 2
	var sections []pageSection
	for _, s := range d.sections {
		page := pageSection{Title: s.title, Methods: s.methods, Summary: s.summary, Commands: s.commands,
			Main: s.main.page(), Tables: each(s.tables, (*table).page)}
		for _, f := range s.figures {
			var svg strings.Builder
			if err := f.svg(&svg); err != nil {
				return err
			}
			image := "data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString([]byte(svg.String()))
			page.Figures = append(page.Figures, pageFigure{f.caption, template.URL(image), int(f.width * pixelsPerPoint)})
		}
		for _, row := range s.rows {
			if len(row.Worst) > 0 {
				page.Worst = append(page.Worst, row)
			}
		}
		sections = append(sections, page)
	}
	page, err := template.New("page").Funcs(template.FuncMap{
		"text":    printable,
		"percent": func(p float32) string { return percent(float64(p)) },
	}).Parse(pageSource)
	if err != nil {
		return err
	}
	return page.Execute(w, sections)
}
