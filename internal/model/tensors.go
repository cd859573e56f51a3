package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"qeval/internal/tensorname"
	"qeval/internal/weights"
)

// A tensorSpec declares one tensor of an architecture.
type tensorSpec struct {
	// name is the GGUF's, and source the Hugging Face folder's. The source of a stack of
	// experts has a %d for the expert's number.
	name, source string
	dims         []int
	// optional tensors may be absent from a GGUF. A folder has them if its config.json
	// sets the flag enabledBy.
	optional  bool
	enabledBy string

	// How the source differs:
	transposed bool
	// halvedHead is the size of a head whose RoPE pairs must become neighbours, or 0.
	halvedHead int
	// offset is added to each value.
	offset float32
	// exact keeps a matrix in f32, as all vectors are.
	exact bool
}

func weight(name, source string, dims ...int) tensorSpec {
	return tensorSpec{name: name + ".weight", source: source + ".weight", dims: dims}
}

// bias declares the bias that goes with a weight. It is optional if enabledBy names a flag.
func (w tensorSpec) bias(enabledBy string) tensorSpec {
	return tensorSpec{
		name:       strings.TrimSuffix(w.name, "weight") + "bias",
		source:     strings.TrimSuffix(w.source, "weight") + "bias",
		dims:       w.dims[:1],
		optional:   enabledBy != "",
		enabledBy:  enabledBy,
		halvedHead: w.halvedHead,
	}
}

func withBiases(enabledBy string, specs ...tensorSpec) []tensorSpec {
	var all []tensorSpec
	for _, spec := range specs {
		all = append(all, spec, spec.bias(enabledBy))
	}
	return all
}

// head is optional, as a tied head is the embedding.
func head(c *configuration) tensorSpec {
	spec := weight("output", "lm_head", c.Vocabulary, c.Width)
	spec.optional = true
	return spec
}

// specs lists all of a model's tensors, in the order of their use.
func (a *architecture) specs(c *configuration) []tensorSpec {
	outer, block := a.tensors(c)
	inputs := slices.IndexFunc(outer, func(s tensorSpec) bool { return strings.HasPrefix(s.name, "output") })
	specs := slices.Clone(outer[:inputs])
	for layer := range c.Layers {
		for _, spec := range block {
			spec.name = tensorname.BlockPrefix(layer) + spec.name
			spec.source = fmt.Sprintf("layers.%d.%s", layer, spec.source)
			specs = append(specs, spec)
		}
	}
	return append(specs, outer[inputs:]...)
}

// A stock holds the tensors that no spec has claimed yet.
type stock map[string]weights.Tensor

// take claims a tensor, and checks its shape.
func (s stock) take(name string, dims []int) (weights.Tensor, error) {
	tensor, ok := s[name]
	if !ok {
		return tensor, fmt.Errorf("tensor %s is missing", name)
	}
	delete(s, name)
	if !slices.Equal(tensor.Dims, dims) {
		return tensor, fmt.Errorf("tensor %s has the shape %v, but the model's settings call for %v", tensor.Name, tensor.Dims, dims)
	}
	return tensor, nil
}

func (s stock) has(name string) bool {
	_, ok := s[name]
	return ok
}

// checkEmpty refuses to run a model without some of its weights.
func (s stock) checkEmpty() error {
	if len(s) == 0 {
		return nil
	}
	more := ""
	if len(s) > 1 {
		more = fmt.Sprintf(" (and %d more)", len(s)-1)
	}
	first := s[slices.Min(slices.Collect(maps.Keys(s)))]
	return fmt.Errorf("tensor %s%s would be left unused, so the model is not one that qeval implements", first.Name, more)
}

// checkTensors holds a GGUF's tensors to their specs.
func checkTensors(tensors []weights.Tensor, specs []tensorSpec) error {
	unclaimed := stock{}
	for _, tensor := range tensors {
		unclaimed[tensor.Name] = tensor
	}
	for _, spec := range specs {
		if spec.optional && !unclaimed.has(spec.name) {
			continue
		}
		if _, err := unclaimed.take(spec.name, spec.dims); err != nil {
			return err
		}
	}
	return unclaimed.checkEmpty()
}
