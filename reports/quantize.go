package reports

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"qeval/eval"
	"qeval/metrics"
)

// Quantization prints a file's totals, after a line for each matrix if listed is set.
func Quantization(w io.Writer, q *eval.Quantization, listed bool) error {
	totals := fmt.Sprintf("%s as %s: %s (%d bytes), %.2f bits a weight, %.2f in the blocks.",
		q.Model, q.Format, text(eval.UnitBytes, metrics.Estimate{Value: float64(q.FileBytes)}), q.FileBytes, q.TotalBitsPerWeight, q.BitsPerWeight)
	notes := []string{totals, "Importance: " + cmp.Or(q.Calibration.Name, "none") + ".", "Rounding: " + q.Rounding + "."}
	if q.Fallback > 0 {
		notes = append(notes, fellBack(q.Fallback)+".")
	}
	notes = append(notes, q.Warnings...)
	out := wrap(notes...)
	if listed {
		out = storedTable(q.Tensors).terminal() + "\n" + out
	}
	_, err := io.WriteString(w, out)
	return err
}

// storedTable leaves out the vectors, which no format changes.
func storedTable(tensors []eval.StoredTensor) *table {
	tensors = slices.DeleteFunc(slices.Clone(tensors), func(t eval.StoredTensor) bool { return len(t.Dims) < 2 })
	// In the largest tensor's unit, the smallest could read as 0.
	sizes, smallest := exact(tensors, func(t eval.StoredTensor) float64 { return float64(t.Bytes) }), math.MaxFloat64
	for _, size := range sizes {
		smallest = min(smallest, size.Value)
	}
	return &table{columns: []column{
		textColumn("tensor", tensors, func(t eval.StoredTensor) string { return t.Name }),
		textColumn("shape", tensors, func(t eval.StoredTensor) string { return strings.Join(each(t.Dims, strconv.Itoa), "x") }),
		textColumn("from", tensors, func(t eval.StoredTensor) string { return t.From }),
		textColumn("to", tensors, func(t eval.StoredTensor) string {
			if t.Wanted != "" {
				return t.Codec + " (for " + t.Wanted + ")"
			}
			return t.Codec
		}),
		numberColumn("size", scaleOf(eval.UnitBytes, smallest), eval.Neither, sizes),
	}}
}
