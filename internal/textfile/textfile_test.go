package textfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestEverySavedFormGivesTheSameText(t *testing.T) {
	for name, data := range map[string]string{
		"clean":     "é\n😀",
		"CRLF":      "é\r\n😀",
		"CR":        "é\r😀",
		"mark":      "\xef\xbb\xbfé\r\n😀",
		"UTF-16 LE": "\xff\xfe\xe9\x00\r\x00\n\x00\x3d\xd8\x00\xde",
		"UTF-16 BE": "\xfe\xff\x00\xe9\x00\n\xd8\x3d\xde\x00",
	} {
		if got, err := Decode([]byte(data)); got != "é\n😀" || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

// A scraped corpus holds real replacement characters.
func TestReplacementCharacterIsText(t *testing.T) {
	if got, err := Decode([]byte("\xff\xfe\xfd\xff")); got != "\ufffd" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestRefusalsGiveFileAndOffset(t *testing.T) {
	path := filepath.Join(t.TempDir(), "corpus.txt")
	for data, want := range map[string]string{
		"one\r\ncaf\xe9 noir":        "0xe9 at offset 8 (line 2)",
		"\xef\xbb\xbfa\xff":          "0xff at offset 4",
		"cut \xe2\x82":               "0xe2 at offset 4",
		"h\x00i\x00":                 "line 1 has a NUL",
		"\xff\xfea\x00b":             "UTF-16: half a character at offset 4",
		"\xff\xfea\x00\x3d\xd8b\x00": "UTF-16: half a character at offset 4",
		"\xfe\xff\xde\x00\xde\x00":   "UTF-16: half a character at offset 2",
		"\xfe\xff\x00a\xd8\x3d":      "UTF-16: half a character at offset 4",
	} {
		if err := os.WriteFile(path, []byte(data), 0o666); err != nil {
			t.Fatal(err)
		}
		if _, err := Read(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%q: got %v, want %q", data, err, want)
		}
	}
	if err := os.Truncate(path, MaxBytes+1); err != nil {
		t.Fatal(err)
	}
	if _, err := Read(path); !errors.Is(err, errTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{"", "a\r\n", "\xff\xfe", "\xff\xfea", "\xfe\xff\xd8\x3d", "\xef\xbb", "\xef\xbb\xbf\xc3"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := Decode(data); err == nil && !utf8.ValidString(text) {
			t.Errorf("%q decodes to invalid %q", data, text)
		}
	})
}
