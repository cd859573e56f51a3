package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// When a text that does not start with a space gets one, by the names of tokenizer.json.
const (
	prependNever  = "never"
	prependFirst  = "first"  // only at the very start
	prependAlways = "always" // after an added token too
)

// A preTokenizer cuts normalized text into words, across which nothing merges.
type preTokenizer struct {
	metaspace    bool // spaces become markers here, and not in a normalizer
	splitsMarker bool // each marker starts a word
	prepend      string
	splits       []split

	// mayCut reports whether cutting between a character and a space after it leaves the tokens
	// the same. That gives short chunks, which repeat, so most text is never split or merged.
	// It is nil where that is not known.
	mayCut func(before rune) bool
}

// space is how the text that the pre-tokenizer cuts spells a space.
func (t *Tokenizer) space() string {
	if t.byteLevel {
		return " "
	}
	return spaceMarker
}

// prepare rewrites a stretch of text between added tokens.
func (t *Tokenizer) prepare(text string, atStart bool) string {
	if t.metaspace {
		text = strings.ReplaceAll(text, " ", spaceMarker)
	}
	if (t.prepend == prependAlways || t.prepend == prependFirst && atStart) && !strings.HasPrefix(text, t.space()) {
		return t.space() + text
	}
	return text
}

// nextChunk returns the shortest start of text that can be encoded without the rest.
func (t *Tokenizer) nextChunk(text string) string {
	for at := 1; t.mayCut != nil; at++ {
		offset := strings.Index(text[at:], t.space())
		if offset < 0 {
			break
		}
		at += offset
		if before, _ := utf8.DecodeLastRuneInString(text[:at]); t.mayCut(before) {
			return text[:at]
		}
	}
	return text
}

// chooseCuts sets mayCut, once the vocabulary and the splits are known.
func (t *Tokenizer) chooseCuts() {
	_, hasMarker := t.ids[spaceMarker]
	patterns, plain := t.isolatingPatterns()
	switch {
	case t.splitsMarker:
		t.mayCut = func(rune) bool { return true }
	case t.byteLevel && plain && len(patterns) > 0 && slices.Contains(wordPatterns, patterns[len(patterns)-1]):
		t.mayCut = func(before rune) bool { return !unicode.IsSpace(before) }
	case !t.byteLevel && len(t.splits) == 0 && hasMarker && !t.ignoreMerges:
		joined := t.charactersBeforeMarker()
		t.mayCut = func(before rune) bool {
			// Its neighbours meet if a character is dropped.
			_, known := t.ids[string(before)]
			return known && !joined[before]
		}
	}
}

// isolatingPatterns lists the splits' patterns, if all are trusted and only isolate their matches.
func (p *preTokenizer) isolatingPatterns() (patterns []string, ok bool) {
	for _, s := range p.splits {
		if !s.trusted || s.behavior != isolated {
			return nil, false
		}
		patterns = append(patterns, s.pattern.String())
	}
	return patterns, true
}

// charactersBeforeMarker finds each character that a marker follows inside some token.
func (v *vocabulary) charactersBeforeMarker() map[rune]bool {
	found := map[rune]bool{}
	for _, token := range v.tokens {
		for at := strings.LastIndex(token, spaceMarker); at > 0; at = strings.LastIndex(token, spaceMarker) {
			token = token[:at]
			before, _ := utf8.DecodeLastRuneInString(token)
			found[before] = true
		}
	}
	return found
}

// addPreTokenizer appends one of the count steps of a tokenizer.json.
func (t *Tokenizer) addPreTokenizer(step component, count int) error {
	if t.byteLevel {
		return fmt.Errorf("unsupported pre-tokenizer %q after ByteLevel", step.Type)
	}
	switch step.Type {
	case "ByteLevel":
		t.byteLevel = true
		if orDefault(step.AddPrefixSpace, true) {
			if count > 1 {
				return errors.New("unsupported pre-tokenizer ByteLevel with add_prefix_space in a Sequence")
			}
			t.prepend = prependAlways
		}
		if !orDefault(step.UseRegex, true) {
			return nil
		}
		return t.addSplit(gpt2Pattern, isolated, false)
	case "Digits":
		if step.IndividualDigits {
			return t.addSplit(digitPattern, isolated, false)
		}
		return t.addSplit(digitsPattern, isolated, false)
	case "Metaspace":
		if count > 1 {
			return errors.New("unsupported pre-tokenizer Metaspace in a Sequence with others")
		}
		return t.setMetaspace(step)
	case "Split":
		if step.Pattern.String == "" {
			return t.addSplit(step.Pattern.Regex, step.Behavior, step.Invert)
		}
		if n := len(t.normalizers); step.Pattern.String == " " && !step.Invert && n > 0 && t.normalizers[n-1] == markSpaces {
			return nil // Gemma splits at the spaces that it has just replaced
		}
		return t.addSplit(regexp2.Escape(step.Pattern.String), step.Behavior, step.Invert)
	}
	return unsupported("pre-tokenizer", step.Type, "ByteLevel", "Digits", "Metaspace", "Sequence", "Split")
}

func (p *preTokenizer) addSplit(pattern, behavior string, invert bool) error {
	s, err := newSplit(pattern, behavior, invert)
	p.splits = append(p.splits, s)
	return err
}

func (p *preTokenizer) setMetaspace(step component) error {
	if step.Replacement != spaceMarker {
		return unsupported("Metaspace replacement", step.Replacement, spaceMarker)
	}
	p.metaspace, p.splitsMarker = true, orDefault(step.Split, true)
	p.prepend = orDefault(step.PrependScheme, prependAlways)
	if !orDefault(step.AddPrefixSpace, true) { // the older spelling
		p.prepend = prependNever
	}
	if known := []string{prependAlways, prependFirst, prependNever}; !slices.Contains(known, p.prepend) {
		return unsupported("Metaspace prepend_scheme", p.prepend, known...)
	}
	return nil
}
