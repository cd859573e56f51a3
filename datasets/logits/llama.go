package logits

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"qeval/datasets"
	"qeval/metrics"
)

// llama.cpp's file is the magic, three int32 sizes and the tokens. Each scored position
// then has a step, a floor, and an even number of uint16 codes.
const (
	llamaMagic       = "_logits_"
	llamaHeaderBytes = 20
	codingBytes      = 8
	// llamaRange is how far below the top the logits are cut off, in nats.
	llamaRange = 16
)

var little = binary.LittleEndian

// Tokenizer is what this package needs of the reference's.
type Tokenizer interface {
	BOS() (id int32, wanted bool)
	Piece(id int32) string
}

// HasTokens says that the file is llama.cpp's, which names its own windows.
func (f *File) HasTokens() bool { return f.codec == nil }

func (f *File) readLlamaHeader(start []byte, size int64) error {
	const mostContext, mostVocabulary = 1 << 24, 1 << 24
	if len(start) < llamaHeaderBytes {
		return f.errorf("the file is cut short within its header; was llama-perplexity stopped, or its text too short?")
	}
	field := func(i int) int { return int(int32(little.Uint32(start[len(llamaMagic)+4*i:]))) }
	f.context, f.vocabulary, f.windows = field(0), field(1), field(2)
	if f.context < 3 || f.context > mostContext || f.vocabulary < 1 || f.vocabulary > mostVocabulary || f.windows < 1 {
		return f.errorf("its header is damaged: it claims %d windows of %d tokens, and a vocabulary of %d", f.windows, f.context, f.vocabulary)
	}
	f.First = datasets.LlamaCpp.FirstScored(f.context)
	f.rowsPerWindow = f.context - 1 - f.First
	f.offset = llamaHeaderBytes + 4*int64(f.windows)*int64(f.context)
	f.rowBytes = codingBytes + 2*int64(f.vocabulary+f.vocabulary%2)
	windowBytes := f.rowBytes * int64(f.rowsPerWindow)
	if whole := max(size-f.offset, 0) / windowBytes; whole < int64(f.windows) {
		return f.errorf("the file is cut short, with %d of its %d windows; was llama-perplexity stopped, or the disk full?", whole, f.windows)
	}
	if extra := size - f.offset - windowBytes*int64(f.windows); extra > 0 {
		return f.errorf("the file has %d bytes more than its header accounts for", extra)
	}

	// The likeliest token has a probability from 1/vocabulary to 1. NaN is for the row to report.
	for _, offset := range []int64{f.offset, size - f.rowBytes} {
		const slack = 0.01
		var data [codingBytes]byte
		f.read(data[:], offset)
		coding := parseCoding(data[:])
		top := float64(coding.Floor + math.MaxUint16*coding.Step)
		if coding.Step < 0 || coding.Floor == 0 || top > slack || top < -math.Log(float64(f.vocabulary))-slack {
			return f.errorf("the file is damaged: what lies at byte %d is not log probabilities", offset)
		}
	}
	return f.Err()
}

func parseCoding(data []byte) metrics.Coding {
	step, floor := math.Float32frombits(little.Uint32(data)), math.Float32frombits(little.Uint32(data[4:]))
	// In a row that spans less than the range, the floor is simply the least logit.
	return metrics.Coding{Floor: floor, Step: step, Cut: step*math.MaxUint16 > llamaRange-0.01}
}

// Windows returns the first count of the windows that llama.cpp ran, or all of them for 0.
func (f *File) Windows(count, vocabulary int, tokenizer Tokenizer) (datasets.Windows, error) {
	w := datasets.Windows{Context: f.context, Protocol: datasets.LlamaCpp, FirstScored: f.First}
	if err := f.checkVocabulary(vocabulary); err != nil {
		return w, err
	}
	if count <= 0 || count > f.windows {
		count = f.windows
	}
	data := make([]byte, 4*f.context)
	for window := range count {
		f.read(data, llamaHeaderBytes+int64(window)*int64(len(data)))
		tokens := make([]int32, f.context)
		for i := range tokens {
			if tokens[i] = int32(little.Uint32(data[4*i:])); tokens[i] < 0 || int(tokens[i]) >= vocabulary {
				return w, f.errorf("the file is damaged: window %d has token %d, which the vocabulary lacks", window+1, tokens[i])
			}
		}
		w.Tokens = append(w.Tokens, tokens)
	}
	// The tokens are saved before BOS, if the text starts with it, overwrites each window's first.
	if bos, _ := tokenizer.BOS(); w.Tokens[0][0] == bos {
		for _, tokens := range w.Tokens {
			tokens[0] = bos
		}
	}
	return w, f.Err()
}

func (f *File) matchTokens(ours datasets.Windows, tokenizer Tokenizer) error {
	var difference string
	switch {
	case ours.Protocol != datasets.LlamaCpp:
		difference = fmt.Sprintf("its protocol is %s, not %s", datasets.LlamaCpp, ours.Protocol)
	case ours.Context != f.context:
		difference = fmt.Sprintf("its context is %d, not %d", f.context, ours.Context)
	case len(ours.Tokens) > f.windows:
		difference = fmt.Sprintf("its number of windows is %d, not %d", f.windows, len(ours.Tokens))
	}
	if difference != "" {
		return f.errorf("%s; what matches it is --protocol %s --context %d --chunks %d", difference, datasets.LlamaCpp, f.context, f.windows)
	}

	its, err := f.Windows(len(ours.Tokens), f.vocabulary, tokenizer)
	if err != nil {
		return err
	}
	for w, our := range ours.Tokens {
		for i := range our {
			if its.Tokens[w][i] != our[i] {
				return f.errorf("its tokens are not ours: from token %d of window %d it has %s, and we have %s; %s, or leave out --text to use its own windows",
					i+1, w+1, quote(its.Tokens[w][i:], tokenizer), quote(our[i:], tokenizer), likelyCause(its.Tokens[w], our, tokenizer))
			}
		}
	}
	return nil
}

func likelyCause(its, ours []int32, tokenizer Tokenizer) string {
	if bos, _ := tokenizer.BOS(); (its[0] == bos) != (ours[0] == bos) {
		return "only one starts with BOS, so set tokenizer.ggml.add_bos_token in llama.cpp's model as the reference has it"
	}
	// llama.cpp reads \n and the like in a text as escapes, and never reads special tokens.
	return "give the text that llama-perplexity read, without --parse-special, and give that program --no-escape"
}

func quote(tokens []int32, tokenizer Tokenizer) string {
	tokens = tokens[:min(len(tokens), 5)]
	var text strings.Builder
	for _, token := range tokens {
		text.WriteString(tokenizer.Piece(token))
	}
	return fmt.Sprintf("%.60q %v", text.String(), tokens)
}
