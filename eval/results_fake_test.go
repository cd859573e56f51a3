package eval

import (
	"fmt"
	"math"
	"math/rand/v2"

	"qeval/metrics"
)

// simulated makes results whose rows have about the given divergences, on windows of varying
// difficulty. Another seed is another run's luck on the same windows.
func simulated(seed uint64, windows int, klds ...float64) *Results {
	const context, firstScored = 32, 16
	r := newResults(Config{Kind: KindSweep})
	r.Reference = Reference{Name: "toy", Architecture: "llama", Hash: "aaaa", Parameters: 8e6, Format: "f16"}
	r.Text = Text{Name: "text", Protocol: "llama.cpp", Context: context, Windows: windows, Tokens: windows * (context - firstScored - 1), Hash: "bbbb"}
	r.Activations, r.Rounding, r.NoiseFloor = "full", "nearest", new(1e-6)
	var positions []int
	for position := range context - 1 {
		positions = append(positions, position)
	}
	text, luck := rand.New(rand.NewPCG(1, 1)), rand.New(rand.NewPCG(seed, 2))
	ids, logProbs, difficulty := make([][]int32, windows), make([][]float32, windows), make([]float64, windows)
	for w := range windows {
		difficulty[w] = math.Exp(0.3 * text.NormFloat64())
		for range context {
			ids[w] = append(ids[w], text.Int32N(100))
			logProbs[w] = append(logProbs[w], float32(-3*text.ExpFloat64()))
		}
	}
	var scored [][]float32
	for _, window := range logProbs {
		scored = append(scored, window[firstScored:context-1])
	}
	if err := r.Reference.setScores(scored); err != nil {
		panic(err)
	}
	for i, kld := range klds {
		row := Row{Name: fmt.Sprint("q", i), Family: "toy", Size: Size{BitsPerWeight: float64(2 + i), Bytes: int64(2+i) * 1e6}, RMSE: new(math.Sqrt(kld) / 10)}
		tokens := make([][]metrics.Token, windows)
		for w := range tokens {
			for _, position := range positions {
				loss := float32(kld * difficulty[w] * (0.5 + luck.Float64()))
				reference := metrics.Prediction{LogProb: logProbs[w][position], Top: 1, TopLogProb: logProbs[w][position] / 4, Spread: 4}
				candidate := reference
				candidate.LogProb -= loss
				if luck.Float64() < math.Sqrt(kld)/2 {
					candidate.Top = 2
				}
				tokens[w] = append(tokens[w], metrics.Token{KLD: loss, Reference: reference, Candidate: candidate,
					ReferenceTopLogProb: reference.TopLogProb, Overlap: metrics.TopK})
			}
		}
		row.setScores(positions, firstScored, tokens, ids, func(id int32) string { return fmt.Sprint(" ", id) })
		r.Rows = append(r.Rows, row)
	}
	r.Rank()
	return r
}
