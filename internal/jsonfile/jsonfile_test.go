package jsonfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.json")
	for text, want := range map[string]string{
		"\ufeff{\r\n\"size\": 3}\r\n": "",
		"{\n\"size\": 3,\n}":          "line 3: not valid JSON",
		"{\n\"size\": \"3\n\"}":       "line 2: not valid JSON",
		"":                            "line 1: not valid JSON",
		"[3]":                         "not a JSON object",
		`{"size": "3"}`:               "size has an unexpected string",
		"\n<!DOCTYPE html>":           "this is an HTML page",
		"version https://git-lfs":     "this is a Git LFS pointer",
	} {
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		type sizes struct{ Size int }
		var got struct{ sizes }
		err := Read(path, &got)
		if want == "" && (err != nil || got.Size != 3) || want != "" && (err == nil || !strings.HasPrefix(err.Error(), path+": "+want)) {
			t.Errorf("%q: got %v and %v, want %q", text, got, err, want)
		}
	}
}
