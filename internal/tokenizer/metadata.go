package tokenizer

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Metadata returns the tokenizer.* keys of a GGUF whose embedding has vocabularySize rows.
// It fails for a tokenizer that llama.cpp has no equivalent of.
func (t *Tokenizer) Metadata(vocabularySize int) (map[string]any, error) {
	if vocabularySize < t.Size() || vocabularySize > maxTokens {
		return nil, fmt.Errorf("a vocabulary of %d tokens does not fit an embedding of %d rows", t.Size(), vocabularySize)
	}
	padded := vocabulary{tokens: slices.Clone(t.tokens), kinds: slices.Clone(t.kinds)}
	padded.padTo(vocabularySize)
	keys := maps.Clone(t.settings)
	if _, fromGGUF := keys[keyModel]; !fromGGUF {
		describe := t.describeSentencePiece
		if t.byteLevel {
			describe = t.describeByteLevel
		}
		if err := describe(keys); err != nil {
			return nil, fmt.Errorf("GGUF cannot hold this tokenizer: %w", err)
		}
		t.respellAddedSpaces(&padded)
	}
	kinds := make([]int32, vocabularySize)
	for id, k := range padded.kinds {
		kinds[id] = int32(k)
	}
	keys[keyTokens], keys[keyKinds] = padded.tokens, kinds
	if scores, ok := keys[keyScores].([]float32); ok && len(scores) < vocabularySize {
		keys[keyScores] = slices.Concat(scores, slices.Repeat([]float32{lowestScore}, vocabularySize-len(scores)))
	}
	return keys, nil
}

// lowestScore is for tokens that no merge makes.
const lowestScore = -maxMerges

func (t *Tokenizer) describeByteLevel(keys map[string]any) error {
	// llama.cpp runs Qwen without its NFC, which changes nothing in most text.
	if slices.ContainsFunc(t.normalizers, func(n normalizer) bool { return n.form != "NFC" }) {
		return errors.New("it has a normalizer other than NFC")
	}
	if t.prepend == prependAlways {
		return errors.New("its ByteLevel has add_prefix_space")
	}
	patterns, _ := t.isolatingPatterns()
	index := slices.IndexFunc(schemes, func(s scheme) bool {
		return slices.Equal(s.patterns, patterns) && s.ignoreMerges == t.ignoreMerges
	})
	if index < 0 {
		return fmt.Errorf("its pre-tokenizer is none of %s", strings.Join(schemeNames(), ", "))
	}
	merges := make([]string, len(t.merges))
	for rank, p := range t.merges {
		merges[rank] = t.tokens[p.left] + " " + t.tokens[p.right]
	}
	keys[keyModel], keys[keyPre], keys[keyMerges] = byteLevelModel, schemes[index].names[0], merges
	return nil
}

func (t *Tokenizer) describeSentencePiece(keys map[string]any) error {
	prepends := slices.Equal(t.normalizers, []normalizer{prependMarker, markSpaces})
	switch {
	case t.metaspace && len(t.normalizers) == 0:
		prepends = t.prepend != prependNever
	case t.metaspace || !prepends && !slices.Equal(t.normalizers, []normalizer{markSpaces}):
		return errors.New("it is neither byte-level nor normalized as SentencePiece is")
	}
	if len(t.splits) > 0 || t.ignoreMerges || t.splitsMarker && len(t.charactersBeforeMarker()) > 0 {
		return errors.New("it splits words in a way that SentencePiece does not")
	}
	for b := range byteTokens {
		if !t.hasBytesOf(string([]byte{byte(b)})) {
			return errors.New("it lacks byte fallback")
		}
	}
	// A token scores by the first merge that makes it.
	scores := slices.Repeat([]float32{lowestScore}, t.Size())
	for _, m := range t.merged {
		scores[m.id] = max(scores[m.id], -m.rank)
	}
	keys[keyModel], keys[keyPre], keys[keyScores], keys[keyAddSpace] = sentencePieceModel, "default", scores, prepends
	return nil
}

// respellAddedSpaces deals with added tokens such as Gemma's runs of markers, which llama.cpp
// would print as they stand. Those that merges can make become normal tokens.
func (t *Tokenizer) respellAddedSpaces(written *vocabulary) {
	for id, token := range t.tokens {
		if t.byteLevel || t.kinds[id] != userDefined || !strings.Contains(token, spaceMarker) {
			continue
		}
		if _, inModel := t.ids[token]; inModel {
			written.kinds[id] = normal
		} else {
			written.tokens[id] = t.Piece(int32(id))
		}
	}
}
