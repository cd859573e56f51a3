package tokenizer

import (
	"encoding/hex"
	"fmt"
	"strings"
	"unicode"
)

// spaceMarker is how a SentencePiece vocabulary spells a space.
const spaceMarker = "▁"

// A byte-level vocabulary spells a visible Latin-1 byte as itself,
// and the other bytes, in order, as the characters from U+0100 on.
var letterOfByte, byteOfLetter = func() (letters [256]rune, bytes map[rune]byte) {
	bytes = make(map[rune]byte, len(letters))
	spare := rune(len(letters))
	for b := range letters {
		letter := rune(b)
		if letter == ' ' || !unicode.IsPrint(letter) {
			letter = spare
			spare++
		}
		letters[b], bytes[letter] = letter, byte(b)
	}
	return letters, bytes
}()

func spellBytes(text string) string {
	var spelled strings.Builder
	spelled.Grow(2 * len(text))
	for i := range len(text) {
		spelled.WriteRune(letterOfByte[text[i]])
	}
	return spelled.String()
}

// unspellBytes undoes spellBytes. A token in any other alphabet stands for itself.
func unspellBytes(token string) string {
	raw := make([]byte, 0, len(token))
	for _, letter := range token {
		b, ok := byteOfLetter[letter]
		if !ok {
			return token
		}
		raw = append(raw, b)
	}
	return string(raw)
}

// byteTokens are the names that byte fallback uses.
var byteTokens = func() (names [256]string) {
	for b := range names {
		names[b] = fmt.Sprintf("<0x%02X>", b)
	}
	return names
}()

func parseByteToken(token string) (value byte, ok bool) {
	if len(token) != len(byteTokens[0]) || token[0] != '<' {
		return 0, false
	}
	raw, err := hex.DecodeString(token[3:5])
	if err != nil {
		return 0, false
	}
	return raw[0], byteTokens[raw[0]] == token
}
