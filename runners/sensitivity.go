package runners

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	"qeval/codecs"
	"qeval/datasets"
	"qeval/internal/cache"
	"qeval/internal/model"
	"qeval/internal/tensorname"
	"qeval/internal/transformer"
)

// A Probe is the reference with a few changes.
type Probe struct {
	// Tensors are taken from the candidate. A tied one is changed as embedding and as head apart.
	Tensors []string
	// Int8Blocks has, for each tensor whose inputs are rounded to 8 bits, the length of their blocks.
	Int8Blocks map[string]int
}

// changes lists the layers that a probe changes, in order. The embedding is at -1, and the head at depth.
func (p Probe) changes(depth int) (layers []int) {
	for _, name := range slices.AppendSeq(slices.Clone(p.Tensors), maps.Keys(p.Int8Blocks)) {
		_, layer := tensorname.Place(name)
		if name == tensorname.Head {
			layer = depth
		}
		layers = append(layers, layer)
	}
	slices.Sort(layers)
	return append(slices.Compact(layers), depth)
}

// A Prober measures what parts of one candidate lose.
type Prober struct {
	Resources
	Reference *Model
	// Candidate gives the candidate's tensors, any number of times.
	Candidate transformer.Tensors
	// Key identifies the candidate in the cache.
	Key cache.Key
}

// Keep returns a candidate's tensors, each encoded once and then read from a temporary file.
func Keep(ctx context.Context, c Candidate, threads int) (tensors transformer.Tensors, release func()) {
	s := &store{Candidate: c, ctx: ctx, reference: c.Model, threads: threads, spills: true, seen: map[string]*storedTensor{}}
	return s.tensor, s.close
}

// ProbeWork is about what Measure tells the meter in all, for each window.
func ProbeWork(m *Model, windows datasets.Windows, probes []Probe) (work float64) {
	config, _ := m.Config(windows.Context)
	depth := len(config.Layers)
	for _, probe := range probes {
		share := float64(depth-max(0, probe.changes(depth)[0])) / float64(max(depth, 1))
		work += share*m.TokenWork(config, windows.Context)*float64(windows.Context) +
			float64((windows.Context-1-windows.FirstScored)*config.Vocabulary*config.Width)
	}
	return work
}

// Measure returns, for each probe and window, the sum of the divergence over the scored tokens.
// Probes go in groups, each of which runs the reference once and is kept in the cache.
func (p *Prober) Measure(ctx context.Context, windows datasets.Windows, probes []Probe) ([][]float64, error) {
	config, err := p.Reference.Config(windows.Context)
	if err != nil {
		return nil, err
	}
	common := cache.NewKey("", p.Build, p.Reference.Hash, config, windows.Hash(), p.Key)
	sums := make([][]float64, len(probes))
	var missing []int
	for i, probe := range probes {
		if data, ok := p.Cache.Get(cache.NewKey("probe", common, probe)); ok && json.Unmarshal(data, &sums[i]) == nil {
			p.Meter.Expect(-ProbeWork(p.Reference, windows, probes[i:i+1]) * float64(len(windows.Tokens)))
		} else {
			missing = append(missing, i)
		}
	}

	// A larger group saves little, and loses more when a run is stopped.
	const largestGroup = 32
	// A window's state and its outputs may both be whole, and the reference has its own.
	room := int(p.Memory / int64(8*windows.Context*config.Width))
	batch := evenPart(len(windows.Tokens), room/(1+min(len(missing), largestGroup/4)))
	for members := range slices.Chunk(missing, evenPart(len(missing), min(largestGroup, room/batch-1))) {
		var group []Probe
		for _, i := range members {
			group = append(group, probes[i])
		}
		for tokens := range slices.Chunk(windows.Tokens, batch) {
			p.Meter.Step("probing")
			part := windows
			part.Tokens = tokens
			measured, err := p.measureGroup(ctx, config, part, group)
			if err != nil {
				return nil, err
			}
			for g, i := range members {
				sums[i] = append(sums[i], measured[g]...)
			}
		}
		for _, i := range members {
			data, err := json.Marshal(sums[i])
			if err != nil {
				return nil, fmt.Errorf("the model's output is not finite with a change to %s", probes[i].first())
			}
			p.Cache.Put(cache.NewKey("probe", common, probes[i]), data)
		}
	}
	return sums, nil
}

func (p Probe) first() string {
	return slices.Concat(p.Tensors, slices.Sorted(maps.Keys(p.Int8Blocks)), []string{"nothing"})[0]
}

