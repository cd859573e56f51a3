package datasets

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
)

// Tokenizer is what this package needs of a model's tokenizer.
type Tokenizer interface {
	// Encode adds no BOS. droppedBytes counts the bytes that the vocabulary lacks.
	Encode(text string, parseSpecial bool) (ids []int32, droppedBytes int, err error)
	// BOS returns the token that begins a text, and whether the model wants it.
	BOS() (id int32, wanted bool)
}

// Options say how to cut a text. The zero value is llama-perplexity's default.
type Options struct {
	Protocol     Protocol // LlamaCpp if empty
	Context      int      // tokens in a window; 0 for the protocol's default
	Chunks       int      // the number of windows, from the start; 0 for all
	ParseSpecial bool     // read the text of a special token as that token
}

// Windows is a tokenized text, in consecutive windows of equal length.
type Windows struct {
	Tokens   [][]int32
	Context  int
	Protocol Protocol
	// The logits at positions FirstScored to Context-2 are scored, each against the next token.
	FirstScored int
	// DroppedBytes counts the bytes that the vocabulary lacks, in the part of the text that was tokenized.
	DroppedBytes int
}

// Cut tokenizes a text and cuts it into windows. The tail that fills no window is dropped.
func Cut(text Text, tok Tokenizer, options Options) (Windows, error) {
	protocol, err := ParseProtocol(string(cmp.Or(options.Protocol, LlamaCpp)))
	if err != nil {
		return Windows{}, err
	}
	options.Protocol, options.Context = protocol, cmp.Or(options.Context, protocol.DefaultContext())
	if err := options.validate(); err != nil {
		return Windows{}, err
	}
	ids, dropped, err := tokenize(text, tok, options)
	if err != nil {
		return Windows{}, fmt.Errorf("tokenizing %s: %w", text.Name, err)
	}
	bos, wantsBOS := tok.BOS()
	if wantsBOS {
		ids = slices.Insert(ids, 0, bos)
	}
	context := options.Context
	available := len(ids) / context
	if available < max(options.Chunks, 1) {
		return Windows{}, tooShort(text.Name, len(ids), options)
	}
	w := Windows{Context: context, Protocol: protocol, FirstScored: protocol.FirstScored(context), DroppedBytes: dropped}
	w.Tokens = slices.Collect(slices.Chunk(ids[:cmp.Or(options.Chunks, available)*context], context))
	if wantsBOS && protocol == LlamaCpp {
		for _, window := range w.Tokens {
			window[0] = bos
		}
	}
	return w, nil
}

func (o Options) validate() error {
	if o.Context < 2 || o.Protocol.FirstScored(o.Context) > o.Context-2 {
		return fmt.Errorf("a context of %d leaves no token to score under the %s protocol", o.Context, o.Protocol)
	}
	if o.Chunks < 0 {
		return fmt.Errorf("the number of windows is %d; give a positive number, or 0 for all", o.Chunks)
	}
	if max(o.Chunks, 1) > math.MaxInt32/o.Context {
		return fmt.Errorf("%d windows of %d tokens are more than any text may hold", max(o.Chunks, 1), o.Context)
	}
	return nil
}

func tooShort(name string, found int, o Options) error {
	if fits := found / o.Context; fits > 0 {
		return fmt.Errorf("%s is too short: it has %d tokens, and %d windows of %d need %d; ask for at most %d, or give more text",
			name, found, o.Chunks, o.Context, o.Chunks*o.Context, fits)
	}
	needs := fmt.Sprintf("one window needs %d", o.Context)
	if o.Chunks > 1 {
		needs = fmt.Sprintf("%d windows of %d need %d", o.Chunks, o.Context, o.Chunks*o.Context)
	}
	return fmt.Errorf("%s is too short: it has %d tokens, and %s; give more text, or a shorter context", name, found, needs)
}

// tokenize returns the tokens of the whole text, or of a start of it that is
// long enough for the windows asked for.
func tokenize(text Text, tok Tokenizer, o Options) (ids []int32, dropped int, err error) {
	const (
		leastBytes    = 128 << 10 // so little is quick to tokenize anyway
		bytesPerToken = 5         // a first guess, a little above English prose's
		spareTokens   = 256       // ending a text early changes only its last word's tokens
	)
	needed := o.Chunks*o.Context + spareTokens
	size := len(text.Content)
	if o.Chunks > 0 && needed < size/bytesPerToken {
		size = max(needed*bytesPerToken, leastBytes)
	}
	for ; ; size *= 2 {
		start := text
		start.Content = text.Content[:endOfWord(text.Content, size)]
		ids, dropped, err = tok.Encode(o.Protocol.prepare(start), o.ParseSpecial)
		if err != nil || len(start.Content) == len(text.Content) || len(ids) >= needed {
			return ids, dropped, err
		}
	}
}

// endOfWord returns the first offset past from where white space follows a word, or len(s).
func endOfWord(s string, from int) int {
	const space = " \t\r\n"
	rest := strings.TrimLeft(s[min(from, len(s)):], space)
	if i := strings.IndexAny(rest, space); i >= 0 {
		return len(s) - len(rest) + i
	}
	return len(s)
}

// Hash identifies the tokens, their windows and the scored positions, as SHA-256 in hexadecimal.
func (w Windows) Hash() string {
	h := sha256.New()
	fmt.Fprintf(h, "%s %d %d\n", w.Protocol, w.Context, w.FirstScored)
	for _, window := range w.Tokens {
		_ = binary.Write(h, binary.LittleEndian, window) // A hash never fails to write.
	}
	return hex.EncodeToString(h.Sum(nil))
}
