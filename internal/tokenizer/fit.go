package tokenizer

import (
	"fmt"
	"maps"
)

// FitTo forgets the added tokens that an embedding has no row for, so that their text is plain
// text: the text-only Gemma 3 shares a tokenizer that ends with a token for images. It fails if
// any other token lacks a row. It must come before any concurrent use.
func (t *Tokenizer) FitTo(rows int) error {
	for id := rows; id < t.Size(); id++ {
		if _, merged := t.ids[t.tokens[id]]; merged || int32(id) == t.bos {
			return fmt.Errorf("the tokenizer has %d tokens, but the embedding only %d rows", t.Size(), rows)
		}
	}
	if rows < t.Size() {
		t.tokens, t.kinds = t.tokens[:rows], t.kinds[:rows]
		for _, added := range []addedTokens{t.rawAdded, t.normalizedAdded} {
			maps.DeleteFunc(added.ends, func(_ int32, token addedToken) bool { return !t.has(token.ID) })
		}
	}
	return nil
}
