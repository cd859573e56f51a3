package runners

import (
	"context"
	"slices"

	"qeval/internal/cache"
	"qeval/internal/transformer"
	"qeval/kernels"
)

// probesPerWindow is how many scored positions of each window are followed through every layer.
const probesPerWindow = 4

// A trace is what is kept of one model's pass over some windows.
type trace struct {
	// hidden has, for each window, the head's input at each measured position.
	hidden [][]float32
	// probes has, for each window, each layer's output at a few positions.
	probes [][]float32
}

// forward runs some of the scorer's windows.
func (s *Scorer) forward(ctx context.Context, t *transformer.Transformer, tensors transformer.Tensors, windows [][]int32) (result trace, err error) {
	result.probes = make([][]float32, len(windows))
	scored := s.Windows.Context - 1 - s.Windows.FirstScored
	result.hidden, err = t.Run(ctx, tensors, Sequences(windows, s.Positions), func(_ int, state *transformer.State) {
		for w, hidden := range state.Hidden {
			for i := range probesPerWindow {
				position := s.Windows.FirstScored + (2*i+1)*scored/(2*probesPerWindow)
				result.probes[w] = append(result.probes[w], hidden[position*t.Width:][:t.Width]...)
			}
		}
		s.Meter.Advance(s.forwardWork * float64(len(windows)) / float64(len(t.Layers)))
	})
	return result, err
}

// referenceTrace runs the reference on the windows that are not in memory or in the cache.
// Each window is an entry of its own, so a longer run, or a resumed one, reuses a shorter.
func (s *Scorer) referenceTrace(ctx context.Context, first int, windows [][]int32) (trace, error) {
	if s.latest.hidden != nil && s.latestFirst == first {
		return s.latest, nil
	}
	s.latest = trace{}
	result := trace{make([][]float32, len(windows)), make([][]float32, len(windows))}
	keys := make([]cache.Key, len(windows))
	var missing []int
	var tokens [][]int32
	for w, window := range windows {
		keys[w] = cache.NewKey("reference", s.Build, s.Reference.Hash, s.configKey, s.Windows.FirstScored, window)
		if data, ok := s.traces.Get(keys[w]); ok {
			floats := make([]float32, len(data)/4)
			copy(kernels.FloatBytes(floats), data)
			split := len(s.Positions) * s.config.Width
			result.hidden[w], result.probes[w] = floats[:split], floats[split:]
		} else {
			missing, tokens = append(missing, w), append(tokens, window)
		}
	}
	if first+len(windows) > s.referenceDone {
		s.referenceDone = first + len(windows)
		s.Meter.Expect(-s.forwardWork * float64(len(windows)-len(missing)))
	}

	if len(missing) > 0 {
		s.Meter.Step("reference")
		fresh, err := s.forward(ctx, s.transformer, s.Reference.Stored, tokens)
		if err != nil {
			return trace{}, err
		}
		for i, w := range missing {
			result.hidden[w], result.probes[w] = fresh.hidden[i], fresh.probes[i]
			if s.traces != nil && ctx.Err() == nil {
				s.traces.Put(keys[w], kernels.FloatBytes(slices.Concat(fresh.hidden[i], fresh.probes[i])))
			}
		}
	}
	s.latest, s.latestFirst = result, first
	return result, nil
}

// layerSums holds each layer's squared error and the reference's squared norm.
type layerSums [][2]float64

func (l layerSums) add(reference, candidate trace) {
	for w, want := range reference.probes {
		difference := slices.Clone(candidate.probes[w])
		kernels.AddScaled(difference, want, -1)
		size := len(want) / len(l)
		for layer := range l {
			for i, x := range [][]float32{difference, want} {
				_, squares := kernels.Moments(x[layer*size:][:size], 0)
				l[layer][i] += float64(squares)
			}
		}
	}
}

// noiseFloor is the mean divergence, over the first window's scored positions, between the reference
// in int16 and in float32. A long window is cut short, as float32 is slow.
func (s *Scorer) noiseFloor(ctx context.Context) (floor float64, err error) {
	const longest = 512
	window, positions, scored, hidden := s.Windows.Tokens[0], s.Positions, s.Windows.Context-1-s.Windows.FirstScored, s.firstHidden
	run := func(t *transformer.Transformer) ([][]float32, error) {
		return t.Run(ctx, s.Reference.Stored, Sequences([][]int32{window}, positions), nil)
	}
	if len(window) > longest {
		window, positions = window[:longest], span(s.Windows.FirstScored*longest/len(window), longest-1)
		scored = len(positions)
		if hidden, err = run(s.transformer); err != nil {
			return 0, err
		}
	}
	exact, err := run(transformer.New(s.config, transformer.Options{Threads: s.Threads, Float32: true}))
	if err != nil {
		return 0, err
	}
	head := *s.head
	head.Float32 = true
	models := []transformer.Predictions{{Head: &head, Hidden: exact}, {Head: s.head, Hidden: hidden}}
	// The divergence does not depend on the true tokens.
	tokens, err := s.transformer.Compare(ctx, models, [][]int32{make([]int32, len(positions))}, func(float64) {})
	if err != nil {
		return 0, err
	}
	return meanKLD(tokens[1][0][len(positions)-scored:]), nil
}
