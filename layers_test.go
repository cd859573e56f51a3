package qeval_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// layers is the table of docs/architecture.md, from the top.
var layers = []string{"cmd", "reports", "eval", "runners", "datasets", "internal", "metrics", "codecs", "kernels"}

// plumbing reads the text files of every layer, and imports none of them.
const plumbing = "internal/textfile"

func layerOf(path string) int {
	top, _, _ := strings.Cut(filepath.ToSlash(path), "/")
	return slices.Index(layers, top)
}

func TestImportsPointDown(t *testing.T) {
	for _, layer := range layers {
		err := filepath.WalkDir(layer, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
				return err
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
			if err != nil {
				return err
			}
			for _, spec := range file.Imports {
				if imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "qeval/"); ours && imported != plumbing && layerOf(imported) < layerOf(path) {
					t.Errorf("%s imports %s", path, imported)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}
