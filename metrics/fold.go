package metrics

import (
	"math"

	"qeval/kernels"
)

// A LogitRun is some of the vocabulary's logits at one position.
type LogitRun struct {
	// First is the token of the first logit.
	First int
	// Bias is added to Logits, in place.
	Logits, Bias []float32
	// Weights is scratch space that the reference's run fills and the candidates' runs read.
	Weights []float32
}

// A Fold sums up one model's logits at one position, a run at a time, so that they need never
// be in memory together. Each run goes to the reference's Fold and then to the candidates'.
// The zero value is empty.
type Fold struct {
	// tempered[i] sums exp(Sharpnesses[i] * (logit - top[0].logit)).
	tempered [len(Sharpnesses)]float64
	// cross sums the logit times the reference's term of tempered[plain].
	cross float64
	// sum and squares are of the logits less origin, which keeps their digits.
	sum, squares float64
	origin       float32
	count        int32

	top                  [TopK]rankedToken
	target, referenceTop float32

	// What the reference's latest run did: the factor on its earlier terms, and on this run's weights.
	oldFactor, runFactor float64
	runTotal             float32
}

// plain is the index of 1 in Sharpnesses.
const plain = 3

type rankedToken struct {
	token int32
	logit float32
}

// AddReference takes the reference's next run. target is the true next token.
func (f *Fold) AddReference(run LogitRun, target int32) {
	sums := kernels.FoldReference(run.Logits, run.Bias, run.Weights)
	f.oldFactor, f.runFactor = f.add(run, sums, target)
	f.runTotal = sums.Tempered[plain]
	f.addCross(run, sums, f)
}

// AddCandidate takes a candidate's logits for the run that the reference has just taken.
func (f *Fold) AddCandidate(run LogitRun, target int32, reference *Fold) {
	sums := kernels.FoldCandidate(run.Logits, run.Bias, run.Weights)
	f.add(run, sums, target)
	f.addCross(run, sums, reference)
}

func (f *Fold) add(run LogitRun, sums kernels.LogitSums, target int32) (oldFactor, runFactor float64) {
	if f.count == 0 {
		f.origin = sums.Largest
		for i := range f.top {
			f.top[i] = rankedToken{-1, -math.MaxFloat32}
		}
	}

	// Scale down whichever of the old terms and the new has the smaller largest logit.
	rise := float64(sums.Largest) - float64(f.top[0].logit)
	eighth := math.Exp(-math.Abs(rise) / 8)
	factor := eighth * eighth * eighth * eighth
	for i, term := range sums.Tempered {
		factor *= eighth
		before, now := 1.0, factor
		if rise > 0 {
			before, now = factor, 1
		}
		f.tempered[i] = f.tempered[i]*before + float64(term)*now
		if i == plain {
			oldFactor, runFactor = before, now
		}
	}

	n, shift := float64(len(run.Logits)), float64(sums.Largest-f.origin)
	f.squares += float64(sums.Squares) + shift*(2*float64(sums.Sum)+n*shift)
	f.sum += float64(sums.Sum) + n*shift
	f.count += int32(len(run.Logits))

	run.pick(&f.target, target)
	if sums.Largest > f.top[TopK-1].logit {
		f.rank(run)
	}
	return oldFactor, runFactor
}

func (f *Fold) addCross(run LogitRun, sums kernels.LogitSums, reference *Fold) {
	cross := float64(sums.Cross) + float64(sums.Largest)*float64(reference.runTotal)
	f.cross = f.cross*reference.oldFactor + cross*reference.runFactor
	run.pick(&f.referenceTop, reference.top[0].token)
}

// pick stores a token's logit, if it is in the run.
func (run LogitRun) pick(dst *float32, token int32) {
	if i := int(token) - run.First; i >= 0 && i < len(run.Logits) {
		*dst = run.Logits[i]
	}
}

// rank keeps the likeliest tokens in order. Of equals, the earlier token leads.
func (f *Fold) rank(run LogitRun) {
	for i := 0; ; i++ {
		if i += kernels.FirstAbove(run.Logits[i:], f.top[TopK-1].logit); i == len(run.Logits) {
			return
		}
		place := TopK - 1
		for ; place > 0 && f.top[place-1].logit < run.Logits[i]; place-- {
			f.top[place] = f.top[place-1]
		}
		f.top[place] = rankedToken{int32(run.First + i), run.Logits[i]}
	}
}

// logTotal is the logarithm of the softmax's denominator at one of the Sharpnesses.
func (f *Fold) logTotal(i int) float64 {
	return Sharpnesses[i]*float64(f.top[0].logit) + math.Log(f.tempered[i])
}

func (f *Fold) prediction(logTotal float64) Prediction {
	mean := f.sum / float64(f.count)
	return Prediction{
		LogProb:    float32(float64(f.target) - logTotal),
		Top:        f.top[0].token,
		TopLogProb: float32(float64(f.top[0].logit) - logTotal),
		Spread:     float32(f.squares/float64(f.count) - mean*mean),
	}
}

// NewToken compares two folds that have taken the whole vocabulary.
// A logit that is not finite gives a KLD that is NaN.
func NewToken(reference, candidate *Fold) Token {
	referenceTotal, candidateTotal := reference.logTotal(plain), candidate.logTotal(plain)
	divergence := (reference.cross-candidate.cross)/reference.tempered[plain] + (candidateTotal - referenceTotal)
	if math.IsInf(divergence, 0) {
		divergence = math.NaN()
	}
	token := Token{
		// Rounding can leave a tiny divergence just below zero.
		KLD:                 float32(max(divergence, 0)),
		Reference:           reference.prediction(referenceTotal),
		Candidate:           candidate.prediction(candidateTotal),
		ReferenceTopLogProb: float32(float64(candidate.referenceTop) - candidateTotal),
		TopOutside:          true,
	}
	for i, sharpness := range Sharpnesses {
		token.Tempered[i] = float32(sharpness*float64(candidate.target) - candidate.logTotal(i))
	}
	for _, r := range reference.top {
		for place, c := range candidate.top {
			if r.token == c.token {
				token.Overlap++
				token.TopOutside = token.TopOutside && place > 0
			}
		}
	}
	return token
}
