package feedback

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"qeval/codecs"
	"qeval/kernels"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func noise(seed uint64, rows, cols int) codecs.Floats {
	random, values := rand.New(rand.NewPCG(seed, 1)), make([]float32, rows*cols)
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return codecs.Floats{Size: codecs.Shape{Rows: rows, Cols: cols}, Values: values}
}

// correlated mixes a few sources, the same for any seed, into inputs of uneven strength.
func correlated(seed uint64, tokens, cols int) codecs.Floats {
	x, sources := noise(seed, tokens, cols), cols/8
	shared := make([]float32, tokens*cols)
	new(kernels.FloatProduct).Multiply(shared, cols, noise(seed+100, tokens, sources).Values, noise(0, cols, sources).Values, sources)
	for i := range x.Values {
		x.Values[i] = (x.Values[i] + shared[i]) * float32(1+i%cols%3)
	}
	return x
}

func dense(m codecs.Matrix) *mat.Dense {
	d := mat.NewDense(m.Shape().Rows, m.Shape().Cols, nil)
	for i, v := range codecs.ReadAll(m) {
		d.RawMatrix().Data[i] = float64(v)
	}
	return d
}

func floats(d mat.Matrix) codecs.Floats {
	rows, cols := d.Dims()
	f := codecs.Floats{Size: codecs.Shape{Rows: rows, Cols: cols}}
	for i := range rows * cols {
		f.Values = append(f.Values, float32(d.At(i/cols, i%cols)))
	}
	return f
}

func times(a, b mat.Matrix) *mat.Dense {
	var product mat.Dense
	product.Mul(a, b)
	return &product
}

func less(a, b mat.Matrix) *mat.Dense {
	var difference mat.Dense
	difference.Sub(a, b)
	return &difference
}

// outputError is |x wᵀ - y qᵀ|².
func outputError(x, w, y, q codecs.Matrix) float64 {
	return math.Pow(less(times(dense(x), dense(w).T()), times(dense(y), dense(q).T())).Norm(2), 2)
}

func encode(fit *Fit, codec codecs.Codec, w codecs.Matrix) codecs.Encoded {
	return codecs.Encoded{Codec: codec, Size: w.Shape(), Bytes: must(fit.Encode(context.Background(), codec.(codecs.Rounder), "w", w))}
}

func TestTheFactorIsGonumsCholesky(t *testing.T) {
	// The larger has more than one band, and both end in part of a tile.
	for _, cols := range []int{21, 550} {
		x := correlated(1, 1000, cols)
		fit := must(NewFit(t.Context(), Samples{Inputs: x}, 3))
		order, added := fit.order(1, cols), slices.Repeat([]float32{500}, cols)
		var got factor
		if err := got.factorize(t.Context(), fit.covariance, added, order, 3); err != nil {
			t.Fatal(err)
		}
		covariance, damped := times(dense(x).T(), dense(x)), mat.NewSymDense(cols, nil)
		for i := range cols {
			for j := range i {
				damped.SetSym(i, j, covariance.At(order[i], order[j]))
			}
			damped.SetSym(i, i, covariance.At(order[i], order[i])+500)
		}
		var cholesky mat.Cholesky
		var want mat.TriDense
		if !cholesky.Factorize(damped) {
			t.Fatal("gonum cannot factorize")
		}
		cholesky.LTo(&want)
		for i := range cols {
			for j := range i + 1 {
				value := -entry(got.below, i, j)
				if i == j {
					value = got.diagonal[i]
				}
				if !(math.Abs(float64(value)-want.At(i, j)) < 1e-3*math.Sqrt(damped.At(i, i))) {
					t.Fatalf("%d columns: L[%d][%d] is %g, not %g", cols, i, j, value, want.At(i, j))
				}
			}
		}
	}
}

