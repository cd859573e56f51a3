package qeval_test

import (
	"go/doc"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"
)

func TestEveryPublicPackageHasAnExampleWithOutput(t *testing.T) {
	for _, layer := range layers {
		err := filepath.WalkDir(layer, func(dir string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return err
			}
			if entry.Name() == "internal" || dir == filepath.Join("cmd", "qeval") {
				return fs.SkipDir
			}
			if sources, _ := filepath.Glob(filepath.Join(dir, "*.go")); len(sources) == 0 {
				return nil
			}
			file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(dir, "example_test.go"), nil, parser.ParseComments)
			if err != nil || !slices.ContainsFunc(doc.Examples(file), func(e *doc.Example) bool { return e.Output != "" }) {
				t.Errorf("%s has no example with output in example_test.go (%v)", dir, err)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}
