package runners

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"qeval/codecs"
	"qeval/datasets"
	"qeval/internal/cache"
	"qeval/internal/feedback"
	"qeval/internal/importance"
	"qeval/internal/model"
	"qeval/internal/recipes"
	"qeval/internal/tensorname"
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
	// key covers all that the rounded tensors depend on.
	key cache.Key

	// Batches are all fitted or all held out, and the held-out ones are last.
	batches         [][]transformer.Sequence
	tokens, heldOut int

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
		dampings: map[string]feedback.Damping{}, tokens: len(windows.Tokens) * windows.Context,
		key: cache.NewKey("", resources.Build, m.Hash, config, windows.Hash(), rounded.plan.Key()),
	}
	if len(r.waiting) == 0 {
		return nil
	}
	passWork := feedbackPasses * CalibrationWork(m, windows)
	if err := r.recall(); err != nil || len(r.waiting) == 0 {
		r.Meter.Expect(-passWork)
		return err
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
		r.Meter.Advance(passWork / float64(len(config.Layers)))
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

// cut makes the batches, and shares out the memory.
func (r *feedbackRun) cut(windows datasets.Windows) {
	var fitted, heldOut [][]int32
	for i, window := range windows.Tokens {
		if left := len(windows.Tokens) - 1 - i; i > 0 && left%heldOutEvery == 0 {
			heldOut = append(heldOut, window)
		} else {
			fitted = append(fitted, window)
		}
	}
	r.heldOut, r.budget.room = len(heldOut)*windows.Context, tapeRoom(r.model, r.Resources)
	size := max(1, min(2*kernels.Threads(r.Threads), int(r.Memory/8/int64(4*windows.Context*r.config.Width))))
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

// roundHalf rounds the matrices of half a block, and takes both models' states through it.
func (r *feedbackRun) roundHalf(half *transformer.Half, layer int, kinds halfKinds) error {
	if len(r.waiting) == 0 {
		return nil
	}
	if err := half.Load(r.ctx, r.model.Stored, layer); err != nil {
		return err
	}
	inputs := mapped{r.candidate, half.Normalize}
	samples := feedback.Samples{Inputs: inputs, Misses: difference{mapped{r.reference, half.Normalize}, inputs}, OfInputs: true, HeldOut: r.heldOut}
	if err := r.round(r.groupOf(layer, kinds[0]), samples); err != nil {
		return err
	}
	if err := r.advance(&r.reference, r.through(half)); err != nil {
		return err
	}
	for _, later := range kinds[1:] {
		if concluded, err := r.roundWatched(half, layer, r.groupOf(layer, later)); concluded || err != nil {
			return err
		}
	}
	if err := half.Load(r.ctx, r.tensor, layer); err != nil {
		return err
	}
	return r.advance(&r.candidate, r.through(half))
}

// A step changes a batch's states, which start at that token of the tape.
type step func(state *transformer.State, firstToken int) error

func (r *feedbackRun) through(half *transformer.Half) step {
	return func(state *transformer.State, _ int) error { return half.Apply(r.ctx, state) }
}

func (r *feedbackRun) advance(states **tape, take step) error {
	next, err := r.after(*states, take)
	(*states).close()
	*states = next
	return err
}

// after returns the states after a step. Close them even if it fails.
func (r *feedbackRun) after(states *tape, take step) (*tape, error) {
	next := r.newStates()
	for _, batch := range r.batches {
		state, first := &transformer.State{Sequences: batch, Hidden: make([][]float32, len(batch))}, next.shape.Rows
		kernels.Parallel(r.Threads, len(batch), func(_, i int) {
			length := len(batch[i].Tokens)
			state.Hidden[i] = codecs.ReadAll(codecs.Rows(states, first+i*length, length))
		})
		if err := cmp.Or(take(state, first), r.budget.err()); err != nil {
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

// roundWatched rounds matrices whose inputs only a trial of the candidate shows. Unless they
// are experts', those inputs then take the candidate to the half's end, at the cost of one product.
func (r *feedbackRun) roundWatched(half *transformer.Half, layer int, g group) (concluded bool, err error) {
	if len(g.choices) == 0 {
		return false, nil
	}
	if err := half.Load(r.ctx, r.tensor, layer); err != nil {
		return false, err
	}
	source := g.choices[0].Source
	experts, each := importance.Experts(source)
	w, inputs := &watch{tensor: source.Name, heldOut: make([]int, experts)}, &spool{budget: &r.budget}
	defer inputs.close()
	for range experts {
		w.inputs = append(w.inputs, inputs.newTape(each.Cols))
	}
	r.watch = w
	trial, err := r.after(r.candidate, func(state *transformer.State, firstToken int) error {
		w.holdsOut = firstToken >= r.tokens-r.heldOut
		return half.Apply(r.ctx, state)
	})
	r.watch = nil
	if err == nil {
		err = r.round(g, r.samples(w, half, trial)...)
	}
	if trial.close(); err != nil || len(source.Dims) > 2 {
		return false, err
	}
	if err := half.Load(r.ctx, r.tensor, layer); err != nil || len(r.waiting) == 0 {
		return true, err
	}
	return true, r.advance(&r.candidate, func(state *transformer.State, firstToken int) error {
		return half.Conclude(r.ctx, state, codecs.Rows(w.inputs[0], firstToken, r.tokens-firstToken))
	})
}

// samples returns each expert's, from a trial.
func (r *feedbackRun) samples(w *watch, half *transformer.Half, trial *tape) []feedback.Samples {
	samples := make([]feedback.Samples, len(w.inputs))
	for e := range samples {
		samples[e] = feedback.Samples{Inputs: w.inputs[e], HeldOut: w.heldOut[e]}
	}
	if half.Linear() {
		shares := tokenShares(r.reference)
		samples[0].Inputs, samples[0].Misses = weighted{samples[0].Inputs, shares}, weighted{difference{r.reference, trial}, shares}
	}
	return samples
}

func (r *feedbackRun) roundHead(t *transformer.Transformer) error {
	finish := func(hidden []float32) {
		state := &transformer.State{Sequences: Sequences([][]int32{nil}, span(0, len(hidden)/r.config.Width)), Hidden: [][]float32{hidden}}
		outputs, _ := t.Finish(r.model.Stored, state) // Stored never fails.
		copy(hidden, outputs[0])
	}
	samples := feedback.Samples{Inputs: mapped{r.candidate, finish}, OfInputs: true, HeldOut: r.heldOut}
	// A tied head is the embedding too, which the layers expect to stay as it was.
	if r.model.HeadName() == tensorname.Head {
		samples.Misses = difference{mapped{r.reference, finish}, samples.Inputs}
	}
	return r.round(r.headGroup(), samples)
}
