package logits_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"qeval/codecs"
	"qeval/internal/model"
	"qeval/internal/transformer"
	"qeval/metrics"
)

// The head goes through in two slabs, and a window in two tiles.
const width, vocabulary, context, scored = 2048, 2001, 162, 80

// An experiment is a reference on two windows. Its predictions run from flat to all but certain.
type experiment struct {
	reference transformer.Predictions
	rows      [][]float64
	tokens    [][]int32
}

func newExperiment() experiment {
	const used = 16
	random := rand.New(rand.NewPCG(3, 4))
	head := codecs.Floats{Size: codecs.Shape{Rows: vocabulary, Cols: width}, Values: make([]float32, vocabulary*width)}
	for i := range vocabulary * used {
		head.Values[i/used*width+i%used] = float32(random.NormFloat64() / 4)
	}
	e := experiment{reference: transformer.Predictions{Head: &transformer.Head{Matrix: head, Float32: true}}}
	for range 2 {
		hidden, tokens := make([]float32, scored*width), make([]int32, context)
		for p := range scored {
			row := make([]float64, vocabulary)
			for i := range used {
				hidden[p*width+i] = float32(random.NormFloat64() * float64(1+p) / 6)
				for v := range row {
					row[v] += float64(hidden[p*width+i]) * float64(head.Values[v*width+i])
				}
			}
			e.rows, tokens[context-scored+p] = append(e.rows, row), 2+random.Int32N(vocabulary-2)
		}
		e.reference.Hidden, e.tokens = append(e.reference.Hidden, hidden), append(e.tokens, tokens)
	}
	return e
}

func (e experiment) changed(change func(logit float64) float64) (rows [][]float64) {
	for _, row := range e.rows {
		rows = append(rows, make([]float64, vocabulary))
		for v, logit := range row {
			rows[len(rows)-1][v] = change(logit)
		}
	}
	return rows
}

func (e experiment) measure(t *testing.T, data []byte) ([]metrics.Token, metrics.CutOff) {
	file, err := open(t, data, windowsOf(e.tokens...), vocabulary)
	if err != nil {
		t.Fatal(err)
	}
	positions := make([]int, scored)
	for i := range positions {
		positions[i] = context/2 + i
	}
	var cut metrics.CutOff
	stored := &transformer.Stored{Rows: func(w int) []transformer.StoredRow { return file.Rows(w, positions) }, CutOff: &cut}
	tokens, err := transformer.New(model.Config{Width: width, Vocabulary: vocabulary}, transformer.Options{Threads: 2}).Compare(t.Context(),
		[]transformer.Predictions{e.reference, {Head: &transformer.Head{Stored: stored}}}, [][]int32{e.tokens[0][context-scored:], e.tokens[1][context-scored:]}, func(float64) {})
	if err != nil || file.Err() != nil {
		t.Fatal(err, file.Err())
	}
	return slices.Concat(tokens[1]...), cut
}

// divergence counts the tokens for which merged is true as one.
func divergence(reference, candidate []float64, merged func(token int) bool) (sum float64) {
	p, q := logSoftmax(reference), logSoftmax(candidate)
	var restP, restQ []float64
	for v := range p {
		if merged(v) {
			restP, restQ = append(restP, p[v]), append(restQ, q[v])
		} else {
			sum += math.Exp(p[v]) * (p[v] - q[v])
		}
	}
	if restP != nil {
		sum += math.Exp(floats.LogSumExp(restP)) * (floats.LogSumExp(restP) - floats.LogSumExp(restQ))
	}
	return sum
}

func TestCutOffLogitsGiveTheDivergenceOfTheMergedOutcome(t *testing.T) {
	e, random := newExperiment(), rand.New(rand.NewPCG(5, 6))
	for name, c := range map[string]struct {
		change    func(float64) float64
		tolerance float64
	}{
		"equal": {func(x float64) float64 { return x }, 3e-6},
		"noisy": {func(x float64) float64 { return x + 0.3*random.NormFloat64() }, 1e-4},
		"flat":  {func(float64) float64 { return 0 }, 1e-4},
	} {
		rows := e.changed(c.change)
		tokens, cut := e.measure(t, llamaFile(e.tokens, rows))
		var want metrics.CutOff
		negative := 0
		for i, row := range rows {
			step, floor, codes := llamaCodes(row)
			isCut := func(v int) bool { return codes[v] == 0 && step > 15.99/math.MaxUint16 }
			if kld := divergence(e.rows[i], row, isCut); !(math.Abs(float64(tokens[i].KLD)-kld) < c.tolerance) {
				t.Errorf("%s, row %d: the divergence is %g, want %g", name, i, tokens[i].KLD, kld)
			}
			target := int(e.tokens[i/scored][context-scored+i%scored])
			if logProb := max(logSoftmax(row)[target], floor); math.Abs(float64(tokens[i].Candidate.LogProb)-logProb) > 3e-4 {
				t.Errorf("%s, row %d: the true token has %g, want %g", name, i, tokens[i].Candidate.LogProb, logProb)
			}
			kept, sum := 0, 0.0
			for v := range row {
				if !isCut(v) {
					kept, sum = kept+1, sum+math.Exp(floor+step*float64(codes[v]))
				}
			}
			want.Positions, want.TrueTokens = want.Positions+one(kept < vocabulary), want.TrueTokens+one(isCut(target))
			want.ShortLists, negative = want.ShortLists+one(kept < metrics.TopK), negative+one(kept < vocabulary && sum > 1)
		}
		if want.Mass = cut.Mass; cut != want {
			t.Errorf("%s: counted %+v, want %+v", name, cut, want)
		}
		if name != "flat" && (negative == 0 || want.ShortLists == 0) {
			t.Errorf("%s: the rows test too little: %d remainders are negative, and %d lists short", name, negative, want.ShortLists)
		}
	}
}

func one(when bool) int {
	if when {
		return 1
	}
	return 0
}

func TestAWrongTokenThatCutsOffTheRestStandsOut(t *testing.T) {
	e := newExperiment()
	rows := e.changed(func(x float64) float64 { return x })
	for _, row := range rows {
		row[floats.MinIdx(row)] = 1000
	}
	tokens, cut := e.measure(t, llamaFile(e.tokens, rows))
	if cut.Impossible > 0 || slices.ContainsFunc(tokens, func(token metrics.Token) bool { return !(token.KLD > 10) }) {
		t.Errorf("the first divergence is %g, with %+v", tokens[0].KLD, cut)
	}
}

func TestDamagedCodesAreCounted(t *testing.T) {
	e := newExperiment()
	data := llamaFile(e.tokens, e.rows)
	if _, cut := e.measure(t, patched(data, len(data)-100, []uint16{math.MaxUint16})); cut.Impossible != 1 {
		t.Errorf("counted %+v", cut)
	}
}

func TestAnArrayGivesTheWholeDivergence(t *testing.T) {
	e, random := newExperiment(), rand.New(rand.NewPCG(5, 6))
	rows := e.changed(func(x float64) float64 { return 0.9*x + 0.1*random.NormFloat64() })
	tokens, cut := e.measure(t, arrayFile("<f8", "2, 80, 2001", slices.Concat(rows...)))
	for i, row := range rows {
		if kld := divergence(e.rows[i], row, func(int) bool { return false }); !(math.Abs(float64(tokens[i].KLD)-kld) < 2e-5) || cut.Positions > 0 {
			t.Errorf("row %d: the divergence is %g, want %g", i, tokens[i].KLD, kld)
		}
	}
}
