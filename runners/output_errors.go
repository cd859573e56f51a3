package runners

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"qeval/codecs"
	"qeval/datasets"
	"qeval/internal/feedback"
	"qeval/internal/importance"
	"qeval/internal/tensorname"
	"qeval/internal/transformer"
	"qeval/internal/weights"
	"qeval/kernels"
)

// sampleRows of a tensor stand for it when codecs are compared.
const sampleRows = 32

// OutputErrors are the squared errors of some of a tensor's outputs, in a unit of that tensor's own.
type OutputErrors struct {
	// Probe is from the Sampler's, rounded to nearest.
	Probe float64
	// Codecs has an entry for each of the Sampler's, which is infinite if it cannot hold the weights.
	Codecs []float64
	// Inputs is from rounding activations to 8 bits, by the length of their blocks.
	Inputs map[int]float64
}

// A Sampler tries codecs on a few rows of each tensor, with the inputs that they have in some text.
type Sampler struct {
	Resources
	Reference  *Model
	Importance *importance.Matrix
	Probe      codecs.Codec
	// Codecs has those to try on each tensor, which is named as in a Probe.
	Codecs map[string][]codecs.Codec
}

// An input is what some tensors, or one expert of each, are multiplied by.
type input struct {
	tensors []string
	expert  int
	// fitted gives the covariance for feedback, and errors are measured on heldOut.
	fitted  *tape
	heldOut []float32
}

// A sampling is one run of a Sampler. It holds one layer's inputs at a time.
type sampling struct {
	Sampler
	ctx      context.Context
	errors   map[string]OutputErrors
	tokens   []int32
	inputs   []*input
	spool    spool
	holdsOut bool
}

// SamplingWork is what OutputErrors tells the meter in all. A covariance costs about as much as a product.
func SamplingWork(m *Model, fitted, heldOut datasets.Windows) float64 {
	return 2*CalibrationWork(m, fitted) + CalibrationWork(m, heldOut)
}

// OutputErrors measures on heldOut. If fitted has windows, codecs round with error feedback from them.
func (s Sampler) OutputErrors(ctx context.Context, fitted, heldOut datasets.Windows) (map[string]OutputErrors, error) {
	config, err := s.Reference.Config(max(fitted.Context, heldOut.Context))
	if err != nil {
		return nil, err
	}
	r := &sampling{Sampler: s, ctx: ctx, errors: map[string]OutputErrors{}, tokens: slices.Concat(heldOut.Tokens...), spool: spool{budget: &budget{room: tapeRoom(s.Reference, s.Resources)}}}
	defer r.spool.close()
	t := transformer.New(config, transformer.Options{Threads: s.Threads, Observe: r.observe})
	var states [2]*transformer.State
	for i, windows := range []datasets.Windows{fitted, heldOut} {
		if states[i], err = t.Embed(s.Reference.Stored, Sequences(windows.Tokens, span(0, windows.Context))); err != nil {
			return nil, err
		}
	}
	var layer transformer.Layer
	for index := range config.Layers {
		err := t.Load(ctx, &layer, s.Reference.Stored, index)
		for i := 0; err == nil && i < len(states); i++ {
			r.holdsOut = i == 1
			err = t.Apply(ctx, &layer, states[i])
		}
		if err = cmp.Or(err, r.measureInputs()); err != nil {
			return nil, err
		}
		s.Meter.Advance(SamplingWork(s.Reference, fitted, heldOut) / float64(len(config.Layers)))
	}

	// A tied embedding is rounded for the head's sake. Any other has no inputs.
	ends := []string{tensorname.Head, tensorname.Embedding}
	if s.Reference.HeadName() != tensorname.Embedding {
		ends, r.inputs = ends[:1], []*input{{tensors: ends[1:], fitted: r.spool.newTape(config.Width)}}
	}
	for i, state := range states {
		outputs, _ := t.Finish(s.Reference.Stored, state) // Stored never fails.
		r.holdsOut = i == 1
		for _, hidden := range outputs {
			r.observe(ends, 0, hidden, config.Width)()
		}
	}
	return r.errors, r.measureInputs()
}

func (r *sampling) observe(tensors []string, expert int, values []float32, cols int) (commit func()) {
	values = slices.Clone(values)
	return func() {
		i := slices.IndexFunc(r.inputs, func(in *input) bool { return in.expert == expert && in.tensors[0] == tensors[0] })
		if i < 0 {
			i, r.inputs = len(r.inputs), append(r.inputs, &input{tensors: tensors, expert: expert, fitted: r.spool.newTape(cols)})
		}
		if limitNorms(values, cols); r.holdsOut {
			r.inputs[i].heldOut = append(r.inputs[i].heldOut, values...)
		} else {
			r.inputs[i].fitted.add(values)
		}
	}
}

// measureInputs uses up the inputs that have been seen.
func (r *sampling) measureInputs() (err error) {
	for _, in := range r.inputs {
		if err == nil && (in.heldOut != nil || in.tensors[0] == tensorname.Embedding) {
			err = r.measure(in)
		}
	}
	r.inputs = nil
	r.spool.close()
	return cmp.Or(r.spool.err(), r.ctx.Err(), err)
}

