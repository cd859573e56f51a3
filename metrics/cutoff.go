package metrics

import (
	"math"

	"qeval/kernels"
)

// A Coding says how an engine rounded one position's log probabilities: each is Floor plus a
// multiple of Step, and the logit that a fold is given leaves Floor out. The zero value stands
// for plain logits.
type Coding struct {
	Floor, Step float32
	// Cut says that a logit of 0 stands for anything at or below Floor.
	Cut bool
}

// A CutFold is a candidate's Fold that also sums up the tokens that its engine cut off.
type CutFold struct {
	Coding
	fold Fold
	// cut counts those tokens. mass and cross are their share of the reference's sums.
	cut, mass, cross float64
}

// Add is AddCandidate. referenceLogits are those of the run that the reference has just taken.
func (f *CutFold) Add(run LogitRun, target int32, reference *Fold, referenceLogits []float32) {
	f.fold.AddCandidate(run, target, reference)
	if f.Cut {
		cut, mass, cross := kernels.SumWhereZero(run.Logits, run.Weights, referenceLogits)
		f.cut += float64(cut)
		f.mass = f.mass*reference.oldFactor + float64(mass)*reference.runFactor
		f.cross = f.cross*reference.oldFactor + float64(cross)*reference.runFactor
	}
}

// CutOff counts, over many positions, what an engine's cut-off hides.
type CutOff struct {
	// Positions counts those where anything was cut off, TrueTokens those where the true token
	// was, and ShortLists those where fewer than TopK tokens were left.
	Positions, TrueTokens, ShortLists int
	// Mass sums the reference's probability of the tokens that were cut off.
	Mass float64
	// Impossible counts the positions whose probabilities cannot sum to 1.
	Impossible int
}

// NewToken is the function of that name, with all that was cut off as one outcome.
// A true token that was cut off gets the floor, the most that it can have had.
func (c *CutOff) NewToken(reference *Fold, f *CutFold) Token {
	if f.Coding == (Coding{}) {
		return NewToken(reference, &f.fold)
	}
	// Float32 sums, ours and the engine's, are good to about arithmetic.
	const arithmetic, damage = 4e-6, 1e-3
	candidate, floor, halfStep := f.fold, float64(f.Floor), float64(f.Step)/2
	top := math.Exp(floor + float64(candidate.top[0].logit))
	kept := top*candidate.tempered[plain] - f.cut*math.Exp(floor)
	room := f.cut * math.Exp(floor+halfStep)
	if kept > 1+damage || kept+room < 1-damage {
		c.Impossible++
	}
	if f.cut == 0 {
		return NewToken(reference, &candidate)
	}

	// What the kept tokens leave is known only to within their rounding, and may even come out
	// negative. Within that doubt, the remainder is taken to agree with the reference's.
	// The top token's code is exact.
	doubt := halfStep*(kept-top) + arithmetic
	mass := max(f.mass/reference.tempered[plain], math.SmallestNonzeroFloat32)
	remainder := min(max(mass, 1-kept-doubt), max(1-kept, 0)+doubt, room)
	// Sharing it out as the reference does gives the divergence of the merged outcome.
	candidate.cross += f.cross + f.mass*(math.Log(remainder/mass)-floor-reference.logTotal(plain))
	candidate.tempered[plain] = (kept + remainder) / top
	token := NewToken(reference, &candidate)

	c.Positions++
	c.Mass += mass
	if candidate.target == 0 {
		c.TrueTokens++
	}
	if candidate.top[TopK-1].logit <= 0 {
		c.ShortLists++
	}
	return token
}

// Withhold removes the scores that depend on what was cut off.
func (c *CutOff) Withhold(scores *Scores) {
	if c.Positions > 0 {
		scores.NormRatio, scores.Temperature, scores.Tempered = nil, nil, nil
	}
	if c.TrueTokens > 0 {
		scores.Perplexity, scores.PerplexityRatio = nil, nil
	}
	if c.ShortLists > 0 {
		scores.TopOverlap = nil
	}
}
