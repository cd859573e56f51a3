package eval

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Merge puts the shards of each run together again, and then joins the rows of the sweeps and
// comparisons that share a reference, tokens and settings. What cannot be joined, such as another
// model, stays apart, in the order given. The parts are not changed.
func Merge(parts ...*Results) ([]*Results, error) {
	var merged []*Results
	for _, run := range groupBy(parts, sameRun) {
		whole, err := mergeShards(run)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(merged, whole.joins); i >= 0 {
			merged[i].join(whole)
		} else {
			merged = append(merged, whole)
		}
	}
	for _, results := range merged {
		results.Rank()
	}
	return merged, nil
}

func groupBy[T any](items []T, same func(a, b T) bool) [][]T {
	var groups [][]T
	for _, item := range items {
		if i := slices.IndexFunc(groups, func(group []T) bool { return same(group[0], item) }); i >= 0 {
			groups[i] = append(groups[i], item)
		} else {
			groups = append(groups, []T{item})
		}
	}
	return groups
}

// sameRun says that two results are shards of one run. Paths may differ between machines, so
// the test is of what the paths held.
func sameRun(a, b *Results) bool {
	return a.Shard != nil && b.Shard != nil && a.Shard.Count == b.Shard.Count && slices.Equal(a.Shard.Rows, b.Shard.Rows) &&
		a.Kind == b.Kind && len(differences(a, b)) == 0 && a.Calibration.Hash == b.Calibration.Hash &&
		a.Activations == b.Activations && a.Rounding == b.Rounding
}

func mergeShards(shards []*Results) (*Results, error) {
	if shards[0].Shard == nil {
		return shards[0].clone(), nil
	}
	shards = slices.SortedStableFunc(slices.Values(shards), func(a, b *Results) int { return cmp.Compare(a.Shard.Index, b.Shard.Index) })
	whole, plan := shards[0].clone(), shards[0].Shard
	whole.Shard, whole.Rows = nil, []Row{}
	rows := map[string]Row{}
	var present []int
	for _, shard := range shards {
		if slices.Contains(present, shard.Shard.Index) {
			return nil, fmt.Errorf("shard %d of %d of %s is given twice", shard.Shard.Index, plan.Count, whole.Reference.Name)
		}
		present = append(present, shard.Shard.Index)
		for _, row := range shard.Rows {
			rows[row.Name] = row
		}
		// A shard with no rows need not have run the reference or the calibration.
		if whole.Reference.Perplexity == nil {
			whole.Reference = shard.Reference
		}
		whole.NoiseFloor = cmp.Or(whole.NoiseFloor, shard.NoiseFloor)
		whole.addNotes(shard.Notes...)
		if shard.Version != whole.Version || shard.Machine.CPU != whole.Machine.CPU || shard.Machine.InstructionSet != whole.Machine.InstructionSet {
			whole.addNotes(fmt.Sprintf("Shard %d was run by qeval %s on %s (%s).",
				shard.Shard.Index, shard.Version, shard.Machine.CPU, shard.Machine.InstructionSet))
		}
	}
	var lacking []string
	for _, name := range plan.Rows {
		if row, ok := rows[name]; ok {
			whole.Rows = append(whole.Rows, row)
		} else {
			lacking = append(lacking, name)
		}
	}
	if len(lacking) > 0 || len(present) < plan.Count {
		return nil, incomplete(whole.Reference.Name, plan.Count, present, lacking)
	}
	return whole, nil
}

func incomplete(model string, count int, present []int, rows []string) error {
	const mostNamed = 100
	var missing []string
	for index := 1; index <= count && len(missing) < mostNamed; index++ {
		if !slices.Contains(present, index) {
			missing = append(missing, fmt.Sprintf("%d/%d", index, count))
		}
	}
	lacks := "no rows"
	if len(rows) > 0 {
		lacks = "the rows " + strings.Join(rows, ", ")
	}
	if len(missing) == 0 {
		return fmt.Errorf("the run on %s lacks %s: a shard was stopped early, so run it again", model, lacks)
	}
	return fmt.Errorf("the run on %s is missing shard %s, with %s; shards merge only if their reference, text, calibration and formats are the same",
		model, strings.Join(missing, ", "), lacks)
}

func (r *Results) clone() *Results {
	c := *r
	c.Rows, c.Notes, c.Joined = slices.Clone(r.Rows), slices.Clone(r.Notes), slices.Clone(r.Joined)
	return &c
}

