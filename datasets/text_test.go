package datasets

import (
	"bytes"
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func save(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	must(t, os.WriteFile(path, []byte(content), 0o666))
	return path
}

func TestLoad(t *testing.T) {
	const records = `{"id": 1, "text": "one\r\n"}` + "\r\n\r\n" + `{"text": "two"}`
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write([]byte(records))
	must(t, err)
	must(t, w.Close())
	for _, c := range []struct {
		sources []string
		want    Text
	}{
		{[]string{save(t, "a", "\ufeffone\r\n"), save(t, "b", "two"), save(t, "c", "3")}, Text{"a + b + c", "one\ntwo\n3", false}},
		{[]string{save(t, "a.JSONL", records), save(t, "b.ndjson", `{"text":"3"}`)}, Text{"a.JSONL + b.ndjson", "one\n\n\ntwo\n\n3", true}},
		{[]string{save(t, "a.json.gz", zipped.String())}, Text{"a.json.gz", "one\n\n\ntwo", true}},
		{[]string{"-"}, Text{"standard input", "one\n\n\ntwo", true}},
	} {
		if got, err := Load(t.Context(), c.sources, strings.NewReader(records)); got != c.want || err != nil {
			t.Errorf("got %#v, %v; want %#v", got, err, c.want)
		}
	}
}

func TestLoadNamesTheCause(t *testing.T) {
	for want, sources := range map[string][]string{
		`line 3: no "text" field; the record has ["body"]`: {save(t, "a.jsonl", "{\"text\":\"a\"}\n\n{\"body\":\"b\"}")},
		`line 1: "text" must be a string, not null`:        {save(t, "a.jsonl", `{"text":null}`)},
		"line 2: not valid JSON":                           {save(t, "a.jsonl", "{\"text\":\"a\"}\n{\"text\":\"b")},
		"an array":                                         {save(t, "a.json", `[{"text":"a"}]`)},
		"a.txt: this is a Git LFS pointer":                 {save(t, "a.txt", "version https://git-lfs.github.com/spec/v1\n")},
		"a.gz: this is an HTML page":                       {save(t, "a.gz", "<!DOCTYPE html>")},
		"holds no text":                                    {save(t, "a", " \n")},
		"as JSON Lines":                                    {"test.parquet"},
		"named twice":                                      {"-", "-"},
		"use wikitext2 or":                                 {"wikitext2:train"},
	} {
		_, err := Load(t.Context(), sources, nil)
		wantError(t, err, want)
	}
}

func FuzzJoinRecords(f *testing.F) {
	for _, seed := range []string{`{"text":"a"}` + "\n" + `{"text":""}`, `{"text":1}`, `[`, `{}{`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		if _, err := joinRecords(content); err != nil {
			wantError(t, err, "line ")
		}
	})
}
