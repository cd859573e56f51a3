package transformer

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"qeval/codecs"
	"qeval/internal/model"
	"qeval/internal/weights"
	"qeval/kernels"
	"qeval/metrics"
)

const fixtures = "../model/testdata"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, name string) *model.Model {
	m := must(model.Open(t.Context(), filepath.Join(fixtures, name), nil))
	t.Cleanup(func() { m.Close() })
	return m
}

func stored(m *model.Model) Tensors {
	return func(name string) (codecs.Matrix, error) {
		tensor, _ := m.Tensor(name)
		return tensor.Matrix, nil
	}
}

func headOf(m *model.Model) codecs.Matrix {
	head, untied := m.Tensor("output.weight")
	if !untied {
		head, _ = m.Tensor("token_embd.weight")
	}
	return head
}

func whole(tokens []int32) Sequence {
	s := Sequence{Tokens: tokens}
	for i := range tokens {
		s.Outputs = append(s.Outputs, i)
	}
	return s
}

func run(t *testing.T, m *model.Model, options Options, sequences ...Sequence) [][]float32 {
	config := must(m.Config(min(m.TrainedContext, len(sequences[0].Tokens))))
	return must(New(config, options).Run(t.Context(), stored(m), sequences, nil))
}

// logits multiplies in float64, with none of the code under test.
func logits(head codecs.Matrix, hidden []float32) (all [][]float64) {
	rows, cols := codecs.ReadAll(head), head.Shape().Cols
	for h := range slices.Chunk(hidden, cols) {
		out := make([]float64, head.Shape().Rows)
		for i, w := range rows {
			out[i/cols] += float64(w) * float64(h[i%cols])
		}
		all = append(all, out)
	}
	return all
}

func throughGGUF(m *model.Model) *model.Model {
	var headers []weights.Header
	for _, tensor := range m.Tensors {
		headers = append(headers, weights.Header{Name: tensor.Name, Dims: tensor.Dims, Codec: tensor.Codec()})
	}
	var file bytes.Buffer
	must(0, weights.WriteGGUF(&file, m.Metadata, headers, func(i int, w io.Writer) error {
		_, err := m.Tensors[i].WriteTo(w)
		return err
	}))
	return must(model.FromSet(must(weights.OpenTrustedGGUF("copy", file.Bytes())), "copy"))
}

func TestLogitsMatchTransformers(t *testing.T) {
	for _, path := range must(filepath.Glob(fixtures + "/*/logits.npy")) {
		folder := filepath.Dir(path)
		t.Run(filepath.Base(folder), func(t *testing.T) {
			var expected struct{ Tokens []int32 }
			must(0, json.Unmarshal(must(os.ReadFile(folder+"/expected.json")), &expected))
			golden := must(weights.Open(path))
			defer golden.Close()
			want := codecs.ReadAll(golden.Tensors[0])
			m := open(t, filepath.Base(folder))

			check := func(name string, m *model.Model, options Options, tolerance float64) {
				var errors, squares float64
				for i, got := range slices.Concat(logits(headOf(m), run(t, m, options, whole(expected.Tokens))[0])...) {
					errors, squares = errors+math.Pow(got-float64(want[i]), 2), squares+got*got
				}
				if relative := math.Sqrt(errors / squares); !(relative < tolerance) {
					t.Errorf("%s on %s: relative error %.2g", name, kernels.Active(), relative)
				}
			}
			defer kernels.Use(kernels.Active())
			for _, path := range kernels.Paths() {
				kernels.Use(path)
				check("float32", m, Options{Float32: true}, 2e-5)
				check("int16", m, Options{}, 2e-3)
			}
			check("GGUF", throughGGUF(m), Options{Float32: true}, 2e-5)
		})
	}
}

func randomTokens(seed uint64, n int) []int32 {
	random, tokens := rand.New(rand.NewPCG(seed, 0)), make([]int32, n)
	for i := range tokens {
		tokens[i] = random.Int32N(256)
	}
	return tokens
}

func TestThreadsAndBatchesChangeNothing(t *testing.T) {
	for _, name := range []string{"llama", "gemma3", "mixtral"} {
		m := open(t, name)
		a, b := whole(randomTokens(1, 600)), whole(randomTokens(2, 600))
		if together := run(t, m, Options{Threads: 5}, a, b); !slices.Equal(together[1], run(t, m, Options{Threads: 1}, b)[0]) {
			t.Errorf("%s: the outputs differ", name)
		}
	}
}

