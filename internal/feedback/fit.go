// Package feedback rounds weights so that their errors cancel in a layer's output, as GPTQ and LDLQ do.
//
// With e the error of a row and H = LLᵀ the covariance of its inputs, the output's error is |eL|².
// L is triangular, so the columns are rounded from last to first, each to the value that best
// makes up for those already rounded.
package feedback

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"qeval/codecs"
	"qeval/kernels"
)

// Samples are what a matrix sees of the calibration text, with a row for each token.
type Samples struct {
	Inputs codecs.Matrix
	// Misses, unless nil, is what earlier rounding has lost: the unquantized model's values less these.
	// They are of the matrix's outputs or, if OfInputs is set, of its inputs.
	Misses   codecs.Matrix
	OfInputs bool
	// HeldOut is how many of the last rows only judge what is learnt from the others.
	HeldOut int
}

// A Damping is the share of each input's variance that is added to it, which keeps feedback
// from relying on chance. It is a rung of a ladder, and 0 is a good one to start from.
type Damping int

const (
	lightest, heaviest Damping = -3, 4
	// fewestHeldOut tokens can judge a damping. With fewer, it is unjudged, which is close to no feedback.
	fewestHeldOut         = 16
	unjudged      Damping = 3
)

func (d Damping) share() float32 { return float32(0.1 * math.Pow(3, float64(d))) }

// A Fit is what is known of one input, which several matrices may share. It serves one goroutine.
type Fit struct {
	// Damping is where the search starts, such as the previous layer's choice. The first Encode sets it.
	Damping Damping

	samples Samples
	threads int
	// covariance is the sum of xxᵀ over the fitted tokens, and cross that of miss times xᵀ.
	covariance, cross []strip
	// squares is the covariance's diagonal, and typical is its median.
	squares []float32
	typical float32

	factor *factor
	// aim is L⁻¹ cross, of which the share trust is used.
	aim   []strip
	trust float32
}

// Bytes is about the most memory that a Fit holds, for Samples with that many columns.
func Bytes(inputs, misses, threads int) int64 {
	n := int64(inputs)
	triangle, rectangle := 2*n*n, 4*n*int64(misses)
	scratch := n * int64(6*tokensAtOnce+16*jobRows*kernels.Threads(threads))
	// Beside the covariance, the factor and cross stand a rival factor, and later the aim.
	return 2*triangle + rectangle + max(triangle, rectangle) + scratch
}

// NewFit sums up the samples, which Encode reads again.
func NewFit(ctx context.Context, samples Samples, threads int) (*Fit, error) {
	f := &Fit{samples: samples, threads: kernels.Threads(threads)}
	shape := samples.Inputs.Shape()
	if samples.HeldOut < fewestHeldOut {
		samples.Misses = nil
	}
	var err error
	if f.covariance, f.cross, err = sumProducts(ctx, codecs.Rows(samples.Inputs, 0, shape.Rows-samples.HeldOut), samples.Misses, f.threads); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(slices.Concat(f.covariance, f.cross), func(s strip) bool { return !kernels.AllFinite(s) }) {
		return nil, errors.New("its inputs are not finite")
	}
	for i := range shape.Cols {
		f.squares = append(f.squares, entry(f.covariance, i, i))
	}
	sorted := slices.Sorted(slices.Values(f.squares))
	f.typical = cmp.Or(max(sorted[len(sorted)/2], 1e-9*sorted[len(sorted)-1]), 1)
	return f, nil
}

// order puts the strongest inputs last, to be rounded first, while most weights can still make up
// for them. It keeps the columns of a step, and the steps of a span, together.
func (f *Fit) order(step, span int) []int {
	order := make([]int, len(f.squares))
	steps, spans := make([]float64, len(order)/step), make([]float64, len(order)/span)
	for i, square := range f.squares {
		order[i] = i
		steps[i/step] += float64(square)
		spans[i/span] += float64(square)
	}
	slices.SortFunc(order, func(i, j int) int {
		return cmp.Or(cmp.Compare(spans[i/span], spans[j/span]), i/span-j/span, cmp.Compare(steps[i/step], steps[j/step]), i-j)
	})
	return order
}

// added is what a damping adds to the diagonal. It counts the typical variance too,
// since an input that is quiet here may be loud in other text.
func (f *Fit) added(damping Damping) []float32 {
	added := make([]float32, len(f.squares))
	for i, square := range f.squares {
		added[i] = damping.share() * (square + f.typical) / 2
	}
	return added
}

func (f *Fit) factorize(ctx context.Context, dst *factor, order []int, damping Damping) error {
	return dst.factorize(ctx, f.covariance, f.added(damping), order, f.threads)
}

// prepare readies the factor and the aim for one order of the columns.
func (f *Fit) prepare(ctx context.Context, order []int) (err error) {
	first := f.factor == nil
	switch {
	case first:
		err = f.chooseDamping(ctx, order)
	case slices.Equal(order, f.factor.order):
		return nil
	default:
		err = f.factorize(ctx, f.factor, order, f.Damping)
	}
	if err != nil || f.cross == nil {
		return err
	}
	f.aim = kernels.Resize(f.aim, len(f.cross))
	kernels.Parallel(f.threads, parts(len(f.aim), jobStrips), func(_, job int) {
		if ctx.Err() != nil {
			return
		}
		from, end := job*jobStrips, min((job+1)*jobStrips, len(f.aim))
		for s := from; s < end; s++ {
			f.aim[s] = newStrip(len(order))
			f.aim[s].permute(f.cross[s], order)
		}
		f.factor.solve(f.aim[from:end], 0, len(f.factor.below))
	})
	if first && ctx.Err() == nil {
		f.chooseTrust(ctx)
	}
	return ctx.Err()
}
