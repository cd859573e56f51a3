package datasets

import (
	"hash/crc32"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

// byteTokens makes a token of each byte. Its BOS is '^'.
type byteTokens struct{ wantsBOS bool }

func (byteTokens) Encode(text string, _ bool) ([]int32, int, error) { return []rune(text), 0, nil }
func (b byteTokens) BOS() (int32, bool)                             { return '^', b.wantsBOS }

// wordTokens makes a token of each word with the space before it, and counts the bytes that it sees.
type wordTokens struct{ bytesSeen int }

var word = regexp.MustCompile(`\s*\S+|\s+`)

func (*wordTokens) BOS() (int32, bool) { return 0, true }
func (w *wordTokens) Encode(text string, _ bool) (ids []int32, _ int, _ error) {
	w.bytesSeen += len(text)
	for _, s := range word.FindAllString(text, -1) {
		ids = append(ids, int32(crc32.ChecksumIEEE([]byte(s))>>1))
	}
	return ids, 0, nil
}

func TestProtocols(t *testing.T) {
	hashes := map[string]bool{}
	for _, c := range []struct {
		protocol    Protocol
		bos         bool
		text        Text
		want        []string
		firstScored int
	}{
		{LlamaCpp, false, Text{Content: "abcdefghijk\n"}, []string{"abcd", "efgh"}, 2},
		{LlamaCpp, true, Text{Content: "abcdefghijk\n"}, []string{"^abc", "^efg", "^ijk"}, 2},
		{GPTQ, true, Text{Content: "a\n \nbcde\n"}, []string{"^a\n\n", "\n\n\nb", "cde\n"}, 0},
		{GPTQ, false, Text{Content: "abcdefgh"}, []string{"abcd", "efgh"}, 0},
		{GPTQ, false, Text{Content: "a\n\nb", Joined: true}, []string{"a\n\nb"}, 0},
	} {
		w, err := Cut(c.text, byteTokens{c.bos}, Options{Protocol: c.protocol, Context: 4})
		must(t, err)
		var got []string
		for _, window := range w.Tokens {
			got = append(got, string(window))
		}
		if !reflect.DeepEqual(got, c.want) || w.FirstScored != c.firstScored || hashes[w.Hash()] {
			t.Errorf("%+v: got %q in %+v, hash %s", c, got, w, w.Hash())
		}
		hashes[w.Hash()] = true
	}
}

func TestCutNamesTheCause(t *testing.T) {
	for want, options := range map[string]Options{
		"has 10 tokens, and one window needs 512":   {},
		"has 10 tokens, and one window needs 2048":  {Protocol: GPTQ},
		"has 10 tokens, and 3 windows of 4 need 12": {Context: 4, Chunks: 3},
		"no token to score":                         {Context: 2},
		"or 0 for all":                              {Chunks: -1},
		"more than any text":                        {Chunks: 1 << 30},
		"are llama.cpp and gptq":                    {Protocol: "awq"},
	} {
		_, err := Cut(Text{Content: "0123456789"}, byteTokens{}, options)
		wantError(t, err, want)
	}
}

func TestFewWindowsOfALongTextAreItsFirst(t *testing.T) {
	text := Text{Content: strings.Repeat(Calibration().Content, 10)}
	for _, protocol := range []Protocol{LlamaCpp, GPTQ} {
		all, err := Cut(text, &wordTokens{}, Options{Protocol: protocol, Context: 512})
		must(t, err)
		for _, chunks := range []int{1, 40} { // 40 outruns the first guess
			var tok wordTokens
			few, err := Cut(text, &tok, Options{Protocol: protocol, Context: 512, Chunks: chunks})
			must(t, err)
			if !reflect.DeepEqual(few.Tokens, all.Tokens[:chunks]) || tok.bytesSeen >= len(text.Content) {
				t.Errorf("%s, %d windows: other tokens, or too many bytes (%d)", protocol, chunks, tok.bytesSeen)
			}
		}
	}
}

func TestOverlap(t *testing.T) {
	stories, mixture := Evaluation().Content, Calibration().Content
	withPrompt := func(text string) string { return strings.ReplaceAll(text, "\n\n", "\n\n"+mixture[:600]+"\n") }
	for name, c := range map[string]struct {
		evaluation, calibration string
		chunks                  int
		refused                 bool
	}{
		"built in":           {stories, mixture, 0, false},
		"two halves":         {stories[:25000], stories[25000:], 0, false},
		"shared boilerplate": {withPrompt(stories[:25000]), withPrompt(stories[25000:]), 0, false},
		"one quotation":      {stories, stories[:2000] + mixture, 0, false},
		"the same":           {stories, stories, 0, true},
		"one window of it":   {stories, stories, 1, true},
		"a third, shifted":   {stories, mixture + stories[777:17777], 0, true},
	} {
		evaluation, err := Cut(Text{Content: c.evaluation}, &wordTokens{}, Options{})
		must(t, err)
		calibration, err := Cut(Text{Content: c.calibration}, &wordTokens{}, Options{Chunks: c.chunks})
		must(t, err)
		if err := Overlap(evaluation, calibration); (err != nil) != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
