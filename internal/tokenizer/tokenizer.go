// Package tokenizer turns text into token ids by byte-pair encoding, either byte-level or
// in SentencePiece's style, as a tokenizer.json or a GGUF's metadata describes it.
package tokenizer

import (
	"fmt"
	"strconv"
	"strings"
)

// Limits on what a file may describe, each far above any published model's.
const (
	maxTokens     = 1 << 21
	maxAddedBytes = 1 << 10
	maxSteps      = 16
)

// A kind says how a token is used. The values are those of GGUF's token types.
type kind int32

const (
	normal kind = iota + 1
	unknown
	control
	userDefined
	unused
	rawByte
)

// none stands for a token that the vocabulary does not have.
const none int32 = -1

// A Tokenizer is safe for concurrent use.
type Tokenizer struct {
	vocabulary
	// rawAdded tokens are found before the text is normalized, and normalizedAdded ones after.
	rawAdded, normalizedAdded addedTokens
	normalizers               []normalizer
	preTokenizer
	bos      int32
	wantsBOS bool
	// settings holds the GGUF keys that are known without looking at the pipeline.
	settings map[string]any
}

// A vocabulary is the tokens, and the rules that build them from characters.
type vocabulary struct {
	tokens []string // spelled as in the file
	kinds  []kind
	ids    map[string]int32 // the tokens that merging can give

	// Either merges rank pairs of tokens, or scores rank what a pair would become.
	merges []pair
	merged map[pair]merge
	scores []float32

	byteLevel    bool // tokens spell each byte as one printable character
	ignoreMerges bool // a word that is a token is taken whole
	byteFallback bool // a missing character becomes tokens such as <0xE2>
	unknownID    int32
	fuseUnknown  bool
}

// BOS returns the token that begins a sequence (-1 if none), and whether the model expects it.
func (t *Tokenizer) BOS() (id int32, wanted bool) { return t.bos, t.wantsBOS }

// Size returns a bound on the ids. An embedding may have more rows.
func (t *Tokenizer) Size() int { return len(t.tokens) }

// Piece returns the bytes that a token stands for, which need not be whole characters.
// It is empty for an id outside the vocabulary.
func (t *Tokenizer) Piece(id int32) string {
	if !t.has(id) {
		return ""
	}
	token := t.tokens[id]
	if t.kinds[id] == rawByte {
		if value, ok := parseByteToken(token); ok {
			return string([]byte{value})
		}
	}
	switch {
	case !t.byteLevel:
		return strings.ReplaceAll(token, spaceMarker, " ")
	case t.kinds[id] == normal:
		return unspellBytes(token)
	}
	return token
}

// Difference says how two vocabularies differ, or is empty if every id means the same in both.
// Tokens that only pad a vocabulary to its embedding's size do not count.
func (t *Tokenizer) Difference(other *Tokenizer) string {
	first, count := none, 0
	for id := range int32(max(t.Size(), other.Size())) {
		if !t.sameToken(other, id) {
			if count++; count == 1 {
				first = id
			}
		}
	}
	if count == 0 {
		return ""
	}
	return fmt.Sprintf("the vocabularies (of %d and %d tokens) differ in %d; the first is id %d, %s against %s",
		t.Size(), other.Size(), count, first, t.describe(first), other.describe(first))
}

func (t *Tokenizer) sameToken(other *Tokenizer, id int32) bool {
	if t.has(id) && other.has(id) && (t.tokens[id] == other.tokens[id] || t.Piece(id) == other.Piece(id)) {
		return true
	}
	return t.isPadding(id) && other.isPadding(id)
}

func (t *Tokenizer) describe(id int32) string {
	if t.isPadding(id) {
		return "nothing"
	}
	return strconv.Quote(t.Piece(id))
}

func (v *vocabulary) has(id int32) bool { return id >= 0 && int(id) < len(v.tokens) }

// isPadding goes by the name, as converters have given padding several types.
func (v *vocabulary) isPadding(id int32) bool {
	return !v.has(id) || v.tokens[id] == paddingToken(int(id))
}

func paddingToken(id int) string { return "[PAD" + strconv.Itoa(id) + "]" }

// padTo extends the vocabulary to at least size tokens.
func (v *vocabulary) padTo(size int) {
	for id := len(v.tokens); id < size; id++ {
		v.tokens = append(v.tokens, paddingToken(id))
		v.kinds = append(v.kinds, unused)
	}
}

// unsupported refuses a setting by name.
func unsupported(what, name string, known ...string) error {
	return fmt.Errorf("unsupported %s %q (known: %s)", what, name, strings.Join(known, ", "))
}
