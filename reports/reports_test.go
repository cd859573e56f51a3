package reports

import (
	"encoding/csv"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/recorder"
	"pgregory.net/rapid"

	"qeval/eval"
	"qeval/metrics"
)

const storedSweep = "../eval/testdata/schema1/sweep.json"

// sample has so many variations on a stored row. The last of several is exact.
func sample(t testing.TB, rows int) *eval.Results {
	r, err := eval.ReadResults(storedSweep)
	if err != nil {
		t.Fatal(err)
	}
	model := r.Rows[0]
	r.Rows = nil
	for i := range rows {
		row, bits := model, 2+6*float64(i)/float64(rows)
		factor := math.Pow(4, 4.5-bits) * (1 + 0.3*math.Sin(float64(7*i)))
		if i > 0 && i == rows-1 {
			factor = 0
		}
		row.Name, row.Family = fmt.Sprintf("format_%d", i), fmt.Sprint("family ", i%3)
		row.BitsPerWeight, row.Bytes, row.KLD = bits, int64(bits*1e6), scaled(row.KLD, factor)
		row.Windows = new(*row.Windows)
		row.Windows.KLD = each(row.Windows.KLD, times(factor))
		row.Matvec = new(metrics.Between(1, 0.9, 1.1).Map(times(1e11 / bits)))
		row.KLDQuantiles = each(row.KLDQuantiles, func(q metrics.Quantile) metrics.Quantile { q.Estimate = q.Map(times(factor)); return q })
		row.ByPosition = each(row.ByPosition, func(b metrics.Bucket) metrics.Bucket { b.KLD = b.KLD.Map(times(factor)); return b })
		row.Layers = each(row.Layers, times(math.Sqrt(factor)))
		r.Rows = append(r.Rows, row)
	}
	r.Rank()
	return r
}

const hostile = "=a|b_c _d_ %$<script>&\"q\" 'r' \\input{x}\n\x1b[31m\xff\u202e中"

func hostileSample(t testing.TB) *eval.Results {
	r := sample(t, 3)
	r.Reference.Name, r.Text.Name, r.Notes, r.Command = hostile, hostile, []string{"- " + hostile}, []string{"qeval", hostile}
	row := &r.Rows[0]
	row.Name, row.Family, row.Tensors[0].Name = hostile, hostile, "blk.0."+hostile
	row.Worst[0].Token, row.Worst[0].Reference.Top = hostile, hostile
	r.Rows = append(r.Rows, eval.Row{Name: "[broken]", Error: hostile})
	return r
}

