package eval

import (
	"slices"
	"strings"
	"testing"
)

func rowNames(r *Results) (names []string) {
	for _, row := range r.Rows {
		names = append(names, row.Name)
	}
	return names
}

func dealtOut(whole *Results, count int) []*Results {
	shards := make([]*Results, count)
	for i := range shards {
		shards[i] = whole.clone()
		shards[i].Shard, shards[i].Rows = &Shard{i + 1, count, rowNames(whole)}, nil
		for j := i; j < len(whole.Rows); j += count {
			shards[i].Rows = append(shards[i].Rows, whole.Rows[j])
		}
		shards[i].Rank()
	}
	return shards
}

func TestShardsMergeIntoExactlyTheWhole(t *testing.T) {
	whole := simulated(1, 12, 0.5, 0.1, 0.1, 0.3, 0)
	for _, count := range []int{1, 2, 7} {
		shards := dealtOut(whole, count)
		slices.Reverse(shards)
		merged, err := Merge(shards...)
		if err != nil || len(merged) != 1 || resultsJSON(t, merged[0]) != resultsJSON(t, whole) {
			t.Errorf("%d shards gave other results, or %v", count, err)
		}
	}
}

func TestMergeNamesWhatIsMissing(t *testing.T) {
	shards := dealtOut(simulated(1, 8, 0.5, 0.1, 0.1, 0.3, 0), 3)
	stopped, otherText := shards[1].clone(), shards[1].clone()
	stopped.Rows, otherText.Text.Hash = stopped.Rows[:1], "cccc"
	for want, parts := range map[string][]*Results{
		"missing shard 2/3, with the rows q1, q4": {shards[0], shards[2]},
		"shard 1 of 3 of toy is given twice":      {shards[0], shards[1], shards[2], shards[0]},
		"lacks the rows q4":                       {shards[0], stopped, shards[2]},
		"only if their reference, text":           {shards[0], otherText, shards[2]},
	} {
		if _, err := Merge(parts...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMergeJoinsRunsAndKeepsModelsApart(t *testing.T) {
	sweep, compare, other := simulated(1, 8, 0.5, 0.1), simulated(2, 8, 0.01), simulated(1, 8, 0.5)
	compare.Kind, compare.Config.Kind, compare.Activations = KindCompare, KindCompare, "int8"
	other.Reference.Hash = "eeee"
	merged, err := Merge(sweep, other, compare, sweep)
	if err != nil || len(merged) != 2 {
		t.Fatalf("got %d results, and %v", len(merged), err)
	}
	joined := merged[0]
	if got := rowNames(joined); !slices.Equal(got, []string{"q0", "q1", "q0 (2)"}) || len(joined.Joined) != 1 {
		t.Fatalf("got the rows %q from %d more runs", got, len(joined.Joined))
	}
	if last := joined.Rows[2]; !last.Pareto || joined.Rows[0].Pareto || !slices.Equal(last.Notes, []string{"run with int8 activations"}) {
		t.Errorf("the joined row has %+v and %q", last.Marks, last.Notes)
	}
	if len(sweep.Rows) != 2 || !sweep.Rows[0].Pareto {
		t.Error("Merge changed its input")
	}
}
