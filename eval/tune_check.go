package eval

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"qeval/internal/atomicfile"
	"qeval/internal/recipes"
	"qeval/runners"
)

// rivalPresets are those that a user would pick from.
var rivalPresets = strings.Fields(`preset:iq1_s preset:iq1_m preset:iq2_xxs preset:iq2_xs preset:iq2_s iq2_m q2_k_s preset:q2_k
	preset:iq3_xxs iq3_xs preset:iq3_s iq3_m q3_k_s q3_k_m q3_k_l preset:iq4_xs q4_k_s q4_k_m q5_k_s q5_k_m preset:q6_k preset:q8_0`)

// answer finds a budget's mixture, measures it and writes its files.
func (t *tuner) answer(ctx context.Context, budget Budget) (Mixture, error) {
	// Divergence varies with the text, so a mixture that is measured over such a budget, or at first far under it,
	// is made again. The next one aims at a margin below the budget, with the prices scaled by that measurement.
	const margin, farUnder, mostAttempts = 0.9, 0.75, 4
	name, aim := "tuned-"+budget.String(), budget
	t.feedback = map[string]*feedbackRow{}
	defer t.close()
	for attempt := 1; ; attempt++ {
		mix, err := t.mixer.best(aim)
		if err != nil {
			return Mixture{}, err
		}
		row, err := t.check(ctx, name, mix.plan)
		switch {
		case err != nil:
			return Mixture{}, err
		case budget.KLD == 0 || row.KLD.Value == 0 || row.KLD.Value <= budget.KLD && (attempt > 1 || row.KLD.Value > farUnder*budget.KLD):
			if attempt > 1 {
				row.Notes = append(row.Notes, fmt.Sprintf("it took %d attempts to come near the budget, so this text had a say in its size", attempt))
			}
			return t.write(ctx, Mixture{Name: name, Budget: budget, PredictedKLD: mix.kld, Tensors: mix.tensors, Recipe: strings.Join(mix.rules, "\n") + "\n"}, mix.plan)
		case attempt == mostAttempts:
			return Mixture{}, fmt.Errorf("%d attempts found no mixture within a divergence of %v; the last has %.3g", attempt, budget.KLD, row.KLD.Value)
		}
		aim.KLD = margin * mix.kld * budget.KLD / row.KLD.Value
		t.results.Rows = t.results.Rows[:len(t.results.Rows)-1]
		t.close()
	}
}

// check measures a mixture, and keeps its rounded tensors for the file.
func (t *tuner) check(ctx context.Context, name string, plan recipes.Plan) (*Row, error) {
	t.startTask("checking " + name)
	candidate := t.candidate(name, plan)
	candidate.Done = nil
	t.addPlan(Row{Name: name, Family: "tuned"}, plan, candidate, t.results.Rounding)
	if _, err := t.finish(ctx, func() error {
		if row := t.feedback[name]; row != nil {
			row.expect()
		}
		return nil
	}); err != nil {
		return nil, err
	}
	row := t.results.Row(name)
	if row.Error != "" {
		return nil, fmt.Errorf("%s: %s", name, row.Error)
	}
	return row, nil
}

func (t *tuner) addPlan(row Row, plan recipes.Plan, candidate runners.Candidate, rounding string) {
	row.Size = sizeOf(plan, t.mixer.metadata)
	t.add(row, candidate, plan.Key(), t.results.Calibration.Hash, rounding)
}

func (t *tuner) write(ctx context.Context, mix Mixture, plan recipes.Plan) (Mixture, error) {
	if path := t.path(t.config.Recipe, mix.Budget); path != "" {
		mix.Files = append(mix.Files, path)
		if err := atomicfile.Write(path, func(w io.Writer) error {
			_, err := io.WriteString(w, mix.Recipe)
			return err
		}); err != nil {
			return mix, err
		}
	}
	t.keeper.files = nil
	if path := t.path(t.config.Output, mix.Budget); path != "" {
		mix.Files = append(mix.Files, path)
		t.keeper.files = []keptFile{{mix.Name, path, runners.Quantized{Set: t.Reference.Set, Metadata: t.mixer.metadata, Plan: plan}}}
	}
	return mix, t.keeper.write(ctx, &t.sweep, t.options)
}

// checkPresets measures, for each mixture, the largest preset that is no larger and the smallest that is larger.
func (t *tuner) checkPresets(ctx context.Context, mixtures []Mixture) error {
	type rival struct {
		name string
		recipes.Plan
	}
	var rivals []rival
	for _, name := range rivalPresets {
		recipe, err := recipes.Parse(name)
		if err != nil {
			return err
		}
		plan, err := recipe.Plan(t.Reference.Set, true)
		if err != nil {
			return err
		}
		rivals = append(rivals, rival{name, plan})
	}
	slices.SortStableFunc(rivals, func(a, b rival) int { return cmp.Compare(a.Bytes, b.Bytes) })

	t.startTask("checking presets")
	for i, mix := range mixtures {
		larger, _ := slices.BinarySearchFunc(rivals, t.results.Row(mix.Name).Bytes+1, func(r rival, bytes int64) int { return cmp.Compare(int64(r.Bytes), bytes) })
		for _, r := range rivals[max(larger-1, 0):min(larger+1, len(rivals))] {
			if mixtures[i].Presets = append(mixtures[i].Presets, r.name); t.results.Row(r.name) == nil {
				t.addPlan(Row{Name: r.name, Family: "preset"}, r.Plan, t.nearest(r.Plan), RoundNearest)
			}
		}
	}
	if t.results.Rounding != RoundNearest {
		t.results.Notes = append(t.results.Notes, "The presets are rounded to nearest, with importance, as llama-quantize makes them.")
	}
	_, err := t.finish(ctx, nil)
	return err
}
