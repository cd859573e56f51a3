package tokenizer

import (
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// The patterns of published tokenizers. Each takes linear time, and none of their matches
// has a space after anything but white space, which preTokenizer.nextChunk relies on.
const (
	digitPattern  = `\p{N}`
	digitsPattern = `\p{N}+`
	gpt2Pattern   = `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`
	llama3Pattern = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	qwen2Pattern  = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	tekkenPattern = `[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|` +
		`[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|` +
		`\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+`
)

// wordPatterns match every character of any text.
var wordPatterns = []string{gpt2Pattern, llama3Pattern, qwen2Pattern, tekkenPattern}

// Any other pattern gets patternTime for one match, and that plus patternTimePerByte for a text.
var patternTime = 5 * time.Second

const (
	patternTimePerByte = 20 * time.Microsecond
	maxPatternBytes    = 1 << 12
)

// What a split does with each match, by the names of tokenizer.json.
const (
	isolated     = "Isolated"
	removed      = "Removed"
	withPrevious = "MergedWithPrevious"
	withNext     = "MergedWithNext"
	contiguous   = "Contiguous"
)

// A split cuts text at the matches of a pattern.
type split struct {
	pattern  *regexp2.Regexp
	behavior string
	invert   bool
	trusted  bool // the pattern is one of those above
}

func newSplit(pattern, behavior string, invert bool) (split, error) {
	if known := []string{isolated, removed, withPrevious, withNext, contiguous}; !slices.Contains(known, behavior) {
		return split{}, unsupported("Split behavior", behavior, known...)
	}
	if len(pattern) > maxPatternBytes {
		return split{}, fmt.Errorf("a pre-tokenizer pattern is longer than the limit of %d bytes", maxPatternBytes)
	}
	coversAll := slices.Contains(wordPatterns, pattern)
	if coversAll && invert && behavior == removed {
		behavior, invert = isolated, false
	}
	s := split{behavior: behavior, invert: invert, trusted: coversAll || pattern == digitPattern || pattern == digitsPattern}
	var err error
	// In tokenizer.json's dialect, ^ and $ always match at line ends.
	if s.pattern, err = regexp2.Compile(pattern, regexp2.Multiline); err != nil {
		return split{}, fmt.Errorf("unsupported pre-tokenizer pattern: %w", err)
	}
	if !s.trusted {
		s.pattern.MatchTimeout = patternTime
	}
	return s, nil
}

// parts returns the non-empty parts of text.
func (s *split) parts(text string, deadline time.Time) ([]string, error) {
	var parts []string
	start, end, lastMatched := 0, 0, false
	flush := func() {
		if start < end {
			parts = append(parts, text[start:end])
		}
		start = end
	}
	// advance passes over a match, or over the gap before one.
	advance := func(runes int, matched bool) {
		matched = matched != s.invert
		if !s.joins(lastMatched, matched) {
			flush()
		}
		for range runes {
			_, size := utf8.DecodeRuneInString(text[end:])
			end += size
		}
		if lastMatched = matched; matched && s.behavior == removed {
			start = end
		}
	}
	runes, done := []rune(text), 0
	match, err := s.pattern.FindRunesMatch(runes)
	for ; match != nil && (s.trusted || time.Now().Before(deadline)); match, err = s.pattern.FindNextMatch(match) {
		if match.RuneIndex > done {
			advance(match.RuneIndex-done, false)
		}
		advance(match.RuneLength, true)
		done = match.RuneIndex + match.RuneLength
	}
	if match != nil || err != nil { // regexp2's own error would quote the whole text
		return nil, fmt.Errorf("the pre-tokenizer pattern %q takes too much time or memory on this text", s.pattern)
	}
	if done < len(runes) {
		advance(len(runes)-done, false)
	}
	flush()
	return parts, nil
}

// joins reports whether two neighbouring stretches of text belong to one part.
func (s *split) joins(leftMatched, rightMatched bool) bool {
	switch s.behavior {
	case withPrevious:
		return !leftMatched && rightMatched
	case withNext:
		return leftMatched && !rightMatched
	case contiguous:
		return leftMatched == rightMatched
	}
	return false
}
