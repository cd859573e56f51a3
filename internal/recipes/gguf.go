package recipes

import (
	"fmt"
	"maps"
	"slices"

	"qeval/codecs"
	"qeval/internal/weights"
)

// quantizationVersion is the version of GGML's block layouts.
const quantizationVersion uint32 = 2

// GGUF returns the metadata and the tensors' headers of the plan's file, given the model's own
// metadata with its tokenizer. It refuses a codec that GGUF has no type for.
func (p Plan) GGUF(source weights.Metadata) (weights.Metadata, []weights.Header, error) {
	var headers []weights.Header
	for _, c := range p.Choices {
		if _, ok := codecs.GGMLType(c.Codec); !ok && c.Changes() {
			return nil, nil, fmt.Errorf("GGUF has no type for %s, so it can be measured but not written", c.Codec.Info().Name)
		}
		if c.Bytes != c.Codec.Size(c.Source.Shape()) {
			return nil, nil, fmt.Errorf("GGUF cannot hold the experts of %s in %s, as each has its own scale", c.Source.Name, c.Codec.Info().Name)
		}
		headers = append(headers, weights.Header{Name: c.Source.Name, Dims: c.Source.Dims, Codec: c.Codec})
	}
	metadata := weights.Metadata{}
	maps.Copy(metadata, source)
	metadata["general.quantization_version"] = quantizationVersion
	if fileType, ok := p.fileType(source); ok {
		metadata["general.file_type"] = fileType
	} else {
		delete(metadata, "general.file_type")
	}
	return metadata, headers, nil
}

// FileSize is the size of the plan's GGUF, if there can be one.
func (p Plan) FileSize(source weights.Metadata) (int, error) {
	metadata, headers, err := p.GGUF(source)
	if err != nil {
		return 0, err
	}
	return weights.GGUFSize(metadata, headers)
}

// otherFileTypes has the codecs that a file can be named after, though no preset is.
var otherFileTypes = map[string]uint32{"mxfp4": 38, "nvfp4": 39}

// fileType is the preset's number, or else that of the codec which holds the most weights.
func (p Plan) fileType(source weights.Metadata) (uint32, bool) {
	if p.preset != nil {
		return p.preset.fileType, true
	}
	if stored, ok := source["general.file_type"].(uint32); ok && !slices.ContainsFunc(p.Choices, Choice.Changes) {
		return stored, true
	}
	held, commonest := map[string]int{}, ""
	for _, c := range p.Choices {
		name := c.Codec.Info().Name
		if held[name] += c.Source.Shape().Len(); held[name] > held[commonest] {
			commonest = name
		}
	}
	if namesake := findPreset(commonest); namesake != nil {
		return namesake.fileType, true
	}
	fileType, ok := otherFileTypes[commonest]
	return fileType, ok
}
