package model

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"qeval/internal/tensorname"
	"qeval/internal/weights"
)

var (
	// wrappers are the modules that a checkpoint may or may not have around its model.
	wrappers = regexp.MustCompile(`^((model|transformer|language_model)\.)*`)
	// buffers are saved beside the weights, but follow from the settings.
	buffers = regexp.MustCompile(`(\.attn\.bias|\.attn\.masked_bias|rotary_emb\.inv_freq)$`)
)

func (c *conversion) convertTensors(tensors []weights.Tensor, specs []tensorSpec) error {
	unclaimed, err := c.stockOf(tensors)
	if err != nil {
		return err
	}
	tied := c.flag("tie_word_embeddings", false) && unclaimed.tie(specs[0].source, "lm_head.weight")
	for _, spec := range specs {
		if spec.name == tensorname.Head && tied || spec.enabledBy != "" && !c.flag(spec.enabledBy, false) {
			continue
		}
		tensor, err := spec.convert(unclaimed)
		if err != nil {
			return err
		}
		c.out.Tensors = append(c.out.Tensors, tensor)
	}
	c.fail(unclaimed.checkEmpty())
	return c.err
}

// stockOf files the language model's tensors under the names that specs use.
func (c *conversion) stockOf(tensors []weights.Tensor) (stock, error) {
	s := stock{}
	for _, tensor := range tensors {
		name := wrappers.ReplaceAllString(tensor.Name, "")
		if block, ok := strings.CutPrefix(name, "h."); ok {
			name = "layers." + block
		}
		if buffers.MatchString(name) || slices.ContainsFunc(c.foreign, func(p string) bool { return strings.HasPrefix(name, p) }) {
			continue
		}
		if s.has(name) {
			return nil, fmt.Errorf("tensors %s and %s are the same weight", s[name].Name, tensor.Name)
		}
		if stored := tensor.Codec().Info().Name; !slices.Contains([]string{"f32", "f16", "bf16", "f64"}, stored) {
			return nil, fmt.Errorf("tensor %s is stored as %s, but a folder's weights must be f32, f16, bf16 or f64", tensor.Name, stored)
		}
		s[name] = tensor
	}
	return s, nil
}

// tie leaves one copy of a shared matrix, under the embedding's name. Like transformers,
// it declines if both are stored and they differ.
func (s stock) tie(embedding, head string) bool {
	if !s.has(head) {
		return true
	}
	if !s.has(embedding) {
		s[embedding] = s[head]
	} else if !bytes.Equal(s[embedding].Bytes(), s[head].Bytes()) {
		return false
	}
	delete(s, head)
	return true
}

// convert claims the spec's source, and returns a view of it as a GGUF holds it.
func (spec tensorSpec) convert(s stock) (weights.Tensor, error) {
	tensor, err := spec.claim(s)
	if err != nil {
		return tensor, err
	}
	if spec.halvedHead > 0 {
		tensor = interleave(tensor, spec.halvedHead)
	}
	if spec.exact || len(spec.dims) == 1 || tensor.Codec().Info().Name == "f64" {
		tensor = tensor.Widen(spec.offset)
	}
	tensor.Name = spec.name
	return tensor, nil
}

func (spec tensorSpec) claim(s stock) (weights.Tensor, error) {
	switch {
	case spec.transposed:
		tensor, err := s.take(spec.source, []int{spec.dims[1], spec.dims[0]})
		if err != nil {
			return tensor, err
		}
		return tensor.Transpose(), nil
	case len(spec.dims) == 3:
		experts := make([]weights.Tensor, spec.dims[0])
		for i := range experts {
			var err error
			if experts[i], err = s.take(fmt.Sprintf(spec.source, i), spec.dims[1:]); err != nil {
				return weights.Tensor{}, err
			}
		}
		return weights.Stack(experts)
	}
	return s.take(spec.source, spec.dims)
}

// interleave shuffles together the halves of each head's outputs.
func interleave(t weights.Tensor, headSize int) weights.Tensor {
	source := func(output int) int {
		within := output % headSize
		return output - within + within/2 + within%2*headSize/2
	}
	if len(t.Dims) > 1 {
		return t.SelectRows(t.Dims, source)
	}
	column := t.Transpose().SelectRows([]int{t.Dims[0], 1}, source)
	vector := column.Transpose()
	vector.Dims = t.Dims
	return vector
}
