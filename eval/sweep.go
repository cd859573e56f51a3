package eval

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"qeval/datasets"
	"qeval/internal/recipes"
	"qeval/internal/weights"
	"qeval/runners"
)

// DefaultFormats are what a sweep takes when it is given none.
func DefaultFormats() []string {
	return []string{"q8_0", "q6_k", "q5_k", "q4_k", "iq4_xs", "q3_k", "q2_k", "iq2_xxs"}
}

// Sweep stores a model in each of config's formats, and measures each against the original.
// A format that fails is a row with an Error. If ctx ends, the finished rows come with its error.
func Sweep(ctx context.Context, config Config, options Options) (*Results, error) {
	config.Kind = KindSweep
	formats := config.Formats
	if len(formats) == 0 {
		formats = DefaultFormats()
	}
	names, err := recipes.Expand(formats)
	if err != nil {
		return nil, err
	}
	parsed := make([]recipes.Recipe, len(names))
	for i, name := range names {
		if parsed[i], err = recipes.Parse(name); err != nil {
			return nil, err
		}
	}

	s, err := startScoring(ctx, config, options)
	if err != nil {
		return nil, err
	}
	defer s.Reference.Close()
	s.results.Rounding = "nearest"
	mine, err := s.shard(names, options)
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

	keep := keeper{dir: options.Keep, model: s.Reference}
	for i, plan := range plans {
		row := Row{Name: names[i], Family: parsed[i].Family, Size: sizeOf(plan, metadata)}
		switch {
		case !mine(i):
		case failures[i] != nil:
			s.results.Rows = append(s.results.Rows, Row{Name: row.Name, Family: row.Family, Error: failures[i].Error()})
		default:
			encode := func(ctx context.Context, tensor weights.Tensor) (weights.Tensor, error) {
				return plan.Encode(ctx, tensor, s.Importance, s.Threads)
			}
			s.add(row, runners.Candidate{Model: s.Reference, Encode: encode}, plan.Key(), settingsFiles(plan), s.results.Calibration.Hash)
			if err := keep.add(row.Name, plan, config.Imatrix); err != nil {
				return nil, err
			}
		}
	}
	calibrate := sync.OnceValue(func() (err error) {
		source.expect(s.Reference, s.Resources)
		s.Importance, err = source.collect(ctx, s.Reference, s.Resources)
		return err
	})
	results, err := s.finish(ctx, calibrate)
	if err == nil && len(keep.files) > 0 {
		if err = calibrate(); err == nil {
			err = keep.write(ctx, s, options)
		}
	}
	return results, err
}

// settingsFiles hashes the files that a plan's codecs name, such as a codebook, whose contents may change.
func settingsFiles(plan recipes.Plan) map[string]string {
	hashes := map[string]string{}
	for _, choice := range plan.Choices {
		if _, path, ok := strings.Cut(choice.Codec.Info().Name, "="); ok && hashes[path] == "" {
			hashes[path], _ = fileHash(path)
		}
	}
	return hashes
}

// importanceFor checks what the user gave even if no plan has use for it, and then gives none.
func (s *scoring) importanceFor(ctx context.Context, plans []recipes.Plan, config Config, options Options) (importanceSource, error) {
	needed := slices.ContainsFunc(plans, recipes.Plan.NeedsImportance)
	if !needed && config.Imatrix == "" && config.Calibration == "" {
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
