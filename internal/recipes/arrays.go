package recipes

import (
	"fmt"
	"slices"
	"strings"

	"qeval/codecs"
	"qeval/internal/tensorname"
	"qeval/internal/weights"
)

// HasBlocks says whether a set has matrices under GGUF's names for transformer blocks, which Plan needs.
func HasBlocks(set *weights.Set) bool {
	return slices.ContainsFunc(set.Tensors, func(t weights.Tensor) bool { return tensorname.Block(t.Name) >= 0 && quantizable(t) })
}

// PlanArrays is Plan for tensors whose names say nothing. The codec takes every matrix of floats,
// and those count as the blocks. A set with none gives it its vectors of floats, or else everything.
func (r Recipe) PlanArrays(set *weights.Set) (Plan, error) {
	if r.preset != nil || len(r.rules) > 0 {
		return Plan{}, fmt.Errorf("format %s: presets and rules need a model with GGUF's tensor names, so name a single codec", r.Name)
	}
	isFloat := func(t weights.Tensor) bool {
		name := t.Codec().Info().Name
		return !slices.Contains([]string{"i", "u", "bool"}, strings.TrimRight(name, "0123456789"))
	}
	takes := func(t weights.Tensor) bool { return isFloat(t) && t.Shape().Rows > 1 }
	if !slices.ContainsFunc(set.Tensors, takes) {
		anyFloat := slices.ContainsFunc(set.Tensors, isFloat)
		takes = func(t weights.Tensor) bool { return isFloat(t) || !anyFloat }
	}

	p := Plan{tied: true, byName: map[string]int{}}
	for i, t := range set.Tensors {
		// Leading dimensions are rows, not experts.
		t.Dims = []int{t.Shape().Rows, t.Shape().Cols}
		c := Choice{Source: t, Codec: t.Codec(), Bytes: t.Size(), InBlocks: takes(t)}
		if c.InBlocks && r.blocks != nil {
			c.Wanted, c.explicit, c.Codec = r.blocks, true, codecs.Fit(r.blocks, t.Shape().Cols)
			c.Bytes = c.Codec.Size(t.Shape())
		}
		p.Choices, p.byName[t.Name] = append(p.Choices, c), i
	}
	p.addUp()
	return p, p.checkUsed()
}
