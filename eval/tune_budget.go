package eval

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"

	"qeval/internal/knapsack"
	"qeval/internal/recipes"
	"qeval/internal/weights"
)

// A Budget bounds a mixture. Exactly one field is set.
type Budget struct {
	// FileBytes is of the whole GGUF, and BitsPerWeight of all tensors.
	FileBytes     int64   `json:"file_bytes,omitempty"`
	BitsPerWeight float64 `json:"bits_per_weight,omitempty"`
	// KLD asks for the smallest mixture that diverges no more.
	KLD float64 `json:"kld,omitempty"`
}

// String is short, and safe in a file's name.
func (b Budget) String() string {
	switch {
	case b.FileBytes != 0 && b.FileBytes%1e4 == 0:
		return strconv.FormatFloat(float64(b.FileBytes)/1e6, 'f', -1, 64) + "mb"
	case b.FileBytes != 0:
		return fmt.Sprint(b.FileBytes, "b")
	case b.BitsPerWeight != 0:
		return fmt.Sprint(b.BitsPerWeight, "bpw")
	}
	return "kld" + strconv.FormatFloat(b.KLD, 'f', -1, 64)
}

func (b Budget) check() error {
	set := 0
	for _, limit := range []float64{float64(b.FileBytes), b.BitsPerWeight, b.KLD} {
		if !(limit >= 0) || math.IsInf(limit, 0) {
			return fmt.Errorf("a budget must be a positive number, not %v", limit)
		} else if limit > 0 {
			set++
		}
	}
	if set != 1 {
		return errors.New("a budget must be one positive number: a size, bits a weight or a divergence")
	}
	return nil
}

// A mixture is one offer of each tunable.
type mixture struct {
	// rules are in the spelling that llama-quantize shares.
	rules   []string
	tensors []TunedTensor
	plan    recipes.Plan
	kld     float64
	// bytes is of the tunables alone.
	bytes int
}

// A mixer turns prices into mixtures.
type mixer struct {
	set      *weights.Set
	metadata weights.Metadata
	tunables []tunable
}

// solve finds the least divergence within so many bytes of tunables or, if byKLD, the reverse.
func (m mixer) solve(limit float64, byKLD bool) (chosen []int, ok bool) {
	items := make([][]knapsack.Option, len(m.tunables))
	for i, t := range m.tunables {
		for _, o := range t.offers {
			option := knapsack.Option{Weight: float64(o.bytes), Cost: o.kld}
			if byKLD {
				option.Weight, option.Cost = option.Cost, option.Weight
			}
			items[i] = append(items[i], option)
		}
	}
	return knapsack.Solve(items, limit)
}

func (m mixer) mix(chosen []int) (mix mixture, err error) {
	for i, t := range m.tunables {
		o := t.offers[chosen[i]]
		mix.rules = append(mix.rules, "^"+regexp.QuoteMeta(t.Name)+"$="+o.codec.Info().Name)
		mix.tensors = append(mix.tensors, TunedTensor{t.Name, o.codec.Info().Name, o.kld})
		mix.kld, mix.bytes = mix.kld+o.kld, mix.bytes+o.bytes
	}
	recipe, err := recipes.Parse("stored", mix.rules...)
	if err == nil {
		mix.plan, err = recipe.Plan(m.set, true)
	}
	return mix, err
}

// excess is how many bytes a plan is over a budget of size; it is negative under it.
func (m mixer) excess(plan recipes.Plan, b Budget) (float64, error) {
	if b.FileBytes != 0 {
		size, err := plan.FileSize(m.metadata)
		return float64(size) - float64(b.FileBytes), err
	}
	count := 0
	for _, c := range plan.Choices {
		count += c.Source.Shape().Len()
	}
	return float64(plan.Bytes) - math.Floor(b.BitsPerWeight*float64(count)/8), nil
}

// smallest needs no prices. It refuses a budget of size that even that mixture exceeds.
func (m mixer) smallest(b Budget) (smallest mixture, excess float64, err error) {
	chosen := make([]int, len(m.tunables))
	for i, t := range m.tunables {
		for j, o := range t.offers {
			if o.bytes < t.offers[chosen[i]].bytes {
				chosen[i] = j
			}
		}
	}
	if smallest, err = m.mix(chosen); err == nil {
		excess, err = m.excess(smallest.plan, b)
	}
	switch {
	case err != nil || excess <= 0:
	case b.FileBytes != 0:
		err = fmt.Errorf("no mixture of these formats fits in %d bytes: the smallest file has %d", b.FileBytes, b.FileBytes+int64(excess))
	default:
		err = fmt.Errorf("no mixture of these formats fits in %v bits a weight: the smallest has %.3f", b.BitsPerWeight, math.Ceil(1000*smallest.plan.Bits)/1000)
	}
	return smallest, excess, err
}

// best returns the best mixture that the prices know within a budget.
func (m mixer) best(b Budget) (mixture, error) {
	if b.KLD != 0 {
		chosen, ok := m.solve(b.KLD, true)
		if !ok {
			return mixture{}, fmt.Errorf("no mixture of these formats is predicted to diverge by as little as %.3g; allow wider ones", b.KLD)
		}
		return m.mix(chosen)
	}
	smallest, excess, err := m.smallest(b)
	if err != nil {
		return mixture{}, err
	}
	// A file's padding depends on the codecs, so the first answer may be a few bytes over.
	for mix := smallest; ; {
		chosen, ok := m.solve(float64(mix.bytes)-excess, false)
		if !ok {
			return smallest, nil
		}
		if mix, err = m.mix(chosen); err == nil {
			excess, err = m.excess(mix.plan, b)
		}
		if err != nil || excess <= 0 {
			return mix, err
		}
	}
}