func rendered(t testing.TB, write func(io.Writer) error) string {
	t.Helper()
	var out strings.Builder
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func terminal(t testing.TB, r *eval.Results, o Options) string {
	return rendered(t, func(w io.Writer) error { return Terminal(w, []*eval.Results{r}, o) })
}

func wellFormed(t *testing.T, text string) {
	t.Helper()
	for decoder := xml.NewDecoder(strings.NewReader(text)); ; {
		if _, err := decoder.Token(); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

func TestDigitsMatchIntervals(t *testing.T) {
	for want, e := range map[string]metrics.Estimate{
		"0.0290 ±0.0012":   metrics.Between(0.029034, 0.0281, 0.03027),
		"29.6 ±3.1":        metrics.Between(29.5909, 26.5, 32),
		"1235 ±120":        metrics.Between(1234.6, 1200, 1354.6),
		"4.30e-5 ±0.15e-5": metrics.Between(4.3e-5, 4.2e-5, 4.45e-5),
		"2.50e7 ±0.50e7":   metrics.Between(2.5e7, 2.1e7, 3e7),
		"0":                metrics.Between(0, 0, 0),
		"48.37":            {Value: 48.36978},
		"0.999986":         {Value: 0.9999856},
	} {
		if got := plainScale.format(e).String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTheTerminalTableFitsAndSaysAll(t *testing.T) {
	r := sample(t, 12)
	slices.Reverse(r.Rows)
	r.Rows[1].Name, r.Rows[2].Fallback, r.Rows[3].DeclaredBits = "int4:g128:asym", 0.75, true
	r.Rows = append(r.Rows, eval.Row{Name: "bad", Error: "no luck"})
	r.Text.DroppedBytes, r.Reference.Quantized = 3, true
	out := terminal(t, r, Options{})
	for line := range strings.Lines(out) {
		if utf8.RuneCountInString(line) > terminalWidth+1 {
			t.Errorf("too wide: %s", line)
		}
	}
	rest := strings.Join(strings.Fields(out), " ")
	for _, want := range []string{"llama.cpp protocol", "matvec G/s", "format_0 *", "format_11 *", "bad failed", "already quantized", "3 bytes",
		"format_8: the size is as declared", "format_9: 75% of the weights fell back", "bad: failed: no luck"} {
		var found bool
		if _, rest, found = strings.Cut(rest, want); !found {
			t.Fatalf("%q is missing, or out of order, in\n%s", want, out)
		}
	}
}

func TestAWideTableContinuesBelowAndLosesNothing(t *testing.T) {
	r := sample(t, 3)
	r.Rows[0].Name = "Meta-Llama-3.1-8B-Instruct-IQ2_XXS.gguf"
	whole := tensorTable(r, Options{}.sorted(r))
	var keys []string
	for _, part := range whole.parts(terminalWidth) {
		if part.width() > terminalWidth || part.columns[1].title != "tensor" {
			t.Errorf("a part is %d wide, and has the column %s", part.width(), part.columns[1].title)
		}
		keys = append(keys, each(part.columns[2:], func(c column) string { return c.key })...)
	}
	if want := each(whole.columns[2:], func(c column) string { return c.key }); !slices.Equal(keys, want) {
		t.Errorf("got the columns %v, want %v", keys, want)
	}
	chosen := terminal(t, r, Options{Columns: append([]string{"name"}, errorColumns...)})
	if strings.Count(chosen, "\nformat_1 ") != 1 {
		t.Errorf("chosen columns were split:\n%s", chosen)
	}
}

func TestASpeedGainsNoDigitsWhenItsIntervalIsDropped(t *testing.T) {
	c := unitColumn("matvec", eval.UnitRate, eval.Higher, []*metrics.Estimate{new(metrics.Between(2.571e9, 1.6e9, 5.3e9))})
	if c.dropIntervals(); c.cells[0].String() != "2.6" {
		t.Errorf("got %s", c.cells[0])
	}
}

func TestNoIntervalIsClaimedWhereThereIsNone(t *testing.T) {
	r := sample(t, 1)
	with := figures(r, Options{})[0].caption
	r.Rows[0].KLD = &metrics.Estimate{Value: 0.1}
	if without := figures(r, Options{})[0].caption; !strings.Contains(with, "intervals") || strings.Contains(without, "intervals") {
		t.Errorf("the captions are %q and %q", with, without)
	}
}

func TestTextStaysText(t *testing.T) {
	all := []*eval.Results{hostileSample(t)}
	d := newDocument(all, Options{})
	verdict, err := eval.Gate(all[0], all[0])
	if err != nil {
		t.Fatal(err)
	}
	const plain, inMarkdown = `=a|b_c _d_ %$<script>&"q" 'r' \input{x}\n\x1b[31m\xff\u202e中`, `=a\|b_c \_d\_ %\$\<script\>\&"q" 'r' \\input{x}\\n`
	for name, c := range map[string]struct {
		write           func(io.Writer) error
		want, forbidden string
	}{
		"terminal":      {func(w io.Writer) error { return Terminal(w, all, Options{Details: true}) }, plain, "\n\\x1b"},
		"gate":          {func(w io.Writer) error { return GateTerminal(w, verdict) }, plain, "\n\\x1b"},
		"gate Markdown": {func(w io.Writer) error { return GateMarkdown(w, verdict) }, inMarkdown, "<script>"},
		"JUnit":         {func(w io.Writer) error { return GateJUnit(w, verdict) }, "&lt;script&gt;&amp;&#34;q", "<script>"},
		"Markdown":      {d.markdown, "| " + inMarkdown, "\n- "},
		"LaTeX":         {d.latex, `=a\textbar{}b\_c \_d\_ \%\$\textless{}script\textgreater{}\&`, `\input`},
		"HTML":          {d.html, "<mark>=a|b_c _d_ %$&lt;script&gt;&amp;", "$<script>"},
		"SVG":           {d.sections[0].figures[0].svg, "&lt;U+4E2D&gt;", "<script>"},
		"CSV":           {func(w io.Writer) error { return rowsCSV(w, all, Options{}) }, `,"'=a|b_c`, `"=`},
	} {
		t.Run(name, func(t *testing.T) {
			out := rendered(t, c.write)
			if !strings.Contains(out, c.want) || strings.Contains(out, c.forbidden) || !utf8.ValidString(out) || strings.ContainsAny(out, "\x1b\u202e") {
				t.Errorf("want %q and not %q in\n%.3000s", c.want, c.forbidden, out)
			}
			if name == "SVG" || name == "JUnit" {
				wellFormed(t, out)
			}
		})
	}
}

func TestCSVHasFullNumbersAndIntervals(t *testing.T) {
	r := sample(t, 1)
	r.Rows[0].KLD, r.Rows[0].FileBytes = new(metrics.Between(0.123456789, 0.1, 0.2)), 1<<29
	out := rendered(t, func(w io.Writer) error {
		return rowsCSV(w, []*eval.Results{r}, Options{Columns: []string{"name", "kld", "size", "file_gib"}})
	})
	records, err := csv.NewReader(strings.NewReader(out)).ReadAll()
	if want := "[[name kld kld_low kld_high bytes file_gib] [format_0 0.123456789 0.1 0.2 2000000 0.5]]"; err != nil || fmt.Sprint(records) != want {
		t.Errorf("got %v and %v", records, err)
	}
}

func TestLaTeXSetsTheBestInBold(t *testing.T) {
	r := sample(t, 2)
	r.Rows[0].KLD, r.Rows[1].KLD = new(metrics.Between(0.5, 0.4, 0.6)), new(metrics.Between(2e-6, 1e-6, 3e-6))
	out := rendered(t, newDocument([]*eval.Results{r}, Options{Columns: []string{"kld"}}).latexTables)
	if !strings.Contains(out, `$0.50 \pm 0.10$`) || !strings.Contains(out, `$(\mathbf{2.0} \pm 1.0) \times 10^{-6}$`) {
		t.Error(out)
	}
}

func TestTheSameResultsGiveTheSameBytes(t *testing.T) {
	dirs := []string{t.TempDir(), t.TempDir()}
	for _, dir := range dirs {
		if err := Write(dir, []*eval.Results{sample(t, 3)}, Options{}); err != nil {
			t.Fatal(err)
		}
	}
	for _, name := range []string{"report.md", "results.csv", "tensors.csv", "table.tex", "report.tex", "report.html", "kld.svg",
		"perplexity.svg", "speed.svg", "quantiles.svg", "positions.svg", "layers.svg", "tensor-errors.svg", "gaussian.svg"} {
		first, err := os.ReadFile(filepath.Join(dirs[0], name))
		second, _ := os.ReadFile(filepath.Join(dirs[1], name))
		if err != nil || !slices.Equal(first, second) {
			t.Errorf("%s differs, or %v", name, err)
		}
	}
}

func TestEveryRowIsLabelledAndNoLabelsCollide(t *testing.T) {
	for _, rows := range []int{1, 5, crowded, 50} {
		for _, f := range figures(sample(t, rows), Options{}) {
			canvas := new(recorder.Canvas)
			f.draw(draw.NewCanvas(canvas, f.width, f.height))
			var boxes []vg.Rectangle
			for _, action := range canvas.Actions {
				if label, ok := action.(*recorder.FillString); ok && strings.HasPrefix(label.String, "format_") {
					box := vg.Rectangle{Min: label.Point, Max: label.Point.Add(vg.Point{X: lettering(labelSize, nil).Width(label.String), Y: labelSize})}
					if slices.ContainsFunc(boxes, func(other vg.Rectangle) bool { return overlap(box, other) }) {
						t.Errorf("%s with %d rows: %s covers another label", f.name, rows, label.String)
					}
					boxes = append(boxes, box)
				}
			}
			if len(boxes) != rows && f.name != "tensor-errors" {
				t.Errorf("%s has %d labels for %d rows", f.name, len(boxes), rows)
			}
		}
	}
}

func TestEveryAxisHasTicks(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.OneOf(rapid.Just(0.0), rapid.Float64Range(1e-12, 1e12), rapid.Float64Range(0.02, 0.08)), 1, 4).Draw(t, "values")
		a := axis{log: rapid.Bool().Draw(t, "log")}.span(values, nil)
		ticks := a.Ticks(a.low, a.high)
		if len(ticks) == 0 || len(ticks) == 1 && slices.Max(values) > 0 {
			t.Fatalf("the ticks are %v", ticks)
		}
		for _, value := range values {
			if at := a.at(value); at <= a.low || at >= a.high {
				t.Fatalf("%g is at %g, outside %g to %g", value, at, a.low, a.high)
			}
		}
	})
}

func TestTheSizeAxisCountsAllTensorsIfHeadsDiffer(t *testing.T) {
	r := sample(t, 2)
	r.Rows[1].Head = "q6_k"
	if a, size := sizeOf(r); !strings.Contains(a.title, "all tensors") || size(&r.Rows[0]).Value != r.Rows[0].TotalBitsPerWeight {
		t.Errorf("the axis is %q", a.title)
	}
}

// FuzzReport renders whatever opens as results.
func FuzzReport(f *testing.F) {
	seed, err := os.ReadFile("../eval/testdata/schema1/every_field.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add([]byte(`{"schema": 1, "kind": "bench"}`))
	f.Add([]byte(`{"schema": 1, "kind": "sweep", "reference": {"perplexity": {"value": 1e308}}, "rows": [{"name": "a", "bits_per_weight": 1e308,
		"kld": {"value": 5e-324, "low": -1e308, "high": 1e308}, "perplexity_ratio": {"value": 1e308}, "top1": {"value": -1e308}, "layer_errors": [0, -1]}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		path := filepath.Join(t.TempDir(), "results.json")
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		if r, err := eval.ReadResults(path); err == nil {
			d := newDocument([]*eval.Results{r}, Options{})
			if out := terminal(t, r, Options{Details: true}) + rendered(t, d.html) + rendered(t, d.latex) + rendered(t, d.markdown); !utf8.ValidString(out) {
				t.Error("the output is not UTF-8")
			}
		}
	})
}

func BenchmarkWrite50Rows(b *testing.B) {
	all := []*eval.Results{sample(b, 50)}
	for b.Loop() {
		if err := Write(b.TempDir(), all, Options{}); err != nil {
			b.Fatal(err)
		}
	}
}
