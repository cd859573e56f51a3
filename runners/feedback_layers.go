package runners

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"qeval/codecs"
	"qeval/datasets"
	"qeval/internal/feedback"
	"qeval/internal/importance"
	"qeval/internal/model"
	"qeval/internal/recipes"
	"qeval/internal/transformer"
	"qeval/kernels"
)

// heldOutEvery is the spacing of the windows that choose the damping.
const heldOutEvery = 8

// A feedbackRun takes the calibration windows through the reference and, beside it, through the
// candidate, whose matrices are rounded just before they are needed.
type feedbackRun struct {
	Resources
	ctx     context.Context
	model   *Model
	config  model.Config
	rounded *Rounded
	// waiting has the matrices that are yet to be rounded.
	waiting map[string]recipes.Choice
	// dampings has the latest choice for each kind of matrix.
	dampings map[string]feedback.Damping

	// Batches are all fitted or all held out, and the held-out ones are last.
	batches         [][]transformer.Sequence
	tokens, heldOut int
	passWork        float64

	budget               budget
	reference, candidate *tape
	watch                *watch
}

func runFeedback(ctx context.Context, m *Model, rounded *Rounded, windows datasets.Windows, resources Resources) error {
	config, err := m.Config(windows.Context)
	if err != nil {
		return err
	}
	r := &feedbackRun{
		Resources: resources, ctx: ctx, model: m, config: config, rounded: rounded, waiting: fedBack(m, rounded.plan),
		dampings: map[string]feedback.Damping{}, passWork: CalibrationWork(m, windows) / float64(2*len(config.Layers)),
	}
	if len(r.waiting) == 0 {
		return nil
	}
	r.cut(windows)
	r.reference, r.candidate = r.newStates(), r.newStates()
	defer func() {
		r.reference.close()
		r.candidate.close()
	}()
	whole := transformer.New(config, transformer.Options{Threads: r.Threads})
	if err := cmp.Or(r.embed(whole, m.Stored, r.reference), r.embed(whole, r.tensor, r.candidate)); err != nil {
		return err
	}

	attention, network := transformer.Halves(config, transformer.Options{Threads: r.Threads, Observe: r.observe})
	for layer := range config.Layers {
		r.Meter.Step(fmt.Sprintf("rounding layer %d of %d", layer+1, len(config.Layers)))
		if err := r.roundHalf(attention, layer, attentionKinds); err != nil {
			return err
		}
		if err := r.roundHalf(network, layer, networkKinds); err != nil {
			return err
		}
	}
	r.Meter.Step("rounding the head")
	if err := r.roundHead(whole); err != nil {
		return err
	}
	if unused := slices.Sorted(maps.Keys(r.waiting)); len(unused) > 0 {
		return fmt.Errorf("tensor %s cannot take error feedback, since the model never multiplies by it", unused[0])
	}
	return nil
}

// cut makes the batches, and shares out the memory: a quarter to the batch in hand, and the rest to the tapes.
func (r *feedbackRun) cut(windows datasets.Windows) {
	var fitted, heldOut [][]int32
	for i, window := range windows.Tokens {
		if left := len(windows.Tokens) - 1 - i; i > 0 && left%heldOutEvery == 0 {
			heldOut = append(heldOut, window)
		} else {
			fitted = append(fitted, window)
		}
	}
	r.tokens, r.heldOut, r.budget.room = len(windows.Tokens)*windows.Context, len(heldOut)*windows.Context, r.Memory/4*3
	size := max(1, min(2*kernels.Threads(r.Threads), int(r.Memory/4/int64(4*windows.Context*r.config.Width))))
	for _, part := range [][][]int32{fitted, heldOut} {
		r.batches = slices.AppendSeq(r.batches, slices.Chunk(Sequences(part, span(0, windows.Context)), size))
	}
}

func (r *feedbackRun) newStates() *tape { return (&spool{budget: &r.budget}).newTape(r.config.Width) }