func (r *Results) addNotes(notes ...string) {
	for _, note := range notes {
		if !slices.Contains(r.Notes, note) {
			r.Notes = append(r.Notes, note)
		}
	}
}

// scored says that the results are of a model on a text.
func (r *Results) scored() bool { return r.Kind == KindSweep || r.Kind == KindCompare }

// joins says that two results' rows are measured on one scale.
func (r *Results) joins(other *Results) bool {
	return len(differences(r, other)) == 0 && (r.Kind != KindBench || r.Machine.CPU == other.Machine.CPU && r.timedThreads() == other.timedThreads())
}

// join adds the rows of other. One whose settings differ says so, and one whose name is taken gets another.
func (r *Results) join(other *Results) {
	if r.Calibration.Name == "" && r.Kind == KindCompare {
		r.Calibration = other.Calibration
	}
	settings := r.settingsUnlike(other)
	for _, row := range other.Rows {
		if same := r.Row(row.Name); same != nil {
			if row.Marks = same.Marks; reflect.DeepEqual(*same, row) {
				continue
			}
		}
		for name, n := row.Name, 2; r.Row(row.Name) != nil; n++ {
			row.Name = fmt.Sprintf("%s (%d)", name, n)
		}
		row.Notes = slices.Concat(row.Notes, settings)
		r.Rows = append(r.Rows, row)
	}
	for _, run := range other.Runs() {
		if !slices.ContainsFunc(r.Runs(), func(known Provenance) bool { return reflect.DeepEqual(known, run) }) {
			r.Joined = append(r.Joined, run)
		}
	}
	for _, task := range other.Reference.Tasks {
		if !slices.ContainsFunc(r.Reference.Tasks, func(known TaskScore) bool { return known.Name == task.Name }) {
			r.Reference.Tasks = append(slices.Clip(r.Reference.Tasks), task)
		}
	}
	r.NoiseFloor = cmp.Or(r.NoiseFloor, other.NoiseFloor)
	r.addNotes(other.Notes...)
}

// settingsUnlike describes the settings of other that are not those of r.
func (r *Results) settingsUnlike(other *Results) []string {
	var settings []string
	if other.Activations != r.Activations && other.Activations != "" {
		settings = append(settings, "run with "+other.Activations+" activations")
	}
	if other.Kind != KindCompare && cmp.Or(other.Rounding, "nearest") != cmp.Or(r.Rounding, "nearest") {
		settings = append(settings, "run with "+other.Rounding+" rounding")
	}
	if other.Kind != KindCompare && other.Calibration.Hash != r.Calibration.Hash {
		settings = append(settings, "calibrated on "+cmp.Or(other.Calibration.Name, "nothing"))
	}
	return settings
}

// differences names all that keeps the rows of two results from being compared in pairs.
func differences(a, b *Results) []string {
	var found []string
	differ := func(what string, x, y any) {
		if x != y {
			found = append(found, fmt.Sprintf("%s (%v and %v)", what, x, y))
		}
	}
	if !a.scored() || !b.scored() {
		if differ("the kind of results", a.Kind, b.Kind); len(found) > 0 {
			return found
		}
	}
	identity := func(name, hash string) string { return fmt.Sprintf("%s with hash %.16s", name, hash) }
	if a.Reference.Hash != b.Reference.Hash {
		found = append(found, fmt.Sprintf("the reference (%s and %s)", identity(a.Reference.Name, a.Reference.Hash), identity(b.Reference.Name, b.Reference.Hash)))
	}
	differ("the shape", cmp.Or(a.Config.Shape, "the default"), cmp.Or(b.Config.Shape, "the default"))
	before := len(found)
	differ("the protocol", a.Text.Protocol, b.Text.Protocol)
	differ("the context", a.Text.Context, b.Text.Context)
	differ("the number of windows", a.Text.Windows, b.Text.Windows)
	if len(found) == before && a.Text.Hash != b.Text.Hash {
		found = append(found, fmt.Sprintf("the tokens (%s and %s)", identity(a.Text.Name, a.Text.Hash), identity(b.Text.Name, b.Text.Hash)))
	}
	if len(found) == before {
		differ("the number of scored tokens", a.Text.Tokens, b.Text.Tokens)
	}
	for _, x := range a.Reference.Tasks {
		for _, y := range b.Reference.Tasks {
			if x.Name == y.Name {
				differ("the items of task "+x.Name, identity(fmt.Sprint(x.Items), x.Hash), identity(fmt.Sprint(y.Items), y.Hash))
			}
		}
	}
	return found
}
