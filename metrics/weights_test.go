package metrics

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"qeval/codecs"
)

func noisyPair(shape codecs.Shape, scale float64) (reference, candidate codecs.Floats) {
	random := rand.New(rand.NewPCG(1, 2))
	x, y := make([]float32, shape.Len()), make([]float32, shape.Len())
	for i := range x {
		x[i] = float32(scale * random.NormFloat64())
		y[i] = 0.9*x[i] + float32(0.1*scale*random.NormFloat64())
	}
	return codecs.Floats{Size: shape, Values: x}, codecs.Floats{Size: shape, Values: y}
}

func TestWeightErrorMatchesGonum(t *testing.T) {
	shape := codecs.Shape{Rows: 401, Cols: 203}
	importance := make([]float32, shape.Cols)
	for i := range importance {
		importance[i] = float32(i % 7)
	}
	for _, scale := range []float64{1e-35, 0.02, 1e30} {
		reference, candidate := noisyPair(shape, scale)
		var x, y, wx, wy []float64
		for i := range reference.Values {
			a, b, w := float64(reference.Values[i]), float64(candidate.Values[i]), math.Sqrt(float64(importance[i%shape.Cols]))
			x, y, wx, wy = append(x, a), append(y, b), append(wx, w*a), append(wy, w*b)
		}
		sums := CompareWeights(reference, candidate, importance, 1)
		got, distance := sums.Summary(), floats.Distance(x, y, 2)
		for name, pair := range map[string][2]float64{
			"RMSE":          {got.RMSE, distance / math.Sqrt(float64(len(x)))},
			"relative RMSE": {*got.RelativeRMSE, distance / floats.Norm(x, 2)},
			"SQNR":          {*got.SQNR, 20 * math.Log10(floats.Norm(x, 2)/distance)},
			"largest error": {got.MaxError, floats.Distance(x, y, math.Inf(1))},
			"1 - cosine":    {1 - *got.Cosine, 1 - floats.Dot(x, y)/floats.Norm(x, 2)/floats.Norm(y, 2)},
			"weighted RMSE": {*got.WeightedRMSE, floats.Distance(wx, wy, 2) / floats.Norm(wx, 2)},
		} {
			if !(math.Abs(pair[0]/pair[1]-1) < 1e-5) {
				t.Errorf("scale %g: the %s is %g, want %g", scale, name, pair[0], pair[1])
			}
		}
		if threaded := CompareWeights(reference, candidate, importance, 5); threaded != sums {
			t.Errorf("5 threads give %v, and one %v", threaded, sums)
		}
	}
}

func TestUndefinedWeightErrorsAreNull(t *testing.T) {
	row := func(v float32) codecs.Floats {
		return codecs.Floats{Size: codecs.Shape{Rows: 1, Cols: 32}, Values: slices.Repeat([]float32{v}, 32)}
	}
	for _, c := range []struct {
		x, y float32
		want string
	}{
		{2, 2, `{"rmse":0,"relative_rmse":0,"sqnr_db":null,"max_error":0,"cosine":1,"weighted_relative_rmse":null}`},
		{2, 0, `{"rmse":2,"relative_rmse":1,"sqnr_db":0,"max_error":2,"cosine":null,"weighted_relative_rmse":null}`},
		{0, 2, `{"rmse":2,"relative_rmse":null,"sqnr_db":null,"max_error":2,"cosine":null,"weighted_relative_rmse":null}`},
	} {
		got, err := json.Marshal(CompareWeights(row(c.x), row(c.y), nil, 1).Summary())
		if err != nil || string(got) != c.want {
			t.Errorf("%g against %g gives %s, %v", c.y, c.x, got, err)
		}
	}
	broken := CompareWeights(row(1), row(float32(math.NaN())), nil, 1)
	if _, err := json.Marshal(broken.Summary()); broken.Finite() || err != nil {
		t.Errorf("NaN weights count as finite: %t, and give %v", broken.Finite(), err)
	}
}

// The best scalar quantizer of 2 bits leaves a unit Gaussian a squared error of 0.1175, and the limit is 1/16.
func TestGaussianGap(t *testing.T) {
	gap := WeightSums{Count: 1, Signal: 1, Noise: 0.1175}.Summary().GaussianGap(2)
	if want := 10 * math.Log10(0.1175*16); math.Abs(*gap-want) > 1e-9 {
		t.Errorf("got %g dB, want %g", *gap, want)
	}
}

func BenchmarkCompareWeights(b *testing.B) {
	reference, candidate := noisyPair(codecs.Shape{Rows: 256, Cols: 2048}, 1)
	importance := slices.Repeat([]float32{1}, 2048)
	for b.Loop() {
		CompareWeights(reference, candidate, importance, 1)
	}
	b.ReportMetric(float64(b.N*len(reference.Values))/float64(b.Elapsed()), "Gweights/s")
}
