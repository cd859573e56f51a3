// Package importance holds importance matrices: for each weight matrix and input column,
// the sum over calibration positions of the squared input.
package importance

// Matrix is what llama.cpp calls an imatrix.
type Matrix struct {
	// Entries is keyed by the weight's name. A tied head is under token_embd.weight.
	Entries map[string]Entry
	// Datasets names the calibration texts, of which Chunks windows of ChunkSize tokens were read.
	Datasets          []string
	Chunks, ChunkSize int
}

// Entry holds the statistics of one weight tensor's inputs.
type Entry struct {
	// Sums has a row of summed squares for each expert; a dense tensor has one row.
	Sums []float32
	// Counts is how many positions went into each row.
	Counts []float32
}

// Of returns the mean square of each input column of one expert, or nil if there is no entry.
// An expert that no position reached gets uniform weights. The Matrix may be nil.
func (m *Matrix) Of(name string, expert int) []float32 {
	if m == nil {
		return nil
	}
	entry := m.Entries[name]
	if expert >= len(entry.Counts) {
		return nil
	}
	means := make([]float32, len(entry.Sums)/len(entry.Counts))
	sums, count := entry.Sums[expert*len(means):], entry.Counts[expert]
	for i := range means {
		means[i] = 1
		if count > 0 {
			means[i] = sums[i] / count
		}
	}
	return means
}
