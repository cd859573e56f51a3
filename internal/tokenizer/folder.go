package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"qeval/internal/jsonfile"
	"qeval/internal/textfile"
)

// A folder is what a Hugging Face model's files say about its tokenizer.
type folder struct {
	tokenizer tokenizerFile
	config    struct { // tokenizer_config.json
		specialNames
		Added    map[int32]addedToken `json:"added_tokens_decoder"`
		AddBOS   *bool                `json:"add_bos_token"`
		AddEOS   *bool                `json:"add_eos_token"`
		Template chatTemplates        `json:"chat_template"`
	}
	names specialNames // special_tokens_map.json
	model struct {     // config.json
		modelIDs
		Text modelIDs `json:"text_config"`
	}
	generation modelIDs // generation_config.json
	processor  struct { // chat_template.json
		Template chatTemplates `json:"chat_template"`
	}
	templates chatTemplates // the .jinja files
}

type specialNames struct {
	BOS     tokenName `json:"bos_token"`
	EOS     tokenName `json:"eos_token"`
	Unknown tokenName `json:"unk_token"`
	Padding tokenName `json:"pad_token"`
}

type modelIDs struct {
	BOS     idList `json:"bos_token_id"`
	EOS     idList `json:"eos_token_id"`
	Padding idList `json:"pad_token_id"`
}

// A tokenName is written as a string, or as an object with a content.
type tokenName string

func (n *tokenName) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		return json.Unmarshal(data, &struct{ Content *string }{(*string)(n)})
	}
	return json.Unmarshal(data, (*string)(n))
}

// An idList is written as a list, or as one id.
type idList []int32

func (l *idList) UnmarshalJSON(data []byte) error {
	if data[0] != '[' && string(data) != "null" {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]int32)(l))
}

// chatTemplates are written as a list, or as the text of the default one.
type chatTemplates []chatTemplate

type chatTemplate struct{ Name, Template string }

const defaultTemplate = "default"

func (c *chatTemplates) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]chatTemplate)(c))
	}
	*c = chatTemplates{{Name: defaultTemplate}}
	return json.Unmarshal(data, &(*c)[0].Template)
}

// FromFolder loads the tokenizer of a Hugging Face model: tokenizer.json, and what the
// configuration files beside it say about special tokens and chat templates.
// The text of an added token that is beyond the embedding's rows is plain text.
func FromFolder(dir string, rows int) (*Tokenizer, error) {
	var f folder
	path := filepath.Join(dir, "tokenizer.json")
	if err := jsonfile.Read(path, &f.tokenizer); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no tokenizer.json; transformers writes one with "+
			"AutoTokenizer.from_pretrained(folder).save_pretrained(folder)", dir)
	} else if err != nil {
		return nil, err
	}
	if err := f.readOptional(dir); err != nil {
		return nil, err
	}
	f.reconcileAdded(rows)
	t, err := f.tokenizer.build()
	if err == nil {
		err = f.setSpecialTokens(t)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	f.setChatTemplates(t.settings)
	return t, nil
}

