package tokenizer

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An addedToken is found in the text as it stands, and never built by merges.
type addedToken struct {
	ID         int32
	Content    string
	Special    bool
	Normalized bool
	SingleWord bool `json:"single_word"`
	LStrip     bool
	RStrip     bool
}

// addedTokens is a trie over bytes, whose root is node 0.
type addedTokens struct {
	starts [256]bool
	edges  map[edge]int32
	ends   map[int32]addedToken
}

type edge struct{ from, label int32 }

func (a *addedTokens) add(token addedToken) error {
	if len(token.Content) > maxAddedBytes {
		return fmt.Errorf("added token %d is longer than the limit of %d bytes", token.ID, maxAddedBytes)
	}
	// A part of a character is never found in text.
	if token.Content == "" || !utf8.ValidString(token.Content) {
		return nil
	}
	if a.edges == nil {
		a.edges, a.ends = map[edge]int32{}, map[int32]addedToken{}
	}
	a.starts[token.Content[0]] = true
	node := int32(0)
	for i := range len(token.Content) {
		step := edge{node, int32(token.Content[i])}
		if node = a.edges[step]; node == 0 {
			node = int32(len(a.edges) + 1)
			a.edges[step] = node
		}
	}
	a.ends[node] = token
	return nil
}

// longestPrefix returns the longest token that text starts with.
func (a *addedTokens) longestPrefix(text string) (longest addedToken, found bool) {
	node := int32(0)
	for i := range len(text) {
		if node = a.edges[edge{node, int32(text[i])}]; node == 0 {
			break
		}
		if token, ok := a.ends[node]; ok {
			longest, found = token, true
		}
	}
	return longest, found
}

// cut splits text[from:] round its first added token, less the space that the token strips.
// Without one, before is all of it and id is none.
func (a *addedTokens) cut(text string, from int, parseSpecial bool) (before string, id int32, after string) {
	for at := from; at < len(text); at++ {
		if !a.starts[text[at]] {
			continue
		}
		token, found := a.longestPrefix(text[at:])
		if !found {
			continue
		}
		before, after = text[from:at], text[at+len(token.Content):]
		if token.Special && !parseSpecial || token.SingleWord && touchesWord(text[:at], after) {
			at += len(token.Content) - 1
			continue
		}
		if token.LStrip {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		}
		if token.RStrip {
			after = strings.TrimLeftFunc(after, unicode.IsSpace)
		}
		return before, token.ID, after
	}
	return text[from:], none, ""
}

func touchesWord(before, after string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	first, _ := utf8.DecodeRuneInString(after)
	return isWordCharacter(last) || isWordCharacter(first)
}

// isWordCharacter is \w as Unicode defines it.
func isWordCharacter(r rune) bool {
	return unicode.In(r, unicode.L, unicode.Nl, unicode.Other_Alphabetic, unicode.M, unicode.Nd, unicode.Pc, unicode.Join_Control)
}
