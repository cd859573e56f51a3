package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An architecture is one value of a GGUF's general.architecture.
type architecture struct {
	name string
	// converters turn a config.json into GGUF metadata, by its model_type.
	converters map[string]func(*conversion)
	// configure reads what the GGUF's metadata says beyond the sizes.
	configure func(*configuration)
	// tensors declares the tensors outside the blocks, and those of one block.
	tensors func(*configuration) (outer, block []tensorSpec)
}

var architectures = []*architecture{&gemma3, &gpt2, &llama, &phi3, &qwen2, &qwen3, &qwen3MoE}

func findArchitecture(name string) (*architecture, error) {
	var known []string
	for _, a := range architectures {
		if a.name == name {
			return a, nil
		}
		known = append(known, a.name)
	}
	return nil, unknownArchitecture(name, known)
}

func findModelType(modelType string) (*architecture, error) {
	var known []string
	for _, a := range architectures {
		if a.converters[modelType] != nil {
			return a, nil
		}
		known = slices.AppendSeq(known, maps.Keys(a.converters))
	}
	return nil, unknownArchitecture(modelType, known)
}

func unknownArchitecture(name string, known []string) error {
	slices.Sort(known)
	return fmt.Errorf("unknown architecture %q; the known ones are %s", name, strings.Join(known, ", "))
}
