package runners

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"slices"

	"qeval/datasets"
	"qeval/internal/cache"
	"qeval/internal/importance"
	"qeval/internal/transformer"
	"qeval/kernels"
)

// CalibrationWork is that of one pass through the blocks, which is what Calibrate adds to the meter.
func CalibrationWork(m *Model, windows datasets.Windows) float64 {
	config, _ := m.Config(windows.Context)
	return m.TokenWork(config, windows.Context) * float64(len(windows.Tokens)*windows.Context)
}

// Calibrate sums the squared inputs of every matrix, the head included, over all positions of the windows.
func Calibrate(ctx context.Context, m *Model, windows datasets.Windows, resources Resources) (*importance.Matrix, error) {
	config, err := m.Config(windows.Context)
	if err != nil {
		return nil, err
	}
	key, work := cache.NewKey("calibration", resources.Build, m.Hash, config, windows.Hash()), CalibrationWork(m, windows)
	matrix := &importance.Matrix{}
	if data, ok := resources.Cache.Get(key); ok && gob.NewDecoder(bytes.NewReader(data)).Decode(matrix) == nil {
		return matrix, nil
	}

	resources.Meter.Expect(work)
	resources.Meter.Step("calibrating")
	sums := squareSums{}
	t := transformer.New(config, transformer.Options{Threads: resources.Threads, Observe: sums.observe})
	// A window's state and its outputs are both whole.
	batch := evenPart(len(windows.Tokens), int(resources.Memory/int64(8*windows.Context*config.Width)))
	for tokens := range slices.Chunk(windows.Tokens, batch) {
		outputs, err := t.Run(ctx, m.Stored, Sequences(tokens, span(0, windows.Context)), func(int, *transformer.State) {
			resources.Meter.Advance(work * float64(len(tokens)) / float64(len(windows.Tokens)*len(config.Layers)))
		})
		if err != nil {
			return nil, err
		}
		for _, hidden := range outputs {
			sums.observe([]string{m.HeadName()}, 0, hidden, config.Width)()
		}
	}

	matrix = &importance.Matrix{Entries: map[string]importance.Entry{}, Chunks: len(windows.Tokens), ChunkSize: windows.Context}
	for _, tensor := range m.Tensors {
		if byExpert := sums[tensor.Name]; byExpert != nil {
			experts, each := importance.Experts(tensor)
			entry := byExpert.entry(experts, each.Cols)
			if !kernels.AllFinite(entry.Sums) {
				return nil, errors.New("the model's activations are not finite at " + tensor.Name)
			}
			matrix.Entries[tensor.Name] = entry
		}
	}
	var encoded bytes.Buffer
	if gob.NewEncoder(&encoded).Encode(matrix) == nil {
		resources.Cache.Put(key, encoded.Bytes())
	}
	return matrix, nil
}

// squareSums holds each tensor's sums.
type squareSums map[string]expertSums

// expertSums lacks the experts that no token reached.
type expertSums map[int]*columnSums

type columnSums struct {
	squares []float64
	tokens  int
}

func (s squareSums) observe(tensors []string, expert int, inputs []float32, cols int) (commit func()) {
	squares, tokens := make([]float32, cols), len(inputs)/cols
	for row := range slices.Chunk(inputs, cols) {
		kernels.AddSquares(squares, row)
	}
	return func() {
		for _, name := range tensors {
			if s[name] == nil {
				s[name] = expertSums{}
			}
			if s[name][expert] == nil {
				s[name][expert] = &columnSums{squares: make([]float64, cols)}
			}
			total := s[name][expert]
			total.tokens += tokens
			for i, square := range squares {
				total.squares[i] += float64(square)
			}
		}
	}
}

func (s expertSums) entry(experts, cols int) importance.Entry {
	entry := importance.Entry{Sums: make([]float32, experts*cols), Counts: make([]float32, experts)}
	for expert, total := range s {
		entry.Counts[expert] = float32(total.tokens)
		for i, square := range total.squares {
			entry.Sums[expert*cols+i] = float32(square)
		}
	}
	return entry
}
