package reports

import (
	"fmt"
	"slices"
	"strings"

	"qeval/eval"
	"qeval/metrics"
)

func marksOf(row *eval.Row) string {
	if row.Error != "" {
		return "failed"
	}
	var marks string
	if row.Pareto {
		marks += "*"
	}
	if len(row.TiedWith) > 0 {
		marks += "~"
	}
	if row.NearNoiseFloor {
		marks += "!"
	}
	return marks
}

// summary says, above the main table, what was measured.
func summary(r *eval.Results) []string {
	var lines []string
	if reference := r.Reference; reference.Name != "" {
		line := "Reference: " + reference.Name + parenthesis(describe(reference)...)
		if reference.Perplexity != nil {
			line += ", perplexity " + text(eval.UnitPlain, *reference.Perplexity)
		}
		lines = append(lines, line)
	}
	if r.Text.Windows > 0 {
		lines = append(lines, fmt.Sprintf("Text: %s, %s of %d, %s scored, %s protocol",
			r.Text.Name, count(r.Text.Windows, "window"), r.Text.Context, count(r.Text.Tokens, "token"), r.Text.Protocol))
	}
	if r.Kind == eval.KindBench {
		line := "CPU: " + r.Machine.CPU + parenthesis(r.Machine.InstructionSet)
		if r.Machine.Bandwidth > 0 {
			line += fmt.Sprintf(", memory reads %.1f GB/s", r.Machine.Bandwidth/1e9)
		}
		lines = append(lines, line)
	}
	return lines
}

func describe(reference eval.Reference) []string {
	facts := []string{reference.Architecture, "", reference.Format}
	switch n := float64(reference.Parameters); {
	case n >= 999.5e6: // Three digits of it are 1B.
		facts[1] = fmt.Sprintf("%.3gB", n/1e9)
	case n >= 1e6:
		facts[1] = fmt.Sprintf("%.3gM", n/1e6)
	case n > 0:
		facts[1] = count(int(n), "weight")
	}
	return facts
}

// parenthesis lists the facts that are known, after a space.
func parenthesis(facts ...string) string {
	if facts = slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }); len(facts) == 0 {
		return ""
	}
	return " (" + strings.Join(facts, ", ") + ")"
}

// notes explain the main table's marks, and say all that qualifies its numbers.
func notes(r *eval.Results, rows []*eval.Row) []string {
	var lines []string
	add := func(when bool, format string, args ...any) {
		if when {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	some := func(is func(*eval.Row) bool) bool { return slices.ContainsFunc(rows, is) }
	add(some(func(row *eval.Row) bool { return row.Pareto }), "* Pareto front: no other row is both smaller and better.")
	add(len(ties(rows)) > 0, "~ The data cannot separate %s.", strings.Join(ties(rows), ", "))
	if r.NoiseFloor != nil {
		add(some(func(row *eval.Row) bool { return row.NearNoiseFloor }), "! Within ten times our own noise floor, %.2g.", *r.NoiseFloor)
	}
	timed := some(func(row *eval.Row) bool { return row.Matvec != nil || row.Encode != nil || row.Dequantize != nil })
	add(timed || len(r.Tasks()) > 0 || r.Text.Windows >= metrics.MinWindows, "± is the longer side of the 95%% interval.")
	add(timed, "Speeds are in weights a second, on the fastest path and in cache.")
	add(r.Text.Windows > 0 && r.Text.Windows < metrics.MinWindows, "No intervals: they take at least %d windows.", metrics.MinWindows)
	add(r.Reference.Quantized, "The reference is already quantized%s: each loss is on top of its own.", parenthesis(r.Reference.Format))
	add(r.Activations == "int8", "Activations are rounded to 8 bits.")
	add(r.Rounding == "feedback", "Weights are rounded with error feedback.")
	add(r.Text.DroppedBytes > 0, "Dropped from the text, as the vocabulary lacks them: %s.", count(r.Text.DroppedBytes, "byte"))
	add(r.Calibration.DroppedBytes > 0, "Dropped from the calibration text, as the vocabulary lacks them: %s.", count(r.Calibration.DroppedBytes, "byte"))
	if r.Shard != nil {
		add(true, "This is shard %d of %d; qeval report merges the parts.", r.Shard.Index, r.Shard.Count)
	}
	return slices.Concat(lines, r.Notes, remarks(rows))
}

func ties(rows []*eval.Row) []string {
	var pairs []string
	listed := map[string]bool{}
	for _, row := range rows {
		for _, other := range row.TiedWith {
			if !listed[other] {
				pairs = append(pairs, row.Name+" from "+other)
			}
		}
		listed[row.Name] = true
	}
	return pairs
}

func fellBack(share float64) string {
	return percent(share) + " of the weights fell back to another codec, as the block does not divide their rows"
}

// remarks gives each remark once, after the names of the rows that it is true of.
func remarks(rows []*eval.Row) []string {
	var order []string
	names := map[string][]string{}
	for _, row := range rows {
		own := slices.Clone(row.Notes)
		if row.Error != "" {
			own = append(own, "failed: "+row.Error)
		} else if row.Fallback > 0 {
			own = append(own, fellBack(row.Fallback))
		}
		if row.DeclaredBits {
			own = append(own, "the size is as declared, not counted")
		}
		for _, remark := range own {
			if names[remark] == nil {
				order = append(order, remark)
			}
			names[remark] = append(names[remark], row.Name)
		}
	}
	return each(order, func(remark string) string {
		return strings.Join(names[remark], ", ") + ": " + strings.TrimSuffix(remark, ".") + "."
	})
}
