package recipes

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"qeval/codecs"
	"qeval/internal/importance"
	"qeval/internal/tensorname"
	"qeval/internal/weights"
)

// ErrUnused is what Plan wraps when a codec that the user named would hold no weight,
// because every tensor meant for it falls back.
var ErrUnused = errors.New("no weight would be stored in it")

// A Choice is how one tensor is stored.
type Choice struct {
	Source weights.Tensor
	// Codec is the one that the tensor ends up in.
	Codec codecs.Codec
	// Wanted is the codec before any fallback, or nil if the tensor is left as stored.
	Wanted codecs.Codec
	Bytes  int
	// InBlocks marks the quantizable matrices of the transformer blocks.
	InBlocks bool

	// explicit says that the user, and no preset, named Wanted.
	explicit bool
}

// FellBack says that the wanted codec's block does not divide the tensor's rows.
func (c Choice) FellBack() bool { return c.Wanted != nil && !sameCodec(c.Wanted, c.Codec) }

// Changes says that the tensor is encoded anew, not passed through.
func (c Choice) Changes() bool { return !sameCodec(c.Codec, c.Source.Codec()) }

func sameCodec(a, b codecs.Codec) bool { return a.Info().Name == b.Info().Name }

// A Plan is a recipe applied to a model.
type Plan struct {
	// Choices has every tensor, in the set's order.
	Choices []Choice
	// Bytes is the size of all tensors.
	Bytes int
	// BlockBits is the bits a weight of the blocks' matrices, and Bits that of all tensors.
	BlockBits, Bits float64
	// FallbackShare is the share, among the weights that were given a codec, of those that fell back.
	FallbackShare float64
	// Embedding and Head name those tensors' codecs, and are empty where the model has neither.
	Embedding, Head string

	preset *preset
	tied   bool
	byName map[string]int
}

// Plan chooses a codec for each tensor. Some presets choose otherwise when there is importance.
func (r Recipe) Plan(set *weights.Set, hasImportance bool) (Plan, error) {
	plan, err := r.plan(set, hasImportance)
	if err != nil {
		return Plan{}, fmt.Errorf("format %s: %w", r.Name, err)
	}
	return plan, nil
}

func (r Recipe) plan(set *weights.Set, hasImportance bool) (Plan, error) {
	_, untied := set.Tensor(tensorname.Head)
	p := Plan{preset: r.preset, tied: !untied, byName: map[string]int{}}
	pinned, err := applyRules(r.rules, set.Tensors, p.tied)
	if err != nil {
		return p, err
	}
	mixture, err := r.preset.apply(set, p.tied, hasImportance)
	if err != nil {
		return p, err
	}
	for i, t := range set.Tensors {
		c := Choice{Source: t, Codec: t.Codec(), Bytes: t.Size(), InBlocks: tensorname.Block(t.Name) >= 0 && quantizable(t)}
		if rule, ok := pinned[t.Name]; ok {
			c.Wanted, c.explicit = rule.codec, true
		} else if r.blocks != nil && c.InBlocks {
			c.Wanted, c.explicit = r.blocks, true
		} else {
			c.Wanted = mixture[t.Name]
		}
		if c.Wanted != nil {
			count, each := importance.Experts(t)
			c.Codec = codecs.Fit(c.Wanted, each.Cols)
			c.Bytes = count * c.Codec.Size(each)
		}
		p.Choices, p.byName[t.Name] = append(p.Choices, c), i
	}
	if r.blocks != nil && !slices.ContainsFunc(p.Choices, func(c Choice) bool { return c.InBlocks }) {
		return p, errors.New("the model has no matrix with a name such as blk.0.attn_q.weight")
	}
	p.addUp()
	return p, cmp.Or(p.checkUsed(), p.checkSettings())
}

// checkUsed keeps a codec that holds nothing from seeming to have been measured.
func (p Plan) checkUsed() error {
	used := map[string]bool{}
	for _, c := range p.Choices {
		if c.explicit && c.Wanted != nil && !c.FellBack() {
			used[c.Wanted.Info().Name] = true
		}
	}
	for _, c := range p.Choices {
		if c.explicit && c.FellBack() && !used[c.Wanted.Info().Name] {
			info := c.Wanted.Info()
			return fmt.Errorf("%s needs rows of a multiple of %d, so %w (%s has rows of %d, and would fall back to %s)",
				info.Name, info.Block, ErrUnused, c.Source.Name, c.Source.Shape().Cols, c.Codec.Info().Name)
		}
	}
	return nil
}

func (p *Plan) addUp() {
	var all, inBlocks, blockBytes, given, fellBack int
	for _, c := range p.Choices {
		count := c.Source.Shape().Len()
		all += count
		p.Bytes += c.Bytes
		if c.InBlocks {
			inBlocks += count
			blockBytes += c.Bytes
		}
		if c.Wanted != nil {
			given += count
		}
		if c.FellBack() {
			fellBack += count
		}
		if c.Source.Name == tensorname.Embedding {
			p.Embedding = c.Codec.Info().Name
		}
		if roleOf(c.Source.Name, p.tied) == head {
			p.Head = c.Codec.Info().Name
		}
	}
	ratio := func(a, b int) float64 { return float64(a) / float64(max(b, 1)) }
	p.Bits, p.BlockBits, p.FallbackShare = ratio(8*p.Bytes, all), ratio(8*blockBytes, inBlocks), ratio(fellBack, given)
}

// checkSettings refuses a codec's setting for a tensor that it is not given.
func (p Plan) checkSettings() error {
	type named interface{ CheckNames([]string) error }
	for _, choices := range p.changesByCodec() {
		var names []string
		for _, c := range choices {
			names = append(names, c.Source.Name)
		}
		if codec, ok := choices[0].Codec.(named); ok {
			if err := codec.CheckNames(names); err != nil {
				return err
			}
		}
	}
	return nil
}

// changesByCodec groups the tensors that are encoded anew, in the order of their codecs' first use.
func (p Plan) changesByCodec() (groups [][]Choice) {
	for _, c := range p.Choices {
		if !c.Changes() {
			continue
		}
		i := slices.IndexFunc(groups, func(group []Choice) bool { return sameCodec(group[0].Codec, c.Codec) })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], c)
	}
	return groups
}

// Key describes all choices, for a cache: plans that store one model alike have the same key.
// It covers the contents of any file that a codec's spelling names.
func (p Plan) Key() string {
	var key []byte
	for _, choices := range p.changesByCodec() {
		name := choices[0].Codec.Info().Name
		key = strconv.AppendQuote(key, name)
		if _, path, ok := strings.Cut(name, "="); ok {
			settings, _ := os.ReadFile(path) // The codec has just read it.
			key = fmt.Appendf(key, " %x", sha256.Sum256(settings))
		}
		for _, c := range choices {
			key = fmt.Appendf(key, " %q", c.Source.Name)
		}
		key = append(key, '\n')
	}
	return string(key)
}
