package logits_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"qeval/datasets"
	"qeval/datasets/logits"
)

// numbers spells each token as its number, and has 1 for BOS.
type numbers struct{}

func (numbers) BOS() (int32, bool)    { return 1, false }
func (numbers) Piece(id int32) string { return fmt.Sprint(" ", id) }

func windowsOf(tokens ...[]int32) datasets.Windows {
	context := len(tokens[0])
	return datasets.Windows{Tokens: tokens, Context: context, Protocol: datasets.LlamaCpp, FirstScored: context / 2}
}

func appendAll(data []byte, values ...any) []byte {
	for _, value := range values {
		data, _ = binary.Append(data, binary.LittleEndian, value)
	}
	return data
}

func logSoftmax(row []float64) []float64 {
	row = slices.Clone(row)
	floats.AddConst(-floats.LogSumExp(row), row)
	return row
}

// llamaCodes gives 0 to what lies 16 nats or more below the top.
func llamaCodes(row []float64) (step, floor float64, codes []uint16) {
	row = logSoftmax(row)
	floor = max(floats.Min(row), floats.Max(row)-16)
	step, codes = (floats.Max(row)-floor)/math.MaxUint16, make([]uint16, len(row)+len(row)%2)
	for i, logProb := range row {
		if logProb > floor {
			codes[i] = uint16(math.Round((logProb - floor) / step))
		}
	}
	return step, floor, codes
}

func llamaFile(tokens [][]int32, rows [][]float64) []byte {
	data := appendAll([]byte("_logits_"), int32(len(tokens[0])), int32(len(rows[0])), int32(len(tokens)), slices.Concat(tokens...))
	for _, row := range rows {
		step, floor, codes := llamaCodes(row)
		data = appendAll(data, float32(step), float32(floor), codes)
	}
	return data
}

func arrayFile(kind, shape string, values any) []byte {
	header := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }\n", kind, shape)
	return appendAll([]byte("\x93NUMPY\x01\x00"), uint16(len(header)), []byte(header), values)
}

func open(t testing.TB, data []byte, windows datasets.Windows, vocabulary int) (*logits.File, error) {
	path := filepath.Join(t.TempDir(), "logits")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := logits.Open(path)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { file.Close() })
	return file, file.Match(windows, vocabulary, numbers{})
}
