package metrics

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
)

func logOf(p float64) float32 { return float32(math.Log(p)) }

func TestScoresOfAWorkedExample(t *testing.T) {
	agrees := Token{KLD: 0.1, Overlap: 10, ReferenceTopLogProb: logOf(0.4),
		Reference: Prediction{logOf(0.5), 1, logOf(0.5), 1}, Candidate: Prediction{logOf(0.4), 1, logOf(0.4), 4}}
	differs := Token{KLD: 0.5, Overlap: 6, TopOutside: true, ReferenceTopLogProb: logOf(0.01),
		Reference: Prediction{logOf(0.02), 1, logOf(0.95), 1}, Candidate: Prediction{logOf(0.1), 2, logOf(0.8), 4}}
	unscored := Token{KLD: 7}
	s, err := Score([]int{0, 2, 3}, 2, [][]Token{{unscored, agrees, differs}, {unscored, agrees, agrees}})
	if err != nil {
		t.Fatal(err)
	}
	for name, pair := range map[string][2]float64{
		"kld":              {s.KLD.Value, 0.2},
		"perplexity":       {s.Perplexity.Value, math.Pow(0.4*0.4*0.4*0.1, -0.25)},
		"ratio":            {s.PerplexityRatio.Value, math.Pow(1.25*1.25*1.25*0.2, 0.25)},
		"top1":             {s.Top1.Value, 0.75},
		"overlap":          {s.TopOverlap.Value, 0.9},
		"outside":          {s.TopOutside.Value, 0.25},
		"lost":             {s.TopLost.Value, 0.25},
		"delta":            {s.DeltaP.Value, (-0.3 + 0.08) / 4},
		"delta RMS":        {s.DeltaPRMS.Value, math.Sqrt((0.03 + 0.0064) / 4)},
		"least delta":      {s.DeltaPQuantiles[0].Value, -0.1},
		"norms":            {s.NormRatio.Value, 2},
		"upper quartile":   {s.KLDQuantiles[3].Value, 0.2},
		"largest":          {s.KLDQuantiles[8].Value, 0.5},
		"first position":   {s.ByPosition[0].KLD.Value, 7},
		"later positions":  {s.ByPosition[1].KLD.Value, 0.2},
		"when sure":        {s.ByConfidence[1].KLD.Value, 0.5},
		"edge of the sure": {s.ByConfidence[1].From, 0.9},
	} {
		if math.Abs(pair[0]-pair[1]) > 1e-6 {
			t.Errorf("%s is %g, want %g", name, pair[0], pair[1])
		}
	}
}

// sharpened predicts tokens that were drawn from some logits, with those logits times factor.
func sharpened(seed uint64, count, length int, factor float64) (tokens [][]Token, loss func(sharpness float64) float64) {
	random := rand.New(rand.NewPCG(seed, 1))
	var logProbs []func(float64) float64
	for range count {
		window := make([]Token, length)
		for i := range window {
			logits, noisy := make([]float64, 8), make([]float64, 8)
			for j := range logits {
				logits[j] = 2 * random.NormFloat64()
				noisy[j] = logits[j] - math.Log(random.ExpFloat64())
			}
			truth := floats.MaxIdx(noisy)
			logProb := func(sharpness float64) float64 {
				scaled := floats.ScaleTo(make([]float64, len(logits)), factor*sharpness, logits)
				return scaled[truth] - floats.LogSumExp(scaled)
			}
			for k, sharpness := range Sharpnesses {
				window[i].Tempered[k] = float32(logProb(sharpness))
			}
			logProbs = append(logProbs, logProb)
		}
		tokens = append(tokens, window)
	}
	return tokens, func(sharpness float64) (mean float64) {
		for _, logProb := range logProbs {
			mean -= logProb(sharpness) / float64(len(logProbs))
		}
		return mean
	}
}

func TestBestTemperatureUndoesASharpening(t *testing.T) {
	tokens, loss := sharpened(1, 32, 100, 1.25)
	temperature, perplexity := windows(tokens).bestTemperature()
	best := 1 / temperature.Value
	if !holds(*temperature, 1.25) || *temperature.High-*temperature.Low > 0.2 || loss(best) > min(loss(best-0.001), loss(best+0.001)) {
		t.Errorf("the best temperature is %g in [%g, %g]", temperature.Value, *temperature.Low, *temperature.High)
	}
	if want := math.Exp(loss(best)); math.Abs(perplexity.Value/want-1) > 1e-5 {
		t.Errorf("its perplexity is %g, want %g", perplexity.Value, want)
	}
	for _, factor := range []float64{0.4, 2.5, math.NaN()} {
		tokens, _ := sharpened(1, 8, 100, factor)
		if temperature, perplexity := windows(tokens).bestTemperature(); temperature != nil || perplexity != nil {
			t.Errorf("logits times %g have a best temperature", factor)
		}
	}
}

func TestWhatWasNotMeasuredIsNil(t *testing.T) {
	token := Token{KLD: -1e-9}
	token.Candidate.Spread, token.Tempered[0] = float32(math.NaN()), float32(math.NaN())
	s, err := Score([]int{5}, 0, slices.Repeat([][]Token{{token}}, MinWindows))
	if err != nil || s.NormRatio != nil || s.Temperature != nil || s.KLD.Value != 0 || *s.KLD.High != 0 {
		t.Errorf("got %+v and %v", s, err)
	}
}

func TestQuantileIntervalsCover(t *testing.T) {
	const trials = 400
	random, covered := rand.New(rand.NewPCG(5, 6)), 0
	for range trials {
		tokens := make(windows, 32)
		for i := range tokens {
			level := 0.6 * random.NormFloat64()
			for range 16 {
				tokens[i] = append(tokens[i], Token{KLD: float32(math.Exp(level + 0.8*random.NormFloat64()))})
			}
		}
		// The logarithms are standard normal.
		if holds(tokens.quantiles((*Token).divergence, 0.75)[0].Estimate, math.Exp(0.67449)) {
			covered++
		}
	}
	if share := float64(covered) / trials; share < 0.92 || share > 0.98 {
		t.Errorf("covered %g", share)
	}
}

func BenchmarkScore(b *testing.B) {
	tokens, _ := sharpened(1, 32, 255, 1)
	positions := make([]int, 255)
	for i := range positions {
		positions[i] = 256 + i
		for _, window := range tokens {
			window[i].KLD, window[i].Candidate.LogProb = -window[i].Tempered[0], window[i].Tempered[3]
		}
	}
	for b.Loop() {
		if _, err := Score(positions, 256, tokens); err != nil {
			b.Fatal(err)
		}
	}
}
