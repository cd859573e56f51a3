package feedback

import (
	"context"

	"qeval/codecs"
	"qeval/kernels"
)

// chooseDamping walks the ladder while the held-out tokens gain, and leaves the best factor.
func (f *Fit) chooseDamping(ctx context.Context, order []int) error {
	// Other kinds of text are further from the fitted tokens than the held-out ones are,
	// so a lighter damping must be clearly better.
	const margin = 1.02
	if f.factor = new(factor); f.samples.HeldOut < fewestHeldOut {
		f.Damping = unjudged
		return f.factorize(ctx, f.factor, order, f.Damping)
	}
	if err := f.factorize(ctx, f.factor, order, f.Damping); err != nil {
		return err
	}
	start, least, rival := f.Damping, f.heldOutLoss(ctx, f.factor), new(factor)
	for _, direction := range []Damping{1, -1} {
		for next := f.Damping + direction; next >= lightest && next <= heaviest; next += direction {
			if err := f.factorize(ctx, rival, order, next); err != nil {
				return err
			}
			loss := f.heldOutLoss(ctx, rival)
			if better := direction > 0 && !(loss > least*margin) || loss*margin < least; !better {
				break
			}
			f.Damping, least, f.factor, rival = next, loss, rival, f.factor
		}
		if f.Damping != start {
			break
		}
	}
	return ctx.Err()
}

// heldOutLoss is the squared error of the held-out outputs, if every rounding misses
// its target by independent noise of unit variance. That is Σ (L[k][k] * (L⁻¹x)[k])².
func (f *Fit) heldOutLoss(ctx context.Context, l *factor) float64 {
	// Rival dampings meet the same tokens, so a few hundred tell them apart.
	return f.sumHeldOut(ctx, l, 512, func(_ int, whitened []strip) (sums [2]float64) {
		for _, s := range whitened {
			for k := range l.order {
				_, squares := kernels.Moments(s.column(k)[:], 0)
				sums[0] += float64(squares * l.diagonal[k] * l.diagonal[k])
			}
		}
		return sums
	})[0]
}

// chooseTrust finds the multiple of the aim that best predicts the held-out misses.
func (f *Fit) chooseTrust(ctx context.Context) {
	misses := f.heldOut(f.samples.Misses)
	cols := misses.Shape().Cols
	sums := f.sumHeldOut(ctx, f.factor, f.samples.HeldOut, func(first int, whitened []strip) (sums [2]float64) {
		predicted := make([]strip, len(whitened))
		for i := range predicted {
			predicted[i] = newStrip(cols)
		}
		for tile, aim := range f.aim {
			addProducts(predicted, tile, aim, whitened, len(f.squares))
		}
		var r reader
		for i, s := range predicted {
			r.read(nil, misses, first+i*lanes, nil)
			for at, p := range s {
				sums[0] += float64(p * r.natural[at])
				sums[1] += float64(p * p)
			}
		}
		return sums
	})
	if sums[0] > 0 {
		f.trust = min(1, float32(sums[0]/sums[1]))
	}
}

func (f *Fit) heldOut(m codecs.Matrix) codecs.Matrix {
	return codecs.Rows(m, m.Shape().Rows-f.samples.HeldOut, f.samples.HeldOut)
}

// sumHeldOut shows measure L⁻¹x for runs of held-out inputs, which start at first and have about
// so many tokens in all. It adds up in a fixed order.
func (f *Fit) sumHeldOut(ctx context.Context, l *factor, tokens int, measure func(first int, whitened []strip) [2]float64) (total [2]float64) {
	inputs := f.heldOut(f.samples.Inputs)
	runs := parts(f.samples.HeldOut, jobRows)
	sums := make([][2]float64, min(runs, parts(tokens, jobRows)))
	readers, scratch := make([]reader, f.threads), make([][jobStrips]strip, f.threads)
	kernels.Parallel(f.threads, len(sums), func(worker, job int) {
		if ctx.Err() != nil {
			return
		}
		first := (2*job + 1) * runs / (2 * len(sums)) * jobRows
		strips := scratch[worker][:min(jobStrips, parts(f.samples.HeldOut-first, lanes))]
		for i := range strips {
			strips[i] = kernels.Resize(strips[i], len(l.diagonal)*lanes)
			readers[worker].read(strips[i], inputs, first+i*lanes, l.order)
		}
		l.solve(strips, 0, len(l.below))
		sums[job] = measure(first, strips)
	})
	for _, sum := range sums {
		total[0], total[1] = total[0]+sum[0], total[1]+sum[1]
	}
	return total
}
