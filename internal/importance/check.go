package importance

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"qeval/codecs"
	"qeval/internal/tensorname"
	"qeval/internal/weights"
)

// optional holds the tensors that llama-imatrix leaves out by default.
var optional = []string{tensorname.Embedding, tensorname.Head}

// Check lists every missing entry, wrong length, and negative or non-finite value among the entries
// of the tensors. A nil Matrix passes.
//
// A .dat file does not say where one expert's sums end, so Check also splits such entries
// by their tensors' shapes: call it before Of, and not alongside it.
func (m *Matrix) Check(tensors []weights.Tensor) error {
	if m == nil {
		return nil
	}
	var problems []string
	for _, t := range tensors {
		for _, problem := range m.check(t) {
			problems = append(problems, "\n  "+t.Name+": "+problem)
		}
	}
	if problems != nil {
		return fmt.Errorf("the importance matrix does not fit the model:%s", strings.Join(problems, ""))
	}
	return nil
}

func (m *Matrix) check(t weights.Tensor) (problems []string) {
	entry, ok := m.Entries[t.Name]
	if !ok {
		if slices.Contains(optional, t.Name) {
			return nil
		}
		return []string{"no entry"}
	}
	experts, each := Experts(t)
	switch {
	case len(entry.Sums) != experts*each.Cols:
		problems = append(problems, fmt.Sprintf("%d values, where %d are needed", len(entry.Sums), experts*each.Cols))
	case len(entry.Counts) == 1 && experts > 1:
		m.Entries[t.Name] = entry.split(experts)
	case len(entry.Counts) != experts:
		problems = append(problems, fmt.Sprintf("%d counts, where %d are needed", len(entry.Counts), experts))
	}
	invalid := func(v float32) bool { return !(0 <= v && v <= math.MaxFloat32) }
	for i, values := range [][]float32{entry.Sums, entry.Counts} {
		if first := slices.IndexFunc(values, invalid); first >= 0 {
			problem := fmt.Sprintf("%s %d is %v", []string{"value", "count"}[i], first, values[first])
			if more := len(values) - len(slices.DeleteFunc(slices.Clone(values), invalid)) - 1; more > 0 {
				problem += fmt.Sprintf(", and %d more are negative or not finite", more)
			}
			problems = append(problems, problem)
		}
	}
	return problems
}

// split shares an entry's one count among its experts. One whose sums are all zero was never used.
func (e Entry) split(experts int) Entry {
	var counts []float32
	for sums := range slices.Chunk(e.Sums, len(e.Sums)/experts) {
		if slices.ContainsFunc(sums, func(v float32) bool { return v != 0 }) {
			counts = append(counts, e.Counts[0])
		} else {
			counts = append(counts, 0)
		}
	}
	return Entry{e.Sums, counts}
}

// Experts cuts a tensor into the matrices that each have their own importance.
func Experts(t weights.Tensor) (count int, each codecs.Shape) {
	each = t.Shape()
	if len(t.Dims) < 3 {
		return 1, each
	}
	rows := t.Dims[len(t.Dims)-2]
	return each.Rows / rows, codecs.Shape{Rows: rows, Cols: each.Cols}
}
