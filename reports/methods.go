package reports

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"qeval/eval"
	"qeval/metrics"
)

// methods is a paragraph that a paper can take as it is. The commands follow it.
func methods(r *eval.Results) string {
	var sentences []string
	add := func(when bool, format string, args ...any) {
		if when {
			sentences = append(sentences, fmt.Sprintf(format, args...))
		}
	}
	for _, run := range r.Runs() {
		sentence := fmt.Sprintf("Measured with qeval %s on %s%s.", run.Version, run.Machine.CPU, parenthesis(run.Machine.InstructionSet))
		add(!slices.Contains(sentences, sentence), "%s", sentence)
	}
	reference, data := r.Reference, r.Text
	add(reference.Name != "", "The reference is %s%s.", reference.Name, parenthesis(append(describe(reference), hashOf(reference.Hash))...))
	add(data.Windows > 0, "The text is %s%s: %s of %d tokens under the %s protocol, of which %s scored in all.",
		data.Name, parenthesis(hashOf(data.Hash)), count(data.Windows, "window"), data.Context, data.Protocol, count(data.Tokens, "token")+" are")
	if calibration := r.Calibration; calibration.Name != "" {
		windows := ""
		if calibration.Windows > 0 {
			windows = count(calibration.Windows, "window")
		}
		add(true, "Importance weights come from %s%s.", calibration.Name, parenthesis(windows, hashOf(calibration.Hash)))
	}
	add(data.Windows > 0, "KL divergence is from the reference to the candidate, in nats a token, with %s.", settings(r))
	add(data.Windows >= metrics.MinWindows,
		"Intervals are at 95%%, from the variance of overlapping blocks of windows, and the change in perplexity is paired with the reference.")
	if r.NoiseFloor != nil {
		add(true, "The kernels' own divergence from float32 is %.2g.", *r.NoiseFloor)
	}
	add(r.Kind == eval.KindBench, "A speed is the median of repeated timings, with a 95%% interval from their order statistics.")
	declared := slices.ContainsFunc(r.Rows, func(row eval.Row) bool { return row.DeclaredBits })
	add(r.Kind != eval.KindBench && !declared, "Bits per weight count every scale and other overhead.")
	add(declared, "Bits per weight count every scale and other overhead, except those that a note says were declared.")
	add(len(commands(r)) > 0, "To reproduce:")
	return strings.Join(sentences, " ")
}

// settings claims no rounding for files that were only compared, and no one setting for rows of several runs.
func settings(r *eval.Results) string {
	text := cmp.Or(r.Activations, "full") + " activations"
	if r.Kind == eval.KindSweep {
		text += " and " + cmp.Or(r.Rounding, eval.RoundNearest) + " rounding"
	}
	if len(r.Joined) > 0 || r.Config.Kind != r.Kind {
		text += ", unless a note says otherwise"
	}
	return text
}

func hashOf(hash string) string {
	if hash == "" {
		return ""
	}
	return "hash " + hash[:min(len(hash), 16)]
}

func commands(r *eval.Results) []string {
	var lines []string
	for _, run := range r.Runs() {
		if len(run.Command) > 0 {
			lines = append(lines, shellLine(run.Command))
		}
	}
	return lines
}
