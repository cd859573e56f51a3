package runners

import (
	"context"
	"errors"
	"math"
	"slices"

	"qeval/codecs"
	"qeval/datasets"
	"qeval/internal/importance"
	"qeval/internal/transformer"
	"qeval/internal/weights"
	"qeval/kernels"
)

// sampleRows of a tensor stand for it: they give the ratio of two codecs' errors to a few percent.
const sampleRows = 32

// An OutputError is the squared error that a codec brings to some of a tensor's outputs, in a unit
// of that tensor's own. Weights is infinite if the codec cannot hold them.
type OutputError struct {
	// Weights is from the stored weights, and Inputs from rounding activations as that codec has them.
	Weights, Inputs float64
}

// A Sampler tries codecs on a few rows of each tensor, with the inputs that they have in some text.
type Sampler struct {
	Resources
	Reference  *Model
	Importance *importance.Matrix
	// Codecs has those to try on each tensor, which is named as in a Probe.
	Codecs map[string][]codecs.Codec
}

// seenInputs holds the inputs of each tensor and expert.
type seenInputs map[string]map[int][]float32

func (s seenInputs) observe(tensors []string, expert int, inputs []float32, _ int) (commit func()) {
	inputs = slices.Clone(inputs)
	return func() {
		for _, name := range tensors {
			if s[name] == nil {
				s[name] = map[int][]float32{}
			}
			s[name][expert] = append(s[name][expert], inputs...)
		}
	}
}

// OutputErrors returns an error for each of Codecs. It holds one layer's inputs at a time.
func (s Sampler) OutputErrors(ctx context.Context, windows datasets.Windows) (map[string][]OutputError, error) {
	config, err := s.Reference.Config(windows.Context)
	if err != nil {
		return nil, err
	}
	all, seen, tokens := map[string][]OutputError{}, seenInputs{}, slices.Concat(windows.Tokens...)
	var failure error
	measureSeen := func() {
		for name, byExpert := range seen {
			if s.Codecs[name] != nil && failure == nil {
				all[name], failure = s.tensorErrors(ctx, name, byExpert, tokens)
			}
		}
		clear(seen)
	}
	t := transformer.New(config, transformer.Options{Threads: s.Threads, Observe: seen.observe})
	outputs, err := t.Run(ctx, s.Reference.Stored, Sequences(windows.Tokens, span(0, windows.Context)), func(int, *transformer.State) {
		measureSeen()
		s.Meter.Advance(CalibrationWork(s.Reference, windows) / float64(len(config.Layers)))
	})
	if err != nil {
		return nil, err
	}
	seen[Embedding], seen[Head] = map[int][]float32{0: nil}, map[int][]float32{0: slices.Concat(outputs...)}
	measureSeen()
	return all, errors.Join(failure, ctx.Err())
}

// tensorErrors sums over the experts that some token reached.
func (s Sampler) tensorErrors(ctx context.Context, name string, inputs map[int][]float32, tokens []int32) ([]OutputError, error) {
	tensor, _ := s.Reference.Tensor(name)
	if name == Head {
		tensor, _ = s.Reference.Tensor(s.Reference.HeadName())
	}
	sums, failures := make([]OutputError, len(s.Codecs[name])), make([]error, len(s.Codecs[name]))
	experts, each := importance.Experts(tensor)
	for expert := range experts {
		x, reached := inputs[expert]
		if !reached {
			continue
		}
		rows := Spread(span(expert*each.Rows, (expert+1)*each.Rows), max(2, sampleRows/experts))
		if name == Embedding || name == Head {
			// A token's row matters about as often as the token occurs.
			rows = rows[:0]
			for _, token := range Spread(tokens, 8*sampleRows) {
				rows = append(rows, int(token))
			}
		}
		part := newSample(tensor, rows, x)
		kernels.Parallel(s.Threads, len(sums), func(_, i int) {
			codec := s.Codecs[name][i]
			sums[i].Inputs += part.inputsError[Int8Block(codec)]
			if codec.Info().Name == tensor.Codec().Info().Name {
				return
			}
			encoded, err := codecs.Encode(ctx, codec, tensor.Name, part.Floats, s.Importance.Of(tensor.Name, expert), 1)
			switch {
			case errors.Is(err, codecs.ErrRange):
				sums[i].Weights = math.Inf(1)
			case err != nil:
				failures[i] = err
			default:
				sums[i].Weights += part.weightsError(encoded)
			}
		})
	}
	return sums, errors.Join(failures...)
}

// A sample is some rows of a tensor, and some tokens' inputs to it. An embedding has no inputs.
type sample struct {
	codecs.Floats
	inputs []float32
	// inputsError is by the length of the blocks in which inputs are rounded.
	inputsError map[int]float64
}

func newSample(tensor weights.Tensor, rows []int, inputs []float32) sample {
	shape := codecs.Shape{Rows: len(rows), Cols: tensor.Shape().Cols}
	s := sample{codecs.Floats{Size: shape, Values: make([]float32, shape.Len())}, inputs, map[int]float64{}}
	for i, row := range rows {
		tensor.ReadRows(s.Values[i*shape.Cols:][:shape.Cols], row)
	}
	if inputs == nil {
		return s
	}
	limitNorms(inputs, shape.Cols)
	for _, block := range Int8Blocks {
		rounded := slices.Clone(inputs)
		for row := range slices.Chunk(rounded, shape.Cols) {
			kernels.RoundInt8(row, block)
		}
		kernels.AddScaled(rounded, inputs, -1)
		s.inputsError[block] = productSquares(rounded, s.Values, shape.Cols)
	}
	return s
}

// Int8Blocks are the lengths that Int8Block gives.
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
