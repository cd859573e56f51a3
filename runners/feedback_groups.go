package runners

import (
	"cmp"
	"fmt"
	"slices"

	"qeval/codecs"
	"qeval/internal/cache"
	"qeval/internal/feedback"
	"qeval/internal/importance"
	"qeval/internal/recipes"
	"qeval/internal/tensorname"
)

// halfKinds are the matrices that half a block may have, by their inputs. The first take
// the normalized hidden states, and each of the others what those before it make.
type halfKinds [][]string

var (
	attentionKinds = halfKinds{{"attn_qkv", "attn_q", "attn_k", "attn_v"}, {"attn_output"}}
	networkKinds   = halfKinds{{"ffn_gate", "ffn_up", "ffn_gate_inp"}, {"ffn_gate_exps", "ffn_up_exps"}, {"ffn_down", "ffn_down_exps"}}
)

// A group is the waiting matrices that share an input. They are rounded and cached together.
type group struct {
	kind    string
	choices []recipes.Choice
}

func (r *feedbackRun) groupOf(layer int, kinds []string) group {
	var names []string
	for _, kind := range kinds {
		names = append(names, tensorname.BlockPrefix(layer)+kind+".weight")
	}
	return r.named(kinds[0], names...)
}

func (r *feedbackRun) headGroup() group { return r.named(tensorname.Head, r.model.HeadName()) }

func (r *feedbackRun) named(kind string, names ...string) group {
	g := group{kind: kind}
	for _, name := range names {
		if c, waits := r.waiting[name]; waits {
			g.choices = append(g.choices, c)
		}
	}
	return g
}

func (r *feedbackRun) keyOf(g group) cache.Key {
	return cache.NewKey("rounded", r.key, g.choices[0].Source.Name)
}

// recall takes the groups that an earlier run finished. It stops at the first that is missing,
// since each search for a damping starts from the one before.
func (r *feedbackRun) recall() error {
	var groups []group
	for layer := range r.config.Layers {
		for _, kinds := range slices.Concat(attentionKinds, networkKinds) {
			groups = append(groups, r.groupOf(layer, kinds))
		}
	}
	for _, g := range append(groups, r.headGroup()) {
		if len(g.choices) == 0 {
			continue
		}
		entry, ok := r.Cache.Get(r.keyOf(g))
		if !ok {
			break
		}
		if err := cmp.Or(r.ctx.Err(), r.keep(g, entry)); err != nil {
			return err
		}
		r.Meter.Expect(-g.work(r.tokens))
	}
	return nil
}

// round encodes a group, of whose inputs there are samples for each expert.
func (r *feedbackRun) round(g group, samples ...feedback.Samples) error {
	if len(g.choices) == 0 {
		return nil
	}
	encoded := make([][]byte, len(g.choices))
	damping := r.dampings[g.kind]
	for expert := range samples {
		fit, err := feedback.NewFit(r.ctx, samples[expert], r.Threads)
		if err != nil {
			return cmp.Or(r.budget.err(), fmt.Errorf("tensor %s: %w", g.choices[0].Source.Name, err))
		}
		fit.Damping = damping
		for i, c := range g.choices {
			_, each := importance.Experts(c.Source)
			bytes, err := fit.Encode(r.ctx, c.Codec.(codecs.Rounder), c.Source.Name, codecs.Rows(c.Source, expert*each.Rows, each.Rows))
			if err != nil {
				return cmp.Or(r.budget.err(), fmt.Errorf("tensor %s in %s: %w", c.Source.Name, c.Codec.Info().Name, err))
			}
			encoded[i] = append(encoded[i], bytes...)
		}
		damping = fit.Damping
	}
	// What was rounded on a failed reading must not be cached.
	if err := r.budget.err(); err != nil {
		return err
	}
	entry := slices.Concat(append(encoded, []byte{byte(damping)})...)
	r.Cache.Put(r.keyOf(g), entry)
	r.Meter.Advance(g.work(r.tokens))
	return r.keep(g, entry)
}

// keep takes a group's entry: its matrices end to end, and then its damping.
func (r *feedbackRun) keep(g group, entry []byte) error {
	for _, c := range g.choices {
		r.rounded.tensors[c.Source.Name] = &storedTensor{codec: c.Codec, offset: r.rounded.spill.size}
		if _, err := r.rounded.spill.Write(entry[:c.Bytes]); err != nil {
			return err
		}
		entry = entry[c.Bytes:]
		delete(r.waiting, c.Source.Name)
	}
	r.dampings[g.kind] = feedback.Damping(int8(entry[0]))
	return nil
}

func (g group) work(tokens int) (work float64) {
	for _, c := range g.choices {
		work += roundingWork(c, tokens)
	}
	return work
}
