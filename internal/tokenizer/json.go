package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// tokenizerFile is tokenizer.json.
type tokenizerFile struct {
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *component
	PreTokenizer  *component `json:"pre_tokenizer"`
	PostProcessor *component `json:"post_processor"`
	Model         modelSection
}

type modelSection struct {
	Type         string
	Vocab        json.RawMessage
	Merges       json.RawMessage
	Dropout      float64
	Unknown      string `json:"unk_token"`
	Prefix       string `json:"continuing_subword_prefix"`
	Suffix       string `json:"end_of_word_suffix"`
	FuseUnknown  bool   `json:"fuse_unk"`
	ByteFallback bool   `json:"byte_fallback"`
	IgnoreMerges bool   `json:"ignore_merges"`
}

// A component is a normalizer, a pre-tokenizer or a post-processor. Type says which fields apply.
type component struct {
	Type                                   string
	Normalizers, PreTokenizers, Processors []component

	Prepend, Content, Replacement, Behavior string
	Pattern                                 struct{ String, Regex string }
	Invert                                  bool
	Split                                   *bool
	PrependScheme                           *string `json:"prepend_scheme"`
	AddPrefixSpace                          *bool   `json:"add_prefix_space"`
	UseRegex                                *bool   `json:"use_regex"`
	IndividualDigits                        bool    `json:"individual_digits"`

	Single   []struct{ SpecialToken struct{ ID tokenName } }
	CLS, SEP [1]tokenName // their ids follow
}

// steps flattens sequences. A nil component has no steps.
func (c *component) steps() []component {
	if c == nil {
		return nil
	}
	if c.Type != "Sequence" {
		return []component{*c}
	}
	var steps []component
	for _, child := range slices.Concat(c.Normalizers, c.PreTokenizers, c.Processors) {
		steps = append(steps, child.steps()...)
	}
	return steps
}

func orDefault[T any](value *T, absent T) T {
	if value == nil {
		return absent
	}
	return *value
}

// build makes all of a tokenizer but what the files beside tokenizer.json decide.
func (f *tokenizerFile) build() (*Tokenizer, error) {
	t := &Tokenizer{bos: none, settings: map[string]any{}}
	if err := t.setModel(f.Model); err != nil {
		return nil, err
	}
	normalizers, preTokenizers := f.Normalizer.steps(), f.PreTokenizer.steps()
	if count := len(normalizers) + len(preTokenizers); count > maxSteps {
		return nil, fmt.Errorf("%d normalizers and pre-tokenizers are more than the limit of %d", count, maxSteps)
	}
	for _, step := range normalizers {
		n, err := newNormalizer(step)
		if err != nil {
			return nil, err
		}
		t.normalizers = append(t.normalizers, n)
	}
	for _, step := range preTokenizers {
		if err := t.addPreTokenizer(step, len(preTokenizers)); err != nil {
			return nil, err
		}
	}
	t.chooseCuts()
	for _, token := range f.AddedTokens {
		if err := t.addToken(token); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (v *vocabulary) setModel(model modelSection) error {
	// Files as old as GPT-2's name no type.
	switch {
	case model.Type != "BPE" && (model.Type != "" || model.Merges == nil):
		return unsupported("tokenizer model", cmp.Or(model.Type, "untyped"), "BPE")
	case model.Dropout != 0:
		return errors.New("unsupported BPE setting dropout")
	case model.Prefix != "":
		return errors.New("unsupported BPE setting continuing_subword_prefix")
	case model.Suffix != "":
		return errors.New("unsupported BPE setting end_of_word_suffix")
	}
	v.ignoreMerges, v.byteFallback, v.fuseUnknown = model.IgnoreMerges, model.ByteFallback, model.FuseUnknown
	// These two are most of the time that loading takes.
	var group errgroup.Group
	group.Go(func() error { return v.setTokens(model.Vocab) })
	merges, mergesErr := parseMerges(model.Merges)
	if err := group.Wait(); err != nil {
		return fmt.Errorf("vocab: %w", err)
	}
	if mergesErr != nil {
		return fmt.Errorf("merges: %w", mergesErr)
	}
	v.unknownID = none
	if id, ok := v.ids[model.Unknown]; ok && model.Unknown != "" {
		v.unknownID, v.kinds[id] = id, unknown
	}
	return v.setMerges(merges)
}

func (v *vocabulary) setTokens(vocab json.RawMessage) error {
	// Growing the map would cost more than filling it.
	v.ids = make(map[string]int32, min(bytes.Count(vocab, []byte(":")), maxTokens))
	if err := json.Unmarshal(vocab, &v.ids); err != nil {
		return err
	}
	size := 0
	for _, id := range v.ids {
		if err := checkID(id); err != nil {
			return err
		}
		size = max(size, int(id)+1)
	}
	if size == 0 {
		return errors.New("there are no tokens")
	}
	v.tokens, v.kinds = make([]string, size), make([]kind, size)
	for token, id := range v.ids {
		if v.kinds[id] != 0 {
			return fmt.Errorf("two tokens have the id %d", id)
		}
		v.tokens[id], v.kinds[id] = token, normal
		if _, isByte := parseByteToken(token); isByte && v.byteFallback {
			v.kinds[id] = rawByte
		}
	}
	for id, k := range v.kinds {
		if k == 0 {
			v.tokens[id], v.kinds[id] = paddingToken(id), unused
		}
	}
	return nil
}

func checkID(id int32) error {
	if id < 0 || id >= maxTokens {
		return fmt.Errorf("token id %d is outside the limits, 0 to %d", id, maxTokens-1)
	}
	return nil
}

// parseMerges reads either spelling: "a b", or ["a", "b"].
func parseMerges(list json.RawMessage) ([][2]string, error) {
	if opening, _, _ := bytes.Cut(list, []byte(`"`)); bytes.Count(opening, []byte("[")) > 1 {
		var pairs [][2]string
		err := json.Unmarshal(list, &pairs)
		return pairs, err
	}
	var lines []string
	if err := json.Unmarshal(list, &lines); err != nil {
		return nil, err
	}
	return splitMerges(lines)
}

func splitMerges(lines []string) ([][2]string, error) {
	merges := make([][2]string, len(lines))
	for i, line := range lines {
		left, right, ok := strings.Cut(line, " ")
		if !ok {
			return nil, fmt.Errorf("merge %d, %q, is not two tokens", i, line)
		}
		merges[i] = [2]string{left, right}
	}
	return merges, nil
}

func (t *Tokenizer) addToken(token addedToken) error {
	if id, ok := t.ids[token.Content]; ok {
		token.ID = id // the model's id wins, as in Hugging Face's tokenizers
	} else if err := checkID(token.ID); err != nil {
		return err
	} else if !t.isPadding(token.ID) && t.tokens[token.ID] != token.Content {
		return fmt.Errorf("added token %q has id %d, which belongs to %q", token.Content, token.ID, t.tokens[token.ID])
	}
	t.padTo(int(token.ID) + 1)
	t.tokens[token.ID] = token.Content
	switch {
	case token.ID == t.unknownID:
	case token.Special:
		t.kinds[token.ID] = control
	default:
		t.kinds[token.ID] = userDefined
	}
	if !token.Normalized {
		return t.rawAdded.add(token)
	}
	var err error
	if token.Content, err = normalize(t.normalizers, token.Content); err != nil {
		return err
	}
	return t.normalizedAdded.add(token)
}
