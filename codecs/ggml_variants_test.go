package codecs_test

import (
	"math/rand/v2"
	"path/filepath"
	"testing"

	"qeval/codecs"
	"qeval/codecs/codectest"
	"qeval/internal/atomicfile"
)

func TestOneScaleARowLosesLittle(t *testing.T) {
	in := goldenInput(t)
	// The Gaussian rows, as two that each take more than one batch.
	in.Shape, in.Values, in.Importance = codecs.Shape{Rows: 2, Cols: 4096}, in.Values[:8192], nil
	byBlock, byRow := codecNamed(t, "iq2_xxs"), codecNamed(t, "iq2_xxs:row")
	if bits := codecs.NominalBits(byRow); bits != 2+16.0/4096 {
		t.Errorf("it takes %g bits a weight", bits)
	}
	if ratio := weightedError(byRow, in, encodeWhole(t, byRow, in)) / weightedError(byBlock, in, encodeWhole(t, byBlock, in)); !(ratio < 1.03) {
		t.Errorf("its error is %.3f of iq2_xxs's", ratio)
	}
}

func TestLearnedCodebookSuitsItsWeights(t *testing.T) {
	// The later weights of each eight are the larger, which the standard points do not expect.
	lopsided := func(seed uint64) codecs.Input {
		random, in := rand.New(rand.NewPCG(seed, 0)), codecs.Input{Shape: codecs.Shape{Rows: 64, Cols: 512}}
		for i := range in.Len() {
			in.Values = append(in.Values, float32(random.NormFloat64()*float64(1+2*(i%8/4))))
		}
		return in
	}
	var learner codecs.CodebookLearner
	if err := learner.Add(lopsided(1)); err != nil {
		t.Fatal(err)
	}
	book, _ := learner.Learn()
	path := filepath.Join(t.TempDir(), "Points.json")
	if err := atomicfile.Write(path, book.Write); err != nil {
		t.Fatal(err)
	}

	in, standard := lopsided(2), codecNamed(t, "iq2_xxs")
	for _, spelling := range []string{"iq2_xxs:codebook=" + path, "IQ2_XXS:row:codebook=" + path} {
		c := codecNamed(t, spelling)
		if ratio := weightedError(c, in, encodeWhole(t, c, in)) / weightedError(standard, in, encodeWhole(t, standard, in)); !(ratio < 0.9) {
			t.Errorf("%s: the error is %.3f of iq2_xxs's", spelling, ratio)
		}
		if _, ok := codecs.GGMLType(c); ok {
			t.Errorf("%s has a GGUF type", spelling)
		}
		stored := codecs.Encoded{Codec: c, Size: in.Shape, Bytes: encodeWhole(t, c, in)}
		if block := codecs.Int8Block(c); block != 256 {
			t.Errorf("%s rounds activations in blocks of %d", spelling, block)
		}
		decoded, column, x := codecs.ReadAll(stored), make([]float32, in.Rows), make([]float32, in.Cols)
		x[5] = 1
		codecs.Matvec(column, stored, x, 1)
		for row, got := range column {
			if want := decoded[row*in.Cols+5]; got != want {
				t.Fatalf("%s: a product reads %g in row %d, which decodes to %g", spelling, got, row, want)
			}
		}
		codectest.Run(t, c)
	}
}
