package reports

import (
	"fmt"
	"io"

	"qeval/eval"
)

// Export lists the arrays of a header that was written to path.
func Export(w io.Writer, path string, arrays []eval.ExportedArray) error {
	type array = eval.ExportedArray
	t := table{
		columns: []column{
			textColumn("array", arrays, func(a array) string { return a.Name }),
			textColumn("in C", arrays, func(a array) string { return a.Identifier }),
			wholeColumn("items", arrays, func(a array) int { return a.Items }),
		},
		notes: []string{"Wrote " + path + "."},
	}
	if arrays[0].Exponent != nil {
		t.columns = append(t.columns,
			wholeColumn("exponent", arrays, func(a array) int { return *a.Exponent }),
			wholeColumn("saturated", arrays, func(a array) int { return a.Saturated }))
	}
	for _, a := range arrays {
		if a.Saturated > 0 {
			t.notes = append(t.notes, fmt.Sprintf("%s: %s saturated, as the exponent that was given is too low.", a.Name, count(a.Saturated, "weight")))
		}
	}
	_, err := io.WriteString(w, t.terminal())
	return err
}