// tensor gives the candidate as it is so far: a matrix that is waiting is the reference's.
func (r *feedbackRun) tensor(name string) (codecs.Matrix, error) {
	tensor, exists := r.model.Tensor(name)
	if _, waits := r.waiting[name]; waits || !exists {
		return tensor.Matrix, nil
	}
	tensor, err := r.rounded.Encode(r.ctx, tensor)
	return tensor.Matrix, err
}

func (r *feedbackRun) embed(t *transformer.Transformer, tensors transformer.Tensors, dst *tape) error {
	tables := map[string]codecs.Matrix{}
	once := func(name string) (_ codecs.Matrix, err error) {
		if tables[name] == nil {
			tables[name], err = tensors(name)
		}
		return tables[name], err
	}
	for _, batch := range r.batches {
		state, err := t.Embed(once, batch)
		if err != nil {
			return err
		}
		for _, hidden := range state.Hidden {
			dst.add(hidden)
		}
	}
	return r.budget.err()
}

// halfKinds are the matrices that half a block may have.
type halfKinds struct {
	// readers take the normalized hidden states, and each of later takes what those before it make.
	readers []string
	later   [][]string
}

var (
	attentionKinds = halfKinds{[]string{"attn_qkv", "attn_q", "attn_k", "attn_v"}, [][]string{{"attn_output"}}}
	networkKinds   = halfKinds{
		[]string{"ffn_gate", "ffn_up", "ffn_gate_inp"},
		[][]string{{"ffn_gate_exps", "ffn_up_exps"}, {"ffn_down", "ffn_down_exps"}},
	}
)

// among returns the waiting matrices of those kinds in a layer.
func (r *feedbackRun) among(layer int, kinds []string) (choices []recipes.Choice) {
	for _, kind := range kinds {
		if c, waits := r.waiting[fmt.Sprintf("blk.%d.%s.weight", layer, kind)]; waits {
			choices = append(choices, c)
		}
	}
	return choices
}

// roundHalf rounds the matrices of half a block, and takes both models' states through it.
func (r *feedbackRun) roundHalf(half *transformer.Half, layer int, kinds halfKinds) error {
	if err := half.Load(r.ctx, r.model.Stored, layer); err != nil {
		return err
	}
	inputs := mapped{r.candidate, half.Normalize}
	samples := feedback.Samples{Inputs: inputs, Misses: difference{mapped{r.reference, half.Normalize}, inputs}, OfInputs: true, HeldOut: r.heldOut}
	if err := r.round(kinds.readers[0], r.among(layer, kinds.readers), samples); err != nil {
		return err
	}
	if err := r.advance(half, &r.reference); err != nil {
		return err
	}
	for _, later := range kinds.later {
		if choices := r.among(layer, later); len(choices) > 0 {
			if err := r.roundWatched(half, layer, later[0], choices); err != nil {
				return err
			}
		}
	}
	r.Meter.Advance(3 * r.passWork)
	if err := half.Load(r.ctx, r.tensor, layer); err != nil {
		return err
	}
	return r.advance(half, &r.candidate)
}

func (r *feedbackRun) advance(half *transformer.Half, states **tape) error {
	next, err := r.apply(half, *states)
	(*states).close()
	*states = next
	return err
}

// apply returns the states after a half. Close them even if it fails.
func (r *feedbackRun) apply(half *transformer.Half, states *tape) (*tape, error) {
	next := r.newStates()
	for _, batch := range r.batches {
		state, first := &transformer.State{Sequences: batch}, next.shape.Rows
		if r.watch != nil {
			r.watch.holdsOut = first >= r.tokens-r.heldOut
		}
		for i, sequence := range batch {
			state.Hidden = append(state.Hidden, codecs.ReadAll(codecs.Rows(states, first+i*len(sequence.Tokens), len(sequence.Tokens))))
		}
		if err := cmp.Or(half.Apply(r.ctx, state), r.budget.err()); err != nil {
			return next, err
		}
		for _, hidden := range state.Hidden {
			next.add(hidden)
		}
	}
	return next, r.budget.err()
}

// A watch records the inputs of one tensor, by expert.
type watch struct {
	tensor   string
	holdsOut bool
	inputs   []*tape
	heldOut  []int
}

