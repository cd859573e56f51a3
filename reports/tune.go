package reports

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"qeval/eval"
)

// Tuning prints the mixtures beside the presets, and then what each is made of.
func Tuning(w io.Writer, t *eval.Tuning, o Options) error {
	if err := Terminal(w, []*eval.Results{t.Results}, o); err != nil {
		return err
	}
	for _, mix := range t.Mixtures {
		row := t.Row(mix.Name)
		size := fmt.Sprintf("%.3f bits a weight", row.TotalBitsPerWeight)
		if row.FileBytes > 0 {
			size = fmt.Sprintf("a file of %d bytes, %s", row.FileBytes, size)
		}
		kinds := kindsTable(mix.Tensors)
		kinds.title = mix.Name + ": " + size
		kinds.notes = []string{fmt.Sprintf("KL divergence: predicted %.3g on the calibration text, measured %s on %s.",
			mix.PredictedKLD, text(eval.UnitPlain, *row.KLD), t.Text.Name)}
		for _, name := range mix.Presets {
			preset := t.Row(name)
			if ratio := row.KLDRatio(preset); ratio != nil {
				kinds.notes = append(kinds.notes, fmt.Sprintf("Against %s: %s times the divergence, at %.3f times the size.",
					name, scale{convert: times(1), decimals: 2}.format(*ratio), float64(row.Bytes)/float64(preset.Bytes)))
			}
		}
		if len(mix.Files) > 0 {
			kinds.notes = append(kinds.notes, "Wrote "+strings.Join(mix.Files, " and ")+".")
		} else {
			kinds.notes = append(kinds.notes, "Nothing was written: add --output or --recipe.")
		}
		if _, err := io.WriteString(w, "\n"+kinds.terminal()); err != nil {
			return err
		}
	}
	return nil
}

// kindsTable counts each kind's codecs, the commonest first.
func kindsTable(tensors []eval.TunedTensor) *table {
	counts, klds := map[string]map[string]int{}, map[string]float64{}
	for _, tensor := range tensors {
		kind := placeOf(tensor.Name).kind
		if counts[kind] == nil {
			counts[kind] = map[string]int{}
		}
		counts[kind][tensor.Codec]++
		klds[kind] += tensor.PredictedKLD
	}
	kinds := slices.Sorted(maps.Keys(counts))
	return &table{columns: []column{
		textColumn("kind", kinds, func(kind string) string { return kind }),
		numberColumn("predicted KL", plainScale, 0, exact(kinds, func(kind string) float64 { return klds[kind] })),
		textColumn("codecs", kinds, func(kind string) string {
			uses := counts[kind]
			names := slices.SortedFunc(maps.Keys(uses), func(a, b string) int { return cmp.Or(uses[b]-uses[a], cmp.Compare(a, b)) })
			return strings.Join(each(names, func(name string) string { return fmt.Sprint(uses[name], " ", name) }), ", ")
		}),
	}}
}
