package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	keyModel         = "tokenizer.ggml.model"
	keyPre           = "tokenizer.ggml.pre"
	keyTokens        = "tokenizer.ggml.tokens"
	keyKinds         = "tokenizer.ggml.token_type"
	keyMerges        = "tokenizer.ggml.merges"
	keyScores        = "tokenizer.ggml.scores"
	keyBOS           = "tokenizer.ggml.bos_token_id"
	keyEOS           = "tokenizer.ggml.eos_token_id"
	keyEOT           = "tokenizer.ggml.eot_token_id"
	keyEOM           = "tokenizer.ggml.eom_token_id"
	keyUnknown       = "tokenizer.ggml.unknown_token_id"
	keyPadding       = "tokenizer.ggml.padding_token_id"
	keyAddBOS        = "tokenizer.ggml.add_bos_token"
	keyAddEOS        = "tokenizer.ggml.add_eos_token"
	keyAddSpace      = "tokenizer.ggml.add_space_prefix"
	keyTemplate      = "tokenizer.chat_template"
	keyTemplateNames = "tokenizer.chat_templates"

	byteLevelModel     = "gpt2"
	sentencePieceModel = "llama"
)

// A scheme is what llama.cpp means by the name of a byte-level pre-tokenizer.
type scheme struct {
	names        []string // the first is the one to write
	patterns     []string
	ignoreMerges bool
	wantsBOS     bool // unless the file says
}

var schemes = []scheme{
	{names: []string{"gpt-2", "phi-2", "mpt", "olmo"}, patterns: []string{gpt2Pattern}},
	{names: []string{"smollm", "starcoder", "refact", "command-r"}, patterns: []string{digitPattern, gpt2Pattern}},
	{names: []string{"llama-bpe", "llama3", "llama-v3", "falcon3"}, patterns: []string{llama3Pattern}, ignoreMerges: true, wantsBOS: true},
	{names: []string{"smaug-bpe", "dbrx"}, patterns: []string{llama3Pattern}},
	{names: []string{"qwen2", "deepseek-r1-qwen"}, patterns: []string{qwen2Pattern}},
	{names: []string{"tekken"}, patterns: []string{tekkenPattern}, ignoreMerges: true, wantsBOS: true},
}

func schemeNames() (names []string) {
	for _, s := range schemes {
		names = append(names, s.names...)
	}
	return names
}

// A keyReader remembers the first key that had the wrong type.
type keyReader struct {
	metadata map[string]any
	err      error
}

func read[T any](r *keyReader, key string, absent T) T {
	stored, present := r.metadata[key]
	if value, ok := stored.(T); ok {
		return value
	}
	if present && r.err == nil {
		r.err = fmt.Errorf("%s has the type %T, not %T", key, stored, absent)
	}
	return absent
}

// FromGGUF loads the tokenizer that a GGUF's metadata describes, with each value typed as it
// is stored. Absent keys mean what they mean to llama.cpp.
func FromGGUF(metadata map[string]any) (*Tokenizer, error) {
	t := &Tokenizer{settings: map[string]any{}}
	for key, value := range metadata {
		if strings.HasPrefix(key, "tokenizer.") {
			t.settings[key] = value
		}
	}
	r := &keyReader{metadata: metadata}
	err := t.readGGUF(r)
	if r.err != nil { // the cause of any other error
		err = r.err
	}
	if err != nil {
		return nil, err
	}
	t.chooseCuts()
	return t, nil
}

func (t *Tokenizer) readGGUF(r *keyReader) error {
	var readModel func(*keyReader) error
	switch model := read(r, keyModel, ""); model {
	case byteLevelModel:
		readModel = t.readByteLevel
	case sentencePieceModel:
		readModel = t.readSentencePiece
	case "":
		return errors.New("the file has no tokenizer: " + keyModel + " is missing")
	default:
		return unsupported("tokenizer model", model, byteLevelModel, sentencePieceModel)
	}
	if err := t.readTokens(r); err != nil {
		return err
	}
	if err := readModel(r); err != nil {
		return err
	}
	t.bos, t.wantsBOS = int32(read(r, keyBOS, uint32(t.bos))), read(r, keyAddBOS, t.wantsBOS)
	if !t.has(t.bos) {
		if t.bos = none; t.wantsBOS {
			return errors.New("the tokenizer asks for a BOS token, but " + keyBOS + " is missing or outside the vocabulary")
		}
	}
	return t.readAdded(r)
}

func (v *vocabulary) readTokens(r *keyReader) error {
	v.tokens = read[[]string](r, keyTokens, nil)
	size := len(v.tokens)
	if size == 0 || size > maxTokens {
		return fmt.Errorf("%s has %d tokens, outside the limits of 1 to %d", keyTokens, size, maxTokens)
	}
	kinds := read(r, keyKinds, slices.Repeat([]int32{int32(normal)}, size))
	if len(kinds) != size {
		return fmt.Errorf("%s has %d entries for %d tokens", keyKinds, len(kinds), size)
	}
	v.kinds, v.ids, v.unknownID = make([]kind, size), make(map[string]int32, size), none
	for id, token := range v.tokens {
		v.kinds[id], v.ids[token] = kind(kinds[id]), int32(id)
	}
	return nil
}

func (t *Tokenizer) readByteLevel(r *keyReader) error {
	name := read(r, keyPre, "")
	if name == "" || name == "default" {
		return fmt.Errorf("%s does not name the model's pre-tokenizer (known: %s); convert the model again",
			keyPre, strings.Join(schemeNames(), ", "))
	}
	index := slices.IndexFunc(schemes, func(s scheme) bool { return slices.Contains(s.names, name) })
	if index < 0 {
		return unsupported("pre-tokenizer", name, schemeNames()...)
	}
	s := schemes[index]
	t.byteLevel, t.ignoreMerges, t.bos, t.wantsBOS = true, s.ignoreMerges, none, s.wantsBOS
	for _, pattern := range s.patterns {
		if err := t.addSplit(pattern, isolated, false); err != nil {
			return err
		}
	}
	if _, present := r.metadata[keyMerges]; !present {
		return errors.New(keyMerges + " is missing")
	}
	merges, err := splitMerges(read[[]string](r, keyMerges, nil))
	if err != nil {
		return err
	}
	return t.setMerges(merges)
}

func (t *Tokenizer) readSentencePiece(r *keyReader) error {
	if t.scores = read[[]float32](r, keyScores, nil); len(t.scores) != len(t.tokens) {
		return fmt.Errorf("%s has %d entries for %d tokens", keyScores, len(t.scores), len(t.tokens))
	}
	t.byteFallback, t.bos, t.wantsBOS = true, 1, true
	if read(r, keyAddSpace, true) {
		t.normalizers = append(t.normalizers, prependMarker)
	}
	t.normalizers = append(t.normalizers, markSpaces)
	return nil
}

func (t *Tokenizer) readAdded(r *keyReader) error {
	// GGUF has no key for tokens that strip white space. llama.cpp knows Phi-3's by the model's name.
	name := strings.ToLower(read(r, "general.name", ""))
	isPhi3 := strings.Contains(name, "phi-3") || strings.Contains(name, "phi3")
	for id, k := range t.kinds {
		if k != control && k != unknown && k != userDefined {
			continue
		}
		token := addedToken{ID: int32(id), Content: t.tokens[id], Special: k != userDefined}
		token.RStrip = isPhi3 && !slices.Contains([]string{"<unk>", "<s>", "<|endoftext|>"}, token.Content)
		if err := t.rawAdded.add(token); err != nil {
			return err
		}
	}
	return nil
}