func (r *feedbackRun) observe(tensors []string, expert int, inputs []float32, cols int) (commit func()) {
	w := r.watch
	if w == nil || !slices.Contains(tensors, w.tensor) {
		return func() {}
	}
	inputs = slices.Clone(inputs)
	return func() {
		if w.inputs[expert].add(inputs); w.holdsOut {
			w.heldOut[expert] += len(inputs) / cols
		}
	}
}

// roundWatched rounds matrices whose inputs only a trial of the candidate shows.
func (r *feedbackRun) roundWatched(half *transformer.Half, layer int, kind string, choices []recipes.Choice) error {
	if err := half.Load(r.ctx, r.tensor, layer); err != nil {
		return err
	}
	experts, each := importance.Experts(choices[0].Source)
	w, inputs := &watch{tensor: choices[0].Source.Name, heldOut: make([]int, experts)}, &spool{budget: &r.budget}
	defer inputs.close()
	for range experts {
		w.inputs = append(w.inputs, inputs.newTape(each.Cols))
	}
	r.watch = w
	trial, err := r.apply(half, r.candidate)
	r.watch = nil
	defer trial.close()
	if err != nil {
		return err
	}
	samples := make([]feedback.Samples, experts)
	for e := range samples {
		samples[e] = feedback.Samples{Inputs: w.inputs[e], HeldOut: w.heldOut[e]}
	}
	if half.Linear() {
		shares := tokenShares(r.reference)
		samples[0].Inputs, samples[0].Misses = weighted{samples[0].Inputs, shares}, weighted{difference{r.reference, trial}, shares}
	}
	return r.round(kind, choices, samples...)
}

func (r *feedbackRun) roundHead(t *transformer.Transformer) error {
	c, waits := r.waiting[r.model.HeadName()]
	if !waits {
		return nil
	}
	finish := func(hidden []float32) {
		state := &transformer.State{Sequences: Sequences([][]int32{nil}, span(0, len(hidden)/r.config.Width)), Hidden: [][]float32{hidden}}
		outputs, _ := t.Finish(r.model.Stored, state) // Stored never fails.
		copy(hidden, outputs[0])
	}
	samples := feedback.Samples{Inputs: mapped{r.candidate, finish}, OfInputs: true, HeldOut: r.heldOut}
	// A tied head is the embedding too, which the layers expect to stay as it was.
	if c.Source.Name == Head {
		samples.Misses = difference{mapped{r.reference, finish}, samples.Inputs}
	}
	return r.round(Head, []recipes.Choice{c}, samples)
}

// round encodes matrices that share their inputs, of which there are samples for each expert.
func (r *feedbackRun) round(kind string, choices []recipes.Choice, samples ...feedback.Samples) error {
	encoded := make([][]byte, len(choices))
	for expert := 0; expert < len(samples) && len(choices) > 0; expert++ {
		fit, err := feedback.NewFit(r.ctx, samples[expert], r.Threads)
		if err != nil {
			return cmp.Or(r.budget.err(), fmt.Errorf("tensor %s: %w", choices[0].Source.Name, err))
		}
		fit.Damping = r.dampings[kind]
		for i, c := range choices {
			_, each := importance.Experts(c.Source)
			bytes, err := fit.Encode(r.ctx, c.Codec.(codecs.Rounder), c.Source.Name, codecs.Rows(c.Source, expert*each.Rows, each.Rows))
			if err != nil {
				return cmp.Or(r.budget.err(), fmt.Errorf("tensor %s in %s: %w", c.Source.Name, c.Codec.Info().Name, err))
			}
			encoded[i] = append(encoded[i], bytes...)
		}
		r.dampings[kind] = fit.Damping
	}
	for i, c := range choices {
		r.rounded.tensors[c.Source.Name] = &storedTensor{codec: c.Codec, offset: r.rounded.spill.size}
		if _, err := r.rounded.spill.Write(encoded[i]); err != nil {
			return err
		}
		delete(r.waiting, c.Source.Name)
		r.Meter.Advance(roundingWork(c, r.tokens))
	}
	return r.budget.err()
}
