package tokenizer

import (
	"errors"
	"fmt"
	"time"
	"unicode/utf8"
)

const (
	maxWordBytes = 1 << 26
	// maxRemembered bounds each of an encoder's caches.
	maxRemembered = 1 << 19
)

// Encode returns the tokens of text, with no BOS. With parseSpecial, the text of a special
// token becomes that token; without, it is plain text. A byte that the vocabulary has no way
// to spell is dropped, and counted.
func (t *Tokenizer) Encode(text string, parseSpecial bool) (ids []int32, droppedBytes int, err error) {
	if !utf8.ValidString(text) {
		return nil, 0, errors.New("the text to tokenize is not valid UTF-8")
	}
	e := encoder{
		Tokenizer:    t,
		merger:       merger{vocabulary: &t.vocabulary},
		parseSpecial: parseSpecial,
		deadline:     time.Now().Add(patternTime + time.Duration(len(text))*patternTimePerByte),
		output:       make([]int32, 0, len(text)/4),
		seen:         make([]map[string]encoded, len(t.splits)+1),
	}
	for depth := range e.seen {
		e.seen[depth] = map[string]encoded{}
	}
	if err := e.aroundAdded(&t.rawAdded, text, true, e.encodeRaw); err != nil {
		return nil, 0, err
	}
	return e.output, e.dropped, nil
}

// An encoder is the state of one call of Encode.
type encoder struct {
	*Tokenizer
	merger       merger
	parseSpecial bool
	deadline     time.Time
	output       []int32
	dropped      int
	seen         []map[string]encoded // by the number of splits that the text has been through
}

// encoded says where in the output a text's tokens already stand.
type encoded struct{ start, end, dropped int }

// aroundAdded emits the added tokens in text, and hands what lies between them to encode.
func (e *encoder) aroundAdded(added *addedTokens, text string, atStart bool, encode func(string, bool) error) error {
	for from := 0; from < len(text); atStart = false {
		before, id, after := added.cut(text, from, e.parseSpecial)
		if before != "" {
			if err := encode(before, atStart); err != nil {
				return err
			}
		}
		if id != none {
			e.output = append(e.output, id)
		}
		from = len(text) - len(after)
	}
	return nil
}

func (e *encoder) encodeRaw(text string, atStart bool) error {
	text, err := normalize(e.normalizers, text)
	if err != nil {
		return err
	}
	return e.aroundAdded(&e.normalizedAdded, text, atStart, e.encodeNormalized)
}

func (e *encoder) encodeNormalized(text string, atStart bool) error {
	for text = e.prepare(text, atStart); text != ""; {
		chunk := e.nextChunk(text)
		if err := e.encodeOnce(chunk, 0); err != nil {
			return err
		}
		text = text[len(chunk):]
	}
	return nil
}

// encodeOnce is encodePart, unless the same text has been encoded before.
func (e *encoder) encodeOnce(text string, depth int) error {
	seen := e.seen[depth]
	if earlier, ok := seen[text]; ok {
		e.output = append(e.output, e.output[earlier.start:earlier.end]...)
		e.dropped += earlier.dropped
		return nil
	}
	start, dropped := len(e.output), e.dropped
	err := e.encodePart(text, depth)
	if len(seen) < maxRemembered {
		seen[text] = encoded{start, len(e.output), e.dropped - dropped}
	}
	return err
}

// encodePart emits the tokens of text that has been through the first depth splits.
func (e *encoder) encodePart(text string, depth int) error {
	if depth == len(e.splits) {
		if len(text) > maxWordBytes {
			return fmt.Errorf("the text has a word of %d bytes, beyond the limit of %d", len(text), maxWordBytes)
		}
		var dropped int
		e.output, dropped = e.merger.appendWord(e.output, text)
		e.dropped += dropped
		return nil
	}
	parts, err := e.splits[depth].parts(text, e.deadline)
	for i := 0; i < len(parts) && err == nil; i++ {
		err = e.encodeOnce(parts[i], depth+1)
	}
	return err
}
