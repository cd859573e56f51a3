package recipes

import (
	"cmp"
	"fmt"
	"slices"

	"qeval/internal/importance"
	"qeval/internal/tensorname"
	"qeval/internal/weights"
)

// A site is all that a preset may ask about a tensor.
type site struct {
	role role
	// The tensor is number index, from 0, of count like it.
	index, count int
	// order is its place among the tensors of its role. It differs from index only with experts,
	// where a layer may have two of a role.
	order int
	// ragged says that the block of the preset's base codec does not divide the rows.
	ragged bool
	// matrices is above 1 for a stack of experts.
	matrices int
	traits
}

// traits is what a preset may ask about the model.
type traits struct {
	architecture                    string
	layers, heads, kvHeads, experts int
	hasImportance                   bool
}

// readTraits refuses a missing setting, except those whose absence has a meaning in GGUF.
func readTraits(metadata weights.Metadata, hasImportance bool) (traits, error) {
	architecture, err := metadata.String("general.architecture")
	number := func(key string, absent int) int {
		key = architecture + "." + key
		if absent >= 0 && !metadata.Has(key) {
			return absent
		}
		// Some models list a value for each layer. Presets go by the first.
		if list, _ := metadata.Floats(key); len(list) > 0 {
			return int(list[0])
		}
		n, problem := metadata.Int(key)
		err = cmp.Or(err, problem)
		return n
	}
	const required = -1
	t := traits{architecture: architecture, hasImportance: hasImportance}
	t.layers = number("block_count", required)
	t.heads = number("attention.head_count", 0)
	t.kvHeads = number("attention.head_count_kv", t.heads)
	t.experts = number("expert_count", 0)
	if err != nil {
		return traits{}, fmt.Errorf("a preset needs the model's settings: %w", err)
	}
	return t, nil
}

// sitesOf describes the quantizable tensors, by name. They are numbered among those of their role,
// which differs from their layer where some layers lack attention or a feed-forward network.
func sitesOf(tensors []weights.Tensor, tied bool, model traits, block int) map[string]site {
	tensors = slices.DeleteFunc(slices.Clone(tensors), func(t weights.Tensor) bool { return !quantizable(t) })
	slices.SortFunc(tensors, func(a, b weights.Tensor) int {
		return cmp.Or(cmp.Compare(tensorname.Block(a.Name), tensorname.Block(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	total, seen := map[role]int{}, map[role]int{}
	for _, t := range tensors {
		total[roleOf(t.Name, tied)]++
	}
	sites := map[string]site{}
	for _, t := range tensors {
		s := site{role: roleOf(t.Name, tied), count: model.layers, ragged: t.Shape().Cols%block != 0, traits: model}
		s.matrices, _ = importance.Experts(t)
		s.index, s.order = seen[s.role], seen[s.role]
		seen[s.role]++
		if s.role == value {
			s.count = total[value]
		} else if model.experts > 1 {
			s.index = tensorname.Block(t.Name)
		}
		sites[t.Name] = s
	}
	return sites
}

type condition func(site) bool

func not(c condition) condition { return func(s site) bool { return !c(s) } }

func first(n int) condition { return func(s site) bool { return s.index < n } }

// firstPart holds for the first count/parts tensors.
func firstPart(parts int) condition { return func(s site) bool { return s.index < s.count/parts } }

// earliest is firstPart(8), but counts a shared expert as a layer of its own.
func earliest(s site) bool { return s.order < s.count/8 }

// middle leaves out the first and the last eighth.
func middle(s site) bool { return s.count/8 <= s.index && s.index < 7*s.count/8 }

// favoured holds at both ends, and for every third tensor between them.
func favoured(s site) bool { return !middle(s) || (s.index-s.count/8)%3 == 2 }

func grouped(s site) bool           { return s.kvHeads > 0 && s.heads >= 4*s.kvHeads }
func calibrated(s site) bool        { return s.hasImportance }
func eightExperts(s site) bool      { return s.experts == 8 }
func fourExpertsOrMore(s site) bool { return s.experts >= 4 }
func raggedRows(s site) bool        { return s.ragged }
func stacked(s site) bool           { return s.matrices > 1 }
func falcon(s site) bool            { return s.architecture == "falcon" }

// seventyB holds for the models that llama.cpp, by their depth, takes for 70B ones.
func seventyB(s site) bool {
	switch s.architecture {
	case "llama", "llama-embed":
		return s.layers == 80 && s.heads != s.kvHeads && s.experts != 8
	case "deci", "qwen2", "olmo":
		return s.layers == 80
	}
	return s.architecture == "jais2" && s.layers == 68
}
