package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"qeval/internal/misfit"
	"qeval/internal/tensorname"
	"qeval/internal/tokenizer"
	"qeval/internal/weights"
)

// A Model is a set of weights that has been checked against its architecture.
// Its head is tied to its embedding if it has no output.weight.
type Model struct {
	Name string
	// Architecture is the name that GGUF uses.
	Architecture string
	*weights.Set
	// Tokenizer is nil if TokenizerError is not. A model needs none to be a candidate.
	Tokenizer      *tokenizer.Tokenizer
	TokenizerError error
	TrainedContext int

	architecture *architecture
}

// FromSet makes a model of a GGUF's contents. Closing the model closes the set.
func FromSet(set *weights.Set, name string) (*Model, error) {
	m, err := check(set, name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	m.setTokenizer(tokenizer.FromGGUF(set.Metadata))
	return m, nil
}

// check makes a model that has no tokenizer yet.
func check(set *weights.Set, name string) (*Model, error) {
	if err := checkKind(set); err != nil {
		return nil, err
	}
	if len(set.Metadata) == 0 {
		return nil, errors.New("these are bare tensors: a model is a GGUF, or a folder with a config.json")
	}
	architectureName, err := set.Metadata.String("general.architecture")
	if err != nil {
		return nil, err
	}
	a, err := findArchitecture(architectureName)
	if err != nil {
		return nil, err
	}
	c, err := configure(a, set, 1)
	if err != nil {
		return nil, err
	}
	if err := checkTensors(set.Tensors, append(a.specs(c), c.ropeTensors...)); err != nil {
		return nil, err
	}
	return &Model{Name: name, Architecture: a.name, Set: set, TrainedContext: c.trainedContext, architecture: a}, nil
}

var errAdapter = errors.New("this is an adapter (such as LoRA), not a whole model; merge it into its base model first")

// checkKind names the files that are not weights of a model.
func checkKind(set *weights.Set) error {
	switch set.Metadata["general.type"] {
	case "imatrix":
		return misfit.ErrImportance
	case "adapter":
		return errAdapter
	}
	if slices.ContainsFunc(set.Tensors, func(t weights.Tensor) bool { return strings.Contains(t.Name, ".lora_") }) {
		return errAdapter
	}
	return nil
}

func (m *Model) setTokenizer(t *tokenizer.Tokenizer, err error) {
	if err == nil && t.Size() > m.vocabulary() {
		err = fmt.Errorf("the tokenizer has %d tokens, but the embedding only %d rows", t.Size(), m.vocabulary())
	}
	if err != nil {
		m.TokenizerError = fmt.Errorf("%s: %w", m.Name, err)
		return
	}
	m.Tokenizer = t
}

func (m *Model) vocabulary() int {
	embedding, _ := m.Tensor(tensorname.Embedding)
	return embedding.Shape().Rows
}

// Config returns the settings for windows of context positions.
func (m *Model) Config(context int) (Config, error) {
	if context > m.TrainedContext {
		return Config{}, fmt.Errorf("a context of %d is beyond the %d that %s was trained for", context, m.TrainedContext, m.Name)
	}
	c, err := configure(m.architecture, m.Set, context)
	return c.Config, err
}

// GGUFMetadata returns a copy of Metadata with the tokenizer's keys, which a folder's
// Metadata lacks. A GGUF of the model needs them.
func (m *Model) GGUFMetadata() (weights.Metadata, error) {
	metadata := maps.Clone(m.Metadata)
	if metadata.Has("tokenizer.ggml.model") {
		return metadata, nil
	}
	if m.Tokenizer == nil {
		return nil, m.TokenizerError
	}
	keys, err := m.Tokenizer.Metadata(m.vocabulary())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m.Name, err)
	}
	maps.Copy(metadata, keys)
	return metadata, nil
}

// Mismatch says why candidate is not a version of m, or returns nil. One may have a head
// where the other's is tied, and each brings its own RoPE tensors.
func (m *Model) Mismatch(candidate *Model) error {
	if difference := m.difference(candidate); difference != "" {
		return fmt.Errorf("%s does not match the reference %s: %s", candidate.Name, m.Name, difference)
	}
	return nil
}

func (m *Model) difference(candidate *Model) string {
	if candidate.Architecture != m.Architecture {
		return fmt.Sprintf("its architecture is %s, not %s", candidate.Architecture, m.Architecture)
	}
	if got, want := candidate.vocabulary(), m.vocabulary(); got != want {
		return fmt.Sprintf("its vocabulary has %d tokens, not %d", got, want)
	}
	if m.Tokenizer != nil && candidate.Tokenizer != nil {
		if difference := m.Tokenizer.Difference(candidate.Tokenizer); difference != "" {
			return difference
		}
	}
	mayDiffer := []string{tensorname.Head, ropeDivisors, ropeLongDivisors, ropeShortDivisors}
	for _, want := range m.Tensors {
		switch got, ok := candidate.Tensor(want.Name); {
		case slices.Contains(mayDiffer, want.Name):
		case !ok:
			return fmt.Sprintf("it lacks tensor %s", want.Name)
		case !slices.Equal(got.Dims, want.Dims):
			return fmt.Sprintf("its tensor %s has the shape %v, not %v", want.Name, got.Dims, want.Dims)
		}
	}
	for _, got := range candidate.Tensors {
		if _, ok := m.Tensor(got.Name); !ok && !slices.Contains(mayDiffer, got.Name) {
			return fmt.Sprintf("it has a further tensor, %s", got.Name)
		}
	}
	return ""
}
