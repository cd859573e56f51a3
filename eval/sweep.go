package eval

import (
	"context"
	"errors"
	"slices"

	"qeval/datasets"
	"qeval/internal/recipes"
	"qeval/runners"
)

// DefaultFormats are what a sweep takes when it is given none.
func DefaultFormats() []string {
	return []string{"q8_0", "q6_k", "q5_k", "q4_k", "iq4_xs", "q3_k", "q2_k", "iq2_xxs"}
}

func (c Config) formatNames() ([]string, error) {
	if len(c.Formats) == 0 {
		return DefaultFormats(), nil
	}
	return recipes.Expand(c.Formats)
}

// Sweep stores a model in each of config's formats, and measures each against the original.
// A format that fails is a row with an Error. If ctx ends, the finished rows come with its error.
func Sweep(ctx context.Context, config Config, options Options) (*Results, error) {
	config.Kind = KindSweep
	names, err := config.formatNames()
	if err != nil {
		return nil, err
	}
	parsed := make([]recipes.Recipe, len(names))
	for i, name := range names {
		if parsed[i], err = recipes.Parse(name); err != nil {
			return nil, err
		}
	}
	rounding, err := config.rounding()
	if err != nil {
		return nil, err
	}

	s, err := startScoring(ctx, config, options)
	if err != nil {
		return nil, err
	}
	defer s.Reference.Close()
	s.results.Rounding = rounding
	mine, err := s.results.takeShard(names, options)
	if err != nil {
		return nil, err
	}

	plans, failures := make([]recipes.Plan, len(names)), make([]error, len(names))
	for i, recipe := range parsed {
		if plans[i], failures[i] = recipe.Plan(s.Reference.Set, true); failures[i] != nil && !errors.Is(failures[i], recipes.ErrUnused) {
			return nil, failures[i]
		}
	}
	source, err := s.importanceFor(ctx, plans, config, options)
	if err != nil {
		return nil, err
	}
	s.results.Calibration = source.describe()
	// It is nil for a tokenizer that GGUF cannot hold.
	metadata, _ := s.Reference.GGUFMetadata()

	w := sweep{scoring: s, source: source, keeper: keeper{dir: options.Keep, model: s.Reference}, feedback: map[string]*feedbackRow{}}
	defer w.close()
	for i, plan := range plans {
		row := Row{Name: names[i], Family: parsed[i].Family, Size: sizeOf(plan, metadata)}
		if failures[i] == nil && rounding == RoundFeedback {
			row.Notes, failures[i] = runners.CheckFeedback(s.Reference.Model, plan)
		}
		switch {
		case !mine(i):
		case failures[i] != nil:
			s.results.Rows = append(s.results.Rows, Row{Name: row.Name, Family: row.Family, Error: failures[i].Error()})
		default:
			s.add(row, w.candidate(row.Name, plan), plan.Key(), s.results.Calibration.Hash, rounding)
			if err := w.keeper.add(row.Name, plan, config.Imatrix); err != nil {
				return nil, err
			}
		}
	}
	results, err := w.run(ctx, options)
	if err == nil && config.Speed {
		err = addSpeeds(ctx, results, names, plans, options)
	}
	return results, err
}

// addSpeeds times the rows' matvec, after all other work. A timing is never cached.
func addSpeeds(ctx context.Context, results *Results, names []string, plans []recipes.Plan, options Options) error {
	for i, name := range names {
		options.task("timing")(float64(i) / float64(len(names)))
		if row := results.Row(name); row != nil && row.Error == "" {
			full, rounded, err := runners.PlanSpeed(ctx, plans[i])
			if err != nil {
				return err
			}
			row.setTimings([]runners.Timing{full, rounded}, results.Reference.Name, 1, 0)
		}
	}
	return nil
}

// A sweep is a scoring whose rows are plans.
type sweep struct {
	*scoring
	source importanceSource
	keeper keeper
	// feedback has each row's rounding, unless that is to nearest.
	feedback map[string]*feedbackRow
}

func (w *sweep) candidate(name string, plan recipes.Plan) runners.Candidate {
	if w.results.Rounding == RoundNearest {
		return w.nearest(plan)
	}
	row := &feedbackRow{Scorer: w.Scorer, plan: plan, calibration: w.source.text.Windows}
	w.feedback[name] = row
	candidate := runners.Candidate{Model: w.Reference, Encode: row.encode}
	if w.keeper.dir == "" {
		candidate.Done = row.close
	}
	return candidate
}

func (w *sweep) run(ctx context.Context, options Options) (*Results, error) {
	for name, row := range w.feedback {
		if w.keeper.dir != "" || slices.ContainsFunc(w.pending, func(p pendingRow) bool { return p.Name == name }) {
			row.expect()
		}
	}
	calibrate := w.calibrator(ctx, w.source)
	results, err := w.finish(ctx, calibrate)
	if err == nil && len(w.keeper.files) > 0 {
		if err = calibrate(); err == nil {
			err = w.keeper.write(ctx, w, options)
		}
	}
	return results, err
}

func (w *sweep) close() {
	for _, row := range w.feedback {
		row.close()
	}
}

// importanceFor checks what the user gave even if no plan has use for it, and then gives none.
func (s *scoring) importanceFor(ctx context.Context, plans []recipes.Plan, config Config, options Options) (importanceSource, error) {
	needed := s.results.Rounding == RoundFeedback || slices.ContainsFunc(plans, recipes.Plan.NeedsImportance)
	if !needed && config.Imatrix == "" && len(config.Calibration) == 0 {
		return importanceSource{}, nil
	}
	source, err := openImportance(ctx, s.Reference.Model, config, options)
	if err == nil && source.matrix == nil {
		err = datasets.Overlap(s.Windows, source.text.Windows)
	}
	for _, plan := range plans {
		if err == nil && source.matrix != nil {
			err = plan.CheckImportance(source.matrix)
		}
	}
	if !needed {
		source = importanceSource{}
	}
	return source, err
}
