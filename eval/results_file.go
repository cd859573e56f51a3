package eval

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"qeval/internal/atomicfile"
	"qeval/internal/jsonfile"
	"qeval/internal/textfile"
	"qeval/metrics"
)

// WriteJSON writes the results file.
func (r *Results) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", " ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

// Save writes the results file to path, atomically.
func (r *Results) Save(path string) error { return atomicfile.Write(path, r.WriteJSON) }

// ReadResults opens a results file of this or any earlier release.
func ReadResults(path string) (*Results, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	results, err := parseResults(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return results, nil
}

func parseResults(text string) (*Results, error) {
	// The schema is read alone first, as a newer one may give the other fields other types.
	var header struct {
		Schema  int `json:"schema"`
		Version any `json:"version"`
	}
	if err := json.Unmarshal([]byte(text), &header); err != nil {
		return nil, fmt.Errorf("not a results file: %w", jsonfile.Locate(err, text))
	}
	switch {
	case header.Schema < 1:
		return nil, errors.New(`not a results file: it has no "schema"; --json and --out write one`)
	case header.Schema > Schema:
		return nil, fmt.Errorf("it has schema %d, from qeval %v, and this qeval reads up to schema %d: upgrade qeval",
			header.Schema, header.Version, Schema)
	}
	results := new(Results)
	if err := json.Unmarshal([]byte(text), results); err != nil {
		return nil, jsonfile.Locate(err, text)
	}
	return results, results.validate()
}

// validate checks all that merging, gating and reporting take for granted.
func (r *Results) validate() error {
	if !slices.Contains([]Kind{KindSweep, KindCompare, KindTensors, KindBench}, r.Kind) {
		return fmt.Errorf("unknown kind %q: the kinds are sweep, compare, tensors and bench", r.Kind)
	}
	if s := r.Shard; s != nil && (s.Index < 1 || s.Index > s.Count) {
		return fmt.Errorf("there is no shard %d of %d", s.Index, s.Count)
	}
	if sums := r.Reference.Windows; sums != nil && !r.covers(sums, sums.NLL) {
		return fmt.Errorf("the reference's window sums do not cover the text's %d windows", r.Text.Windows)
	}
	seen := map[string]bool{}
	for _, row := range r.Rows {
		if seen[row.Name] {
			return fmt.Errorf("two rows are named %q", row.Name)
		}
		seen[row.Name] = true
		if s := row.Windows; s != nil && !r.covers(s, s.NLL, s.KLD, s.Top1, s.TopOverlap, s.TopOutside, s.TopLost, s.DeltaP, s.DeltaPSquared) {
			return fmt.Errorf("the window sums of row %q do not cover the text's %d windows", row.Name, r.Text.Windows)
		}
		for _, task := range row.Tasks {
			if task.Items < 1 || len(task.Correct) != task.Items || task.AccNorm != nil && len(task.CorrectNorm) != task.Items {
				return fmt.Errorf("task %q of row %q does not have an outcome for each of its items", task.Name, row.Name)
			}
		}
	}
	return nil
}

func (r *Results) covers(sums *metrics.Sums, series ...[]float64) bool {
	return sums.Tokens > 0 && r.Text.Windows > 0 &&
		!slices.ContainsFunc(series, func(s []float64) bool { return len(s) != r.Text.Windows })
}
