package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", path, got, err, want)
	}
}

func TestFailureLeavesTheOlderFileAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "results.json")
	must(t, Write(path, text("first")))
	must(t, Write(path, text("second")))
	broken := errors.New("broken")
	for _, target := range []string{path, filepath.Join(dir, "new")} {
		err := Write(target, func(w io.Writer) error {
			must(t, text(strings.Repeat("x", 1<<20))(w))
			return broken
		})
		if !errors.Is(err, broken) {
			t.Errorf("got %v, want fill's error", err)
		}
	}
	wantContent(t, path, "second")
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestErrorsNameTheTarget(t *testing.T) {
	dir := t.TempDir()
	missing := filepath.Join(dir, "missing", "file")
	err := Write(missing, text(""))
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), missing) || strings.Contains(err.Error(), ".tmp") {
		t.Errorf("in a missing folder: %v", err)
	}
	if err := Write(dir, text("")); err == nil {
		t.Error("a folder was replaced")
	}
}