func (r *sampling) measure(in *input) (err error) {
	var fit *feedback.Fit
	if shape := in.fitted.Shape(); shape.Rows > 0 {
		in.fitted.add(in.heldOut)
		if fit, err = feedback.NewFit(r.ctx, feedback.Samples{Inputs: in.fitted, HeldOut: len(in.heldOut) / shape.Cols}, r.Threads); err != nil {
			return fmt.Errorf("tensor %s: %w", in.tensors[0], err)
		}
	}
	var trials []trial
	for _, name := range in.tensors {
		if r.Codecs[name] == nil {
			continue
		}
		part, sums := r.newSample(name, in), r.errors[name]
		if sums.Codecs == nil {
			sums.Codecs, sums.Inputs = make([]float64, len(r.Codecs[name])), map[int]float64{}
		}
		for _, block := range Int8Blocks {
			sums.Inputs[block] += part.inputsError(block)
		}
		if err := r.try(trial{part, r.Probe, &sums.Probe}, nil); err != nil {
			return err
		}
		for i, codec := range r.Codecs[name] {
			trials = append(trials, trial{part, codec, &sums.Codecs[i]})
		}
		r.errors[name] = sums
	}
	// A fit factorizes anew whenever the codec's step or block changes.
	slices.SortStableFunc(trials, func(a, b trial) int { return slices.Compare(a.layout(), b.layout()) })
	for _, trial := range trials {
		if err := r.try(trial, fit); err != nil {
			return err
		}
	}
	return nil
}

// A trial adds a sample's error in a codec to a sum.
type trial struct {
	*sample
	codec codecs.Codec
	sum   *float64
}

func (t trial) layout() []int {
	if rounder, ok := t.codec.(codecs.Rounder); ok {
		return []int{rounder.Step(), t.codec.Info().Block}
	}
	return nil
}

// try rounds to nearest if fit is nil.
func (r *sampling) try(t trial, fit *feedback.Fit) (err error) {
	if t.codec.Info().Name == t.tensor.Codec().Info().Name {
		return nil
	}
	encoded := codecs.Encoded{Codec: t.codec, Size: t.Size}
	if rounder, ok := t.codec.(codecs.Rounder); ok && fit != nil {
		encoded.Bytes, err = fit.Encode(r.ctx, rounder, t.tensor.Name, t.Floats)
	} else {
		encoded, err = codecs.Encode(r.ctx, t.codec, t.tensor.Name, t.Floats, t.importance, r.Threads)
	}
	switch {
	case errors.Is(err, codecs.ErrRange):
		*t.sum, err = math.Inf(1), nil
	case err == nil:
		*t.sum += t.weightsError(encoded)
	}
	return err
}

// A sample is some rows of a tensor, and some tokens' inputs to it. An embedding has no inputs.
type sample struct {
	codecs.Floats
	tensor             weights.Tensor
	inputs, importance []float32
}

func (r *sampling) newSample(name string, in *input) *sample {
	s := &sample{inputs: in.heldOut}
	if s.tensor, _ = r.Reference.Tensor(name); name == tensorname.Head {
		s.tensor, _ = r.Reference.Tensor(r.Reference.HeadName())
	} else if name == tensorname.Embedding {
		s.inputs = nil
	}
	experts, each := importance.Experts(s.tensor)
	rows := Spread(span(in.expert*each.Rows, (in.expert+1)*each.Rows), max(2, sampleRows/experts))
	if name == tensorname.Embedding || name == tensorname.Head {
		// A token's row matters about as often as the token occurs.
		rows = rows[:0]
		for _, token := range Spread(r.tokens, 8*sampleRows) {
			rows = append(rows, int(token))
		}
	}
	s.Size, s.importance = codecs.Shape{Rows: len(rows), Cols: each.Cols}, r.Importance.Of(s.tensor.Name, in.expert)
	s.Values = make([]float32, s.Size.Len())
	for i, row := range rows {
		s.tensor.ReadRows(s.Values[i*each.Cols:][:each.Cols], row)
	}
	return s
}

func (s sample) inputsError(block int) float64 {
	if s.inputs == nil {
		return 0
	}
	rounded := slices.Clone(s.inputs)
	for row := range slices.Chunk(rounded, s.Size.Cols) {
		kernels.RoundInt8(row, block)
	}
	kernels.AddScaled(rounded, s.inputs, -1)
	return productSquares(rounded, s.Values, s.Size.Cols)
}

// Int8Blocks are the lengths that codecs.Int8Block gives, besides 0.
var Int8Blocks = []int{32, 256}

// limitNorms scales down the few tokens, such as a window's first, whose inputs are so
// large that they would be all of the error. Their outputs are as large, and hardly suffer.
func limitNorms(x []float32, cols int) {
	var norms []float64
	for row := range slices.Chunk(x, cols) {
		norms = append(norms, math.Sqrt(squares(row)))
	}
	limit := 2 * slices.Sorted(slices.Values(norms))[len(norms)/2]
	for i, norm := range norms {
		if row := x[i*cols:][:cols]; norm > limit && limit > 0 {
			kernels.AddScaled(row, row, float32(limit/norm-1))
		}
	}
}

func (s sample) weightsError(encoded codecs.Matrix) float64 {
	difference := codecs.ReadAll(encoded)
	if kernels.AddScaled(difference, s.Values, -1); s.inputs == nil {
		return squares(difference)
	}
	return productSquares(s.inputs, difference, s.Size.Cols)
}

// productSquares sums the squared products of each row of x with each row of w.
func productSquares(x, w []float32, cols int) float64 {
	products := make([]float32, len(x)/cols*(len(w)/cols))
	new(kernels.FloatProduct).Multiply(products, len(w)/cols, x, w, cols)
	return squares(products)
}

func squares(x []float32) float64 {
	_, sum := kernels.Moments(x, 0)
	return float64(sum)
}

// Spread takes at most count items, evenly from all.
func Spread[T any](all []T, count int) []T {
	taken := make([]T, min(count, len(all)))
	for i := range taken {
		taken[i] = all[(2*i+1)*len(all)/(2*len(taken))]
	}
	return taken
}