func (f *folder) readOptional(dir string) error {
	for _, file := range []struct {
		name string
		into any
	}{
		{"tokenizer_config.json", &f.config},
		{"special_tokens_map.json", &f.names},
		{"config.json", &f.model},
		{"generation_config.json", &f.generation},
		{"chat_template.json", &f.processor},
	} {
		if err := jsonfile.Read(filepath.Join(dir, file.name), file.into); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	text, err := textfile.Read(filepath.Join(dir, "chat_template.jinja"))
	if err == nil {
		f.templates = chatTemplates{{defaultTemplate, text}}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// reconcileAdded takes in the added tokens that only tokenizer_config.json lists, and leaves
// out those that the model has no row for, such as the image token of a text-only Gemma 3.
func (f *folder) reconcileAdded(rows int) {
	added := f.tokenizer.AddedTokens
	for _, token := range added {
		delete(f.config.Added, token.ID)
	}
	for _, id := range slices.Sorted(maps.Keys(f.config.Added)) {
		token := f.config.Added[id]
		token.ID = id
		added = append(added, token)
	}
	f.tokenizer.AddedTokens = slices.DeleteFunc(added, func(token addedToken) bool { return int(token.ID) >= rows })
}

func (f *folder) setSpecialTokens(t *Tokenizer) error {
	leading, trailing, err := f.tokenizer.templateEnds()
	if err != nil {
		return err
	}
	// A name is surer than an id: a config.json often keeps its class's defaults.
	find := func(name tokenName, ids ...idList) int32 {
		if id := int32(slices.Index(t.tokens, string(name))); name != "" && id != none {
			return id
		}
		if all := slices.Concat(ids...); len(all) > 0 && t.has(all[0]) {
			return all[0]
		}
		return none
	}
	t.bos = find(cmp.Or(leading, f.config.BOS, f.names.BOS), f.model.BOS, f.model.Text.BOS, f.generation.BOS)
	t.wantsBOS = orDefault(f.config.AddBOS, leading != "")
	if t.wantsBOS && t.bos == none {
		return errors.New("the tokenizer asks for a BOS token, but no file names one that is in the vocabulary")
	}
	eos := find(cmp.Or(f.config.EOS, f.names.EOS), f.model.EOS, f.model.Text.EOS, f.generation.EOS)
	ids := map[string]int32{
		keyBOS:     t.bos,
		keyEOS:     eos,
		keyUnknown: find(cmp.Or(f.config.Unknown, f.names.Unknown), idList{t.unknownID}),
		keyPadding: find(cmp.Or(f.config.Padding, f.names.Padding), f.model.Padding, f.model.Text.Padding),
	}
	free := []string{keyEOT, keyEOM}
	taken := map[int32]bool{eos: true}
	for _, id := range slices.Concat(f.generation.EOS, f.model.EOS, f.model.Text.EOS) {
		if len(free) > 0 && t.has(id) && !taken[id] && t.kinds[id] != normal && !slices.Contains(stopsByName, t.tokens[id]) {
			ids[free[0]], free, taken[id] = id, free[1:], true
		}
	}
	for key, id := range ids {
		if id != none {
			t.settings[key] = uint32(id)
		}
	}
	t.settings[keyAddBOS] = t.wantsBOS
	t.settings[keyAddEOS] = eos != none && orDefault(f.config.AddEOS, find(trailing) == eos)
	return nil
}

// stopsByName end generation in llama.cpp with no key of their own. That leaves its two keys
// for further stop tokens to those that end a turn.
var stopsByName = []string{"<|endoftext|>", "<|end_of_text|>", "<|eom_id|>"}

// templateEnds returns the tokens that the post-processor puts before and after a text.
func (f *tokenizerFile) templateEnds() (leading, trailing tokenName, err error) {
	for _, step := range f.PostProcessor.steps() {
		switch step.Type {
		case "ByteLevel": // it changes only offsets
		case "BertProcessing", "RobertaProcessing":
			leading, trailing = step.CLS[0], step.SEP[0]
		case "TemplateProcessing":
			if n := len(step.Single); n > 0 {
				leading, trailing = step.Single[0].SpecialToken.ID, step.Single[n-1].SpecialToken.ID
			}
		default:
			return "", "", unsupported("post-processor", step.Type, "BertProcessing", "ByteLevel", "RobertaProcessing", "Sequence", "TemplateProcessing")
		}
	}
	return leading, trailing, nil
}

// setChatTemplates lets a later source replace an earlier one, as transformers does.
func (f *folder) setChatTemplates(settings map[string]any) {
	named := map[string]bool{}
	for _, c := range slices.Concat(f.processor.Template, f.config.Template, f.templates) {
		if c.Name == defaultTemplate {
			settings[keyTemplate] = c.Template
		} else {
			settings[keyTemplate+"."+c.Name], named[c.Name] = c.Template, true
		}
	}
	if len(named) > 0 {
		settings[keyTemplateNames] = slices.Sorted(maps.Keys(named))
	}
}
