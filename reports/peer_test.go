//go:build peer

package reports

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qeval/eval"
)

// runIn writes a report of awkward names, and runs a program in its folder.
func runIn(t *testing.T, prepare func(dir string), program string, args ...string) string {
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(err)
	}
	dir := t.TempDir()
	if err := Write(dir, []*eval.Results{hostileSample(t), sample(t, 50)}, Options{}); err != nil {
		t.Fatal(err)
	}
	prepare(dir)
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = dir
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, out[max(0, len(out)-2000):])
	}
	return string(out)
}

func TestLaTeXCompiles(t *testing.T) {
	runIn(t, func(string) {}, "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "report.tex")
}

func TestThePageSortsAndShowsItsPlots(t *testing.T) {
	const probe = `<script>onload = () => {
		const table = [...document.querySelectorAll("table")].find(t => t.rows[0].cells[2].textContent == "bits" && t.rows.length == 51);
		const first = () => { table.querySelectorAll("button")[3].click(); return table.rows[1].cells[0].textContent };
		document.title = [first(), first(), [...document.images].every(image => image.naturalWidth > 0)].join(" ");
	}</script>`
	// Chromium's sandbox does not start for root.
	sandbox := "--enable-sandbox"
	if os.Geteuid() == 0 {
		sandbox = "--no-sandbox"
	}
	page := runIn(t, func(dir string) {
		page, _ := os.ReadFile(filepath.Join(dir, "report.html"))
		if err := os.WriteFile(filepath.Join(dir, "probe.html"), append(page, probe...), 0o600); err != nil {
			t.Fatal(err)
		}
	}, "chromium", "--headless", sandbox, "--disable-background-networking", "--user-data-dir=profile", "--dump-dom", "probe.html")
	if want := "<title>format_49 format_1 true</title>"; !strings.Contains(page, want) {
		t.Errorf("want %s in %.400s", want, page)
	}
}