// The paper's algorithm (Frantar and others, 2022) updates the weights and the inverse covariance after each column.
func TestCodesAreThoseOfOptimalBrainQuantization(t *testing.T) {
	const cols = 45
	codec, x, w := must(codecs.Lookup("int4:row")), correlated(1, 300, cols), noise(2, 70, cols)
	fit := must(NewFit(t.Context(), Samples{Inputs: x, HeldOut: 50}, 2))
	got := encode(fit, codec, w)

	fitted := dense(codecs.Rows(x, 0, 250))
	inverse := times(fitted.T(), fitted)
	for i, added := range fit.added(fit.Damping) {
		inverse.Set(i, i, inverse.At(i, i)+float64(added))
	}
	if err := inverse.Inverse(inverse); err != nil {
		t.Fatal(err)
	}
	want, targets := must(codecs.Encode(t.Context(), codec, "w", w, nil, 1)), dense(w)
	for _, k := range slices.Backward(fit.factor.order) {
		pivot := mat.VecDenseCopyOf(inverse.ColView(k))
		for i, row := range slices.Collect(slices.Chunk(want.Bytes, len(want.Bytes)/70)) {
			value, target := []float32{float32(targets.At(i, k))}, targets.RowView(i).(*mat.VecDense)
			codec.(codecs.Rounder).Round(row, k, value, nil)
			target.AddScaledVec(target, (float64(value[0])-target.AtVec(k))/pivot.AtVec(k), pivot)
		}
		inverse.RankOne(inverse, -1/pivot.AtVec(k), pivot, pivot)
	}
	// A near tie may go either way, and takes the rest of its row along.
	same := 0
	for i := range 70 {
		if slices.Equal(codecs.ReadAll(codecs.Rows(got, i, 1)), codecs.ReadAll(codecs.Rows(want, i, 1))) {
			same++
		}
	}
	if same < 65 {
		t.Errorf("only %d of 70 rows are the same", same)
	}
}

func TestEveryRounderGainsOnNewInputsWithAnyThreads(t *testing.T) {
	const cols = 512
	x, unseen, w := correlated(1, 2400, cols), correlated(2, 100, cols), noise(3, 70, cols)
	one, many := must(NewFit(t.Context(), Samples{Inputs: x, HeldOut: 200}, 1)), must(NewFit(t.Context(), Samples{Inputs: x, HeldOut: 200}, 5))
	inputs, tried := dense(unseen), 0
	loss := func(q codecs.Matrix) float64 { return math.Pow(times(inputs, less(dense(w), dense(q)).T()).Norm(2), 2) }
	for _, codec := range codecs.All() {
		if _, ok := codec.(codecs.Rounder); !ok {
			continue
		}
		tried++
		got := encode(one, codec, w)
		if !bytes.Equal(got.Bytes, encode(many, codec, w).Bytes) {
			t.Errorf("%s depends on the threads", codec.Info().Name)
		}
		if ratio := loss(got) / loss(must(codecs.Encode(t.Context(), codec, "w", w, one.squares, 1))); !(ratio < 0.7) {
			t.Errorf("%s has %.2f times the error of nearest rounding", codec.Info().Name, ratio)
		}
	}
	if tried < 25 {
		t.Errorf("only %d codecs were tried", tried)
	}
}

func TestPoorSamplesDoNoHarm(t *testing.T) {
	const cols = 128
	dead, huge := noise(1, 400, cols), noise(1, 400, cols)
	for i := range dead.Values {
		dead.Values[i] *= float32(i % 2)
	}
	for i := 0; i < len(huge.Values); i += cols {
		huge.Values[i], huge.Values[i+1] = 1e6, 1e6
	}
	repeated := codecs.Floats{Size: codecs.Shape{Rows: 100, Cols: cols}, Values: slices.Repeat(noise(1, 1, cols).Values, 100)}
	codec, unseen, w := must(codecs.Lookup("q4_0")), noise(2, 200, cols), noise(3, 20, cols)
	nearest := outputError(unseen, w, unseen, must(codecs.Encode(t.Context(), codec, "w", w, nil, 1)))
	for name, samples := range map[string]Samples{
		"no tokens":          {Inputs: noise(1, 0, cols)},
		"all held out":       {Inputs: noise(1, 30, cols), HeldOut: 30},
		"zeros":              {Inputs: codecs.Floats{Size: repeated.Size, Values: make([]float32, 100*cols)}, Misses: noise(4, 100, 20), HeldOut: 20},
		"few tokens":         {Inputs: noise(1, 60, cols), Misses: noise(4, 60, 20), HeldOut: 30},
		"none held out":      {Inputs: noise(1, 40, cols), Misses: noise(4, 40, 20)},
		"one token repeated": {Inputs: repeated, HeldOut: 20},
		"dead channels":      {Inputs: dead, HeldOut: 50},
	} {
		got := encode(must(NewFit(t.Context(), samples, 2)), codec, w)
		if ratio := outputError(unseen, w, unseen, got) / nearest; !(ratio < 1.5) {
			t.Errorf("%s: %.2f times the error of nearest rounding", name, ratio)
		}
	}
	fit := must(NewFit(t.Context(), Samples{Inputs: huge, HeldOut: 50}, 2))
	weighted := must(codecs.Encode(t.Context(), codec, "w", w, fit.squares, 1))
	if ratio := outputError(huge, w, huge, encode(fit, codec, w)) / outputError(huge, w, huge, weighted); !(ratio < 1.5) {
		t.Errorf("two huge and equal channels: %.2f times the error of nearest rounding", ratio)
	}
}

