package reports

import (
	"fmt"
	"io"
	"strings"

	"qeval/eval"
)

// Formats prints a table of codecs, and under it any presets' names.
func Formats(w io.Writer, formats []eval.Format, presets []string) error {
	t := table{
		columns: []column{
			textColumn("name", formats, func(f eval.Format) string { return f.Name }),
			numeralColumn("bits", formats, func(f eval.Format) string { return fmt.Sprintf("%.3f", f.BitsPerWeight) }),
			wholeColumn("block", formats, func(f eval.Format) int { return f.Block }),
			textColumn("fallback", formats, func(f eval.Format) string { return f.Fallback }),
			textColumn("family", formats, func(f eval.Format) string { return f.Family }),
			textColumn("origin", formats, func(f eval.Format) string { return f.Origin }),
		},
		notes: []string{"Bits are for a weight of a 4096 by 4096 matrix, with all overhead. Rows that the block does not divide go to the fallback."},
	}
	if len(presets) > 0 {
		t.notes = append(t.notes,
			"Many names take options, as in int3:g64:asym; docs/formats.md has them all.",
			"Presets, which mix codecs as llama.cpp does: "+strings.Join(presets, ", ")+".")
	}
	_, err := io.WriteString(w, t.terminal())
	return err
}
