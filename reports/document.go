package reports

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"qeval/eval"
	"qeval/internal/atomicfile"
)

// document is a report's content, which Markdown, LaTeX and HTML each render.
type document struct {
	sections []section
}

// section is about one model, or compares several.
type section struct {
	title    string
	summary  []string
	main     *table
	figures  []*figure
	tables   []*table
	rows     []*eval.Row
	methods  string
	commands []string
}

func newDocument(all []*eval.Results, o Options) *document {
	d := new(document)
	if t := o.sideBySide(all); t != nil {
		s := section{title: t.title, main: &table{columns: t.columns}}
		if f := modelsFigure(all, o); f != nil {
			s.figures = append(s.figures, f)
		}
		d.sections = append(d.sections, s)
	}
	for _, r := range all {
		rows, plots := o.sorted(r), figures(r, o)
		for _, f := range plots {
			f.name = numbered(f.name, r, all)
		}
		d.sections = append(d.sections, section{
			title:    titleOf(r, all),
			summary:  summary(r),
			main:     o.mainTable(r),
			figures:  plots,
			tables:   slices.Concat(askedTables(r, rows), detailTables(r, rows)),
			rows:     rows,
			methods:  methods(r),
			commands: commands(r),
		})
	}
	return d
}

// numbered is a file's name, with the results' number if there are several.
func numbered(name string, r *eval.Results, all []*eval.Results) string {
	if len(all) == 1 {
		return name
	}
	return fmt.Sprintf("%s-%d", name, slices.Index(all, r)+1)
}

// Write puts the results, and every table, plot and page made from them, in the folder dir.
func Write(dir string, all []*eval.Results, o Options) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// The results come first: all else can be made again from them.
	for _, r := range all {
		if err := r.Save(filepath.Join(dir, numbered("results", r, all)+".json")); err != nil {
			return err
		}
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	write := func(name string, fill func(io.Writer) error) {
		group.Go(func() error { return atomicfile.Write(filepath.Join(dir, name), fill) })
	}
	d := newDocument(all, o)
	write("report.html", d.html)
	write("report.md", d.markdown)
	write("report.tex", d.latex)
	write("table.tex", d.latexTables)
	write("results.csv", func(w io.Writer) error { return rowsCSV(w, all, o) })
	for _, r := range all {
		if t := tensorTable(r, o.sorted(r)); t.rows() > 0 {
			write(numbered("tensors", r, all)+".csv", func(w io.Writer) error { return writeCSV(w, t.columns) })
		}
	}
	for _, s := range d.sections {
		for _, f := range s.figures {
			write(f.name+".png", f.png)
			write(f.name+".pdf", f.pdf)
			write(f.name+".svg", f.svg)
		}
	}
	return group.Wait()
}

// CheckFolder says early that Write could not make dir, as a file is in the way. It creates nothing.
func CheckFolder(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil && !info.IsDir():
		return fmt.Errorf("%s is a file, not a folder", dir)
	}
	return err
}
