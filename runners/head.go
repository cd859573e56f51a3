package runners

import (
	"context"
	"fmt"
	"slices"
	"time"

	"qeval/codecs"
	"qeval/metrics"
)

// RecallRanks are the lengths of the lists whose recall is measured. A head finds the longest.
var RecallRanks = [...]int{1, 10, 40}

// A HeadMethod is one way to find a head's best rows, as it fared.
type HeadMethod struct {
	Name string `json:"name"`
	// Recall is the share of the f16 head's best rows, for each of RecallRanks, that are among as many of the method's.
	Recall [len(RecallRanks)]float64 `json:"recall"`
	// Rescored is the mean number of rows that were scored again.
	Rescored float64 `json:"rows_rescored"`
	// Seconds is the median time for one hidden state, and Speedup the median of the f16 head's time over it.
	Seconds metrics.Estimate `json:"seconds"`
	Speedup metrics.Estimate `json:"speedup"`
}

// HeadInputs returns the reference's head, and its input at every scored position.
func (s *Scorer) HeadInputs(ctx context.Context) (head codecs.Matrix, states [][]float32, err error) {
	s.Meter.Expect(s.forwardWork * float64(len(s.Windows.Tokens)))
	result, err := s.referenceTrace(ctx, 0, s.Windows.Tokens)
	for _, hidden := range result.hidden {
		early := slices.Index(s.Positions, s.Windows.FirstScored)
		states = slices.AppendSeq(states, slices.Chunk(hidden[early*s.config.Width:], s.config.Width))
	}
	return s.head.Matrix, states, err
}

// RandomHead returns a Gaussian head, and so many Gaussian inputs.
func RandomHead(shape codecs.Shape, count int) (head codecs.Matrix, states [][]float32) {
	return Gaussian(shape), slices.Collect(slices.Chunk(gaussianVector(count*shape.Cols), shape.Cols))
}

// CompareHeads stores a head as f16 and as BITNET_PLANES, and runs every method on every state in turn.
// Each of rescore is a count of rows to score again, or 0 for the error bound.
func CompareHeads(ctx context.Context, head codecs.Matrix, states [][]float32, rescore []int, resources Resources) ([]HeadMethod, error) {
	names, finders, err := headFinders(ctx, head, rescore, resources.Threads)
	if err != nil {
		return nil, err
	}
	methods := make([]HeadMethod, len(names))
	seconds, speedups := make([][]float64, len(names)), make([][]float64, len(names))
	resources.Meter.Expect(float64(len(states)))
	for at, x := range states {
		var want []codecs.Scored
		for i, find := range finders {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			start := time.Now()
			best, rescored := find(x)
			seconds[i] = append(seconds[i], max(time.Since(start), time.Nanosecond).Seconds())
			speedups[i] = append(speedups[i], seconds[0][at]/seconds[i][at])
			if i == 0 {
				want = best
			}
			methods[i].Rescored += float64(rescored)
			for r, rank := range RecallRanks {
				rank = min(rank, len(want))
				methods[i].Recall[r] += recall(want[:rank], best[:rank])
			}
		}
		resources.Meter.Advance(1)
	}
	for i := range methods {
		m := &methods[i]
		m.Name, m.Seconds, m.Speedup = names[i], metrics.Median(seconds[i]), metrics.Median(speedups[i])
		m.Rescored /= float64(len(states))
		for r := range m.Recall {
			m.Recall[r] /= float64(len(states))
		}
	}
	return methods, nil
}

type headFinder func(x []float32) (best []codecs.Scored, rescored int)

// headFinders returns the methods, the f16 head's first.
func headFinders(ctx context.Context, head codecs.Matrix, rescore []int, threads int) (names []string, finders []headFinder, err error) {
	k, logits := slices.Max(RecallRanks[:]), make([]float32, head.Shape().Rows)
	var stored codecs.Encoded
	for _, name := range []string{"f16", "bitnet_planes"} {
		codec, err := codecs.Lookup(name)
		if err != nil {
			return nil, nil, err
		}
		if block := codec.Info().Block; head.Shape().Cols%block != 0 {
			return nil, nil, fmt.Errorf("%s needs rows whose length is a multiple of %d, not %d", name, block, head.Shape().Cols)
		}
		m, err := codecs.Encode(ctx, codec, "the head", head, nil, threads)
		if err != nil {
			return nil, nil, err
		}
		stored, names, finders = m, append(names, name), append(finders, func(x []float32) ([]codecs.Scored, int) {
			codecs.Matvec(logits, m, x, threads)
			return codecs.Best(logits, k), 0
		})
	}
	twoStage, err := codecs.NewPlanesHead(stored)
	for _, count := range rescore {
		name := fmt.Sprint("two stages, best ", count)
		if count == 0 {
			name = "two stages, bound"
		}
		names, finders = append(names, name), append(finders, func(x []float32) ([]codecs.Scored, int) { return twoStage.Top(x, k, count, threads) })
	}
	return names, finders, err
}

func recall(want, got []codecs.Scored) float64 {
	found := 0
	for _, w := range want {
		if slices.ContainsFunc(got, func(g codecs.Scored) bool { return g.Row == w.Row }) {
			found++
		}
	}
	return float64(found) / float64(len(want))
}