func TestDampingFollowsTheEvidence(t *testing.T) {
	chosen := func(x codecs.Matrix) Damping {
		fit := must(NewFit(t.Context(), Samples{Inputs: x, HeldOut: 100}, 1))
		encode(fit, must(codecs.Lookup("q8_0")), noise(3, 1, 128))
		return fit.Damping
	}
	if real, chance := chosen(correlated(1, 3000, 128)), chosen(noise(1, 200, 128)); real > 0 || chance < 3 {
		t.Errorf("the damping is %d for real correlations, and %d for those of chance", real, chance)
	}
}

func TestAimingMakesUpForEarlierLayers(t *testing.T) {
	const cols = 96
	codec, w := must(codecs.Lookup("q8_0")), noise(3, 70, cols)
	distortion := dense(noise(4, cols, cols))
	distortion.Scale(0.02, distortion)
	spoil := func(x codecs.Matrix) codecs.Floats { return floats(less(dense(x), times(dense(x), distortion))) }
	x, unseen := correlated(1, 2000, cols), correlated(2, 100, cols)
	missed := less(dense(x), dense(spoil(x)))
	unaimed := outputError(unseen, w, spoil(unseen), w)
	for _, samples := range []Samples{{Misses: floats(missed), OfInputs: true}, {Misses: floats(times(missed, dense(w).T()))}} {
		samples.Inputs, samples.HeldOut = spoil(x), 200
		got := encode(must(NewFit(t.Context(), samples, 2)), codec, w)
		if ratio := outputError(unseen, w, spoil(unseen), got) / unaimed; !(ratio < 0.4) {
			t.Errorf("misses of inputs %v: %.2f of the error is left", samples.OfInputs, ratio)
		}
	}
}

func TestFaultsAreErrors(t *testing.T) {
	x, codec := noise(1, 40, 32), must(codecs.Lookup("q4_0")).(codecs.Rounder)
	fit, w := must(NewFit(t.Context(), Samples{Inputs: x}, 1)), noise(2, 1, 32)
	stopped, stop := context.WithCancel(t.Context())
	stop()
	if _, err := fit.Encode(stopped, codec, "w", w); !errors.Is(err, context.Canceled) {
		t.Errorf("a stopped run gives %v", err)
	}
	w.Values[3] = 1e20
	if _, err := must(NewFit(t.Context(), Samples{Inputs: x}, 1)).Encode(t.Context(), codec, "w", w); !errors.Is(err, codecs.ErrRange) {
		t.Errorf("a huge weight gives %v", err)
	}
	for _, bad := range []float64{math.Inf(1), math.NaN()} {
		x.Values[5] = float32(bad)
		if _, err := NewFit(t.Context(), Samples{Inputs: x}, 1); err == nil {
			t.Errorf("an input of %v is taken", bad)
		}
	}
}

// BenchmarkMatrix is GPT-2's ffn_down, on a quarter of the usual tokens.
func BenchmarkMatrix(b *testing.B) {
	samples, w := Samples{Inputs: correlated(1, 4096, 3072), Misses: noise(2, 4096, 768), HeldOut: 512}, noise(3, 768, 3072)
	for b.Loop() {
		encode(must(NewFit(b.Context(), samples, 1)), must(codecs.Lookup("q4_k")), w)
	}
}
