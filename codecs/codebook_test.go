package codecs

import (
	"slices"
	"strings"
	"testing"

	"qeval/kernels"
)

func standardCodebookFile(t testing.TB) string {
	var text strings.Builder
	if err := (Codebook{Model: `a "model"`, points: kernels.CodebookIQ2XXS}).Write(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestCodebookFilesAreChecked(t *testing.T) {
	text := standardCodebookFile(t)
	book, err := parseCodebook(text)
	if err != nil || book.Model != `a "model"` || !slices.Equal(book.points.Values, kernels.CodebookIQ2XXS.Values) {
		t.Fatalf("read back as %v, %v", book, err)
	}
	const first = "[8, 8, 8, 8, 8, 8, 8, 8],"
	for _, c := range []struct{ old, new, want string }{
		{`"version": 1`, `"version": 2`, "of version 2"},
		{`"version": 1`, `"version": "1"`, "Version"},
		{`"version": 1,`, "", "version is missing"},
		{codebookKind, "results", `its kind is "results"`},
		{"]\n}", "", "unexpected end"},
		{first, "", "255 points"},
		{first, "[8, 8],", "point 1 has 2 coordinates"},
		{first, "[8, 8, 8, 8, 8, 8, 8, 264],", "coordinate 264"},
		{first, "[43, 8, 8, 8, 8, 8, 8, 8],", "point 2 repeats point 1"},
	} {
		if _, err := parseCodebook(strings.Replace(text, c.old, c.new, 1)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %q for %q: %v, want %q", c.new, c.old, err, c.want)
		}
	}
}

func FuzzCodebook(f *testing.F) {
	f.Add(standardCodebookFile(f))
	f.Add(`{"kind": "qeval-codebook", "version": 1, "points": [null, [8]]}`)
	f.Fuzz(func(t *testing.T, text string) {
		if book, err := parseCodebook(text); err == nil {
			c, in := book.Codec(), Input{Shape: Shape{1, 256}, Values: slices.Repeat([]float32{1, -2}, 128)}
			if err := c.Encode(make([]byte, c.Size(in.Shape)), in); err != nil {
				t.Error(err)
			}
		}
	})
}