// tensors gives a probe's embedding and blocks.
func (p *Prober) tensors(probe Probe) transformer.Tensors {
	return func(name string) (codecs.Matrix, error) {
		if slices.Contains(probe.Tensors, name) {
			return p.Candidate(name)
		}
		return p.Reference.Stored(name)
	}
}

func (p *Prober) measureGroup(ctx context.Context, config model.Config, windows datasets.Windows, probes []Probe) ([][]float64, error) {
	var int8Blocks map[string]int
	t := transformer.New(config, transformer.Options{Threads: p.Threads, Int8Block: func(name string) int { return int8Blocks[name] }})
	sequences, depth := Sequences(windows.Tokens, span(windows.FirstScored, windows.Context-1)), len(config.Layers)
	layerWork := p.Reference.TokenWork(config, windows.Context) * float64(windows.Context*len(sequences)) / float64(depth)

	// A probe has no state until its first change: up to there, it is the reference.
	trunk, err := t.Embed(p.Reference.Stored, sequences)
	states := make([]*transformer.State, len(probes))
	for i, probe := range probes {
		if err == nil && slices.Contains(probe.Tensors, tensorname.Embedding) {
			states[i], err = t.Embed(p.tensors(probe), sequences)
		}
	}
	if err != nil {
		return nil, err
	}
	var layer transformer.Layer
	apply := func(probe Probe, index int, state *transformer.State) error {
		int8Blocks = probe.Int8Blocks
		if err := t.Load(ctx, &layer, p.tensors(probe), index); err != nil {
			return err
		}
		return t.Apply(ctx, &layer, state)
	}
	for index := range depth {
		// All that this layer leaves as it is go through it together, so it is packed once.
		passing := &transformer.State{Sequences: slices.Clone(sequences), Hidden: slices.Clone(trunk.Hidden)}
		for i, probe := range probes {
			if slices.Contains(probe.changes(depth), index) {
				if states[i] == nil {
					states[i] = trunk.Clone()
				}
				if err := apply(probe, index, states[i]); err != nil {
					return nil, err
				}
				p.Meter.Advance(layerWork)
			} else if states[i] != nil {
				passing.Sequences, passing.Hidden = append(passing.Sequences, sequences...), append(passing.Hidden, states[i].Hidden...)
			}
		}
		if err := apply(Probe{}, index, passing); err != nil {
			return nil, err
		}
		p.Meter.Advance(layerWork * float64(len(passing.Hidden)/len(sequences)-1))
	}

	models, err := p.predictions(t, probes, trunk, states)
	if err != nil {
		return nil, err
	}
	return p.divergences(ctx, t, windows, models)
}

// predictions returns the reference's, and then each probe's.
func (p *Prober) predictions(t *transformer.Transformer, probes []Probe, trunk *transformer.State, states []*transformer.State) ([]transformer.Predictions, error) {
	head, err := p.Reference.Head(p.Reference.Stored)
	if err != nil {
		return nil, err
	}
	hidden, err := t.Finish(p.Reference.Stored, trunk)
	models := []transformer.Predictions{{Head: head, Hidden: hidden}}
	for i := 0; err == nil && i < len(probes); i++ {
		own := models[0]
		if states[i] != nil {
			own.Hidden, err = t.Finish(p.Reference.Stored, states[i])
		}
		if err == nil && slices.Contains(probes[i].Tensors, tensorname.Head) {
			own.Head, err = p.Reference.Head(p.Candidate)
		}
		if block := probes[i].Int8Blocks[tensorname.Head]; block != 0 {
			own.Head = new(*own.Head)
			own.Head.Int8Block = block
		}
		models = append(models, own)
	}
	return models, err
}

// divergences sums each window's, for each model after the first.
func (p *Prober) divergences(ctx context.Context, t *transformer.Transformer, windows datasets.Windows, models []transformer.Predictions) ([][]float64, error) {
	var targets [][]int32
	for _, window := range windows.Tokens {
		targets = append(targets, window[windows.FirstScored+1:])
	}
	sums := make([][]float64, len(models)-1)
	tokens, err := t.Compare(ctx, models, targets, func(outputs float64) {
		p.Meter.Advance(outputs * float64(len(sums)*t.Vocabulary*t.Width))
	})
	if err != nil {
		return nil, err
	}
	for i := range sums {
		for _, window := range tokens[1+i] {
			var sum float64
			for _, token := range window {
				sum += float64(token.KLD)
			}
			sums[i] = append(sums[i], math.Max(sum, 0))
		}
	}
	return sums, nil
}