func TestBranchesAndChosenOutputsMatchWholeSequences(t *testing.T) {
	for _, name := range []string{"gpt2", "mistral", "qwen3-moe"} {
		m := open(t, name)
		prefix, first, second := randomTokens(1, 40), randomTokens(2, 70), randomTokens(3, 60)
		tree := Sequence{Tokens: slices.Concat(prefix, first, second), Branches: []int{40, 110}, Outputs: []int{39, 110, 111, 169}}
		line := run(t, m, Options{Float32: true}, whole(slices.Concat(prefix, second)))[0]
		want := gather(nil, line, []int{39, 40, 41, 99}, len(line)/100)
		for i, got := range run(t, m, Options{Float32: true}, tree)[0] {
			if !(math.Abs(float64(got-want[i])) < 1e-3) {
				t.Fatalf("%s: value %d is %g, want %g", name, i, got, want[i])
			}
		}
	}
}

func logSoftmax(logits []float64, sharpness float64) []float64 {
	scaled := floats.ScaleTo(make([]float64, len(logits)), sharpness, logits)
	floats.AddConst(-floats.LogSumExp(scaled), scaled)
	return scaled
}

func likeliest(logits []float64) []int {
	order := make([]int, len(logits))
	floats.Argsort(slices.Clone(logits), order)
	slices.Reverse(order)
	return order[:metrics.TopK]
}

func TestCompareMatchesFloat64(t *testing.T) {
	const vocabulary, width, outputs = 1237, 40, 90
	random := rand.New(rand.NewPCG(7, 8))
	noisy := func(x []float32, deviation float64) []float32 {
		x = slices.Clone(x)
		for i := range x {
			x[i] += float32(deviation * random.NormFloat64())
		}
		return x
	}
	shape := codecs.Shape{Rows: vocabulary, Cols: width}
	head, hidden := noisy(make([]float32, shape.Len()), 0.5), noisy(make([]float32, outputs*width), 1)
	// One huge, steady channel, as GPT-2 has.
	for i := range head[:vocabulary] {
		head[i*width] = 0.3 + head[i*width]/100
	}
	for i := range outputs {
		hidden[i*width] += 300
	}
	reference := Predictions{&Head{Matrix: codecs.Floats{Size: shape, Values: head}}, [][]float32{hidden}}
	candidate := Predictions{&Head{Matrix: codecs.Floats{Size: shape, Values: noisy(head, 0.004)}}, [][]float32{noisy(hidden, 0.4)}}
	broken := Predictions{reference.Head, [][]float32{slices.Clone(hidden)}}
	broken.Hidden[0][3] = float32(math.Inf(1))
	targets := randomTokens(9, outputs)

	compare := func(threads int, candidates ...Predictions) [][][]metrics.Token {
		transformer := New(model.Config{Vocabulary: vocabulary, Width: width}, Options{Threads: threads})
		return must(transformer.Compare(t.Context(), append([]Predictions{reference}, candidates...), [][]int32{targets}, func(float64) {}))[1:]
	}
	results := compare(3, reference, broken, candidate)
	if !reflect.DeepEqual(results[2], compare(1, candidate)[0]) {
		t.Error("the result depends on the threads or the other candidates")
	}
	if kld := results[1][0][0].KLD; !math.IsNaN(float64(kld)) {
		t.Errorf("an infinite input gave a divergence of %g", kld)
	}

	p, q := logits(reference.Head.Matrix, hidden), logits(candidate.Head.Matrix, candidate.Hidden[0])
	for i, got := range results[2][0] {
		if self := results[0][0][i]; self.KLD != 0 || self.Reference != self.Candidate || self.Overlap != metrics.TopK {
			t.Fatalf("against itself: %+v", self)
		}
		logP, logQ, topP, topQ := logSoftmax(p[i], 1), logSoftmax(q[i], 1), likeliest(p[i]), likeliest(q[i])
		var kld, overlap, outside float64
		for v := range logP {
			kld += math.Exp(logP[v]) * (logP[v] - logQ[v])
			if slices.Contains(topP, v) && slices.Contains(topQ, v) {
				overlap++
			}
		}
		if slices.Contains(topP, topQ[0]) == got.TopOutside {
			outside = 1
		}
		for name, pair := range map[string][2]float64{
			"divergence":      {float64(got.KLD), kld},
			"true token":      {float64(got.Reference.LogProb), logP[targets[i]]},
			"top token":       {float64(got.Candidate.Top), float64(topQ[0])},
			"its probability": {float64(got.Candidate.TopLogProb), logQ[topQ[0]]},
			"reference's top": {float64(got.ReferenceTopLogProb), logQ[topP[0]]},
			"spread":          {float64(got.Candidate.Spread), stat.PopVariance(q[i], nil)},
			"coolest":         {float64(got.Tempered[7]), logSoftmax(q[i], 1.5)[targets[i]]},
			"warmest":         {float64(got.Tempered[0]), logSoftmax(q[i], 0.625)[targets[i]]},
			"overlap":         {float64(got.Overlap), overlap},
			"top outside":     {outside, 0},
		} {
			if !(math.Abs(pair[0]-pair[1]) < 2e-3) {
				t.Errorf("output %d, %s: %g, want %g", i, name, pair[0], pair[1])
			}
		}
	}
}
