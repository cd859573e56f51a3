package importance

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"qeval/codecs"
	"qeval/internal/weights"
)

const (
	sumsSuffix   = ".in_sum2"
	countsSuffix = ".counts"

	typeKey      = "general.type"
	datasetsKey  = "imatrix.datasets"
	chunksKey    = "imatrix.chunk_count"
	chunkSizeKey = "imatrix.chunk_size"
)

// Write writes the GGUF form.
func (m *Matrix) Write(w io.Writer) error {
	metadata := weights.Metadata{
		typeKey:      "imatrix",
		datasetsKey:  m.Datasets,
		chunksKey:    uint32(m.Chunks),
		chunkSizeKey: uint32(m.ChunkSize),
	}
	if len(m.Datasets) == 0 {
		metadata[datasetsKey] = []string{"unknown"} // llama-quantize crashes on an empty list
	}
	var headers []weights.Header
	var contents [][]float32
	for _, name := range slices.Sorted(maps.Keys(m.Entries)) {
		entry := m.Entries[name]
		if err := entry.checkShape(name); err != nil {
			return err
		}
		experts := len(entry.Counts)
		headers = append(headers,
			weights.Header{Name: name + sumsSuffix, Dims: []int{experts, len(entry.Sums) / experts}, Codec: codecs.F32},
			weights.Header{Name: name + countsSuffix, Dims: []int{experts, 1}, Codec: codecs.F32})
		contents = append(contents, entry.Sums, entry.Counts)
	}
	return weights.WriteGGUF(w, metadata, headers, func(i int, w io.Writer) error {
		return binary.Write(w, binary.LittleEndian, contents[i])
	})
}

func fromGGUF(set *weights.Set) (*Matrix, error) {
	if kind, _ := set.Metadata.String(typeKey); kind != "imatrix" {
		return nil, errors.New("this GGUF is not an importance matrix; `qeval calibrate` makes one from a model")
	}
	m := &Matrix{Entries: map[string]Entry{}}
	// These only describe the matrix, so it is usable without them.
	m.Datasets, _ = set.Metadata.Strings(datasetsKey)
	m.Chunks, _ = set.Metadata.Int(chunksKey)
	m.ChunkSize, _ = set.Metadata.Int(chunkSizeKey)
	for _, t := range set.Tensors {
		if name, ok := strings.CutSuffix(t.Name, sumsSuffix); ok {
			m.Entries[name] = Entry{codecs.ReadAll(t), m.Entries[name].Counts}
		} else if name, ok := strings.CutSuffix(t.Name, countsSuffix); ok {
			m.Entries[name] = Entry{m.Entries[name].Sums, codecs.ReadAll(t)}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.Entries)) {
		if err := m.Entries[name].checkShape(name); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (e Entry) checkShape(name string) error {
	if len(e.Sums) == 0 || len(e.Counts) == 0 || len(e.Sums)%len(e.Counts) != 0 {
		return fmt.Errorf("the entry %q has %d sums and %d counts, but needs a row of sums for each count", name, len(e.Sums), len(e.Counts))
	}
	return nil
}
