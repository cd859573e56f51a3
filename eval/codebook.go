package eval

import (
	"context"

	"qeval/internal/atomicfile"
	"qeval/internal/recipes"
	"qeval/runners"
)

// LearnCodebook writes 256 points for iq2_xxs that suit the blocks of config's Model, under the importance
// that its Imatrix or Calibration gives. The format iq2_xxs:codebook=FILE then uses them.
func LearnCodebook(ctx context.Context, config Config, output string, options Options) (*runners.LearnedCodebook, error) {
	resources, err := options.resources("calibrating")
	if err != nil {
		return nil, err
	}
	m, err := admitModel(ctx, config.Model, options)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	if err := runners.CheckOutput(output, m.Set, append([]string{config.Imatrix}, config.Calibration...)...); err != nil {
		return nil, err
	}
	recipe, err := recipes.Parse("blocks:iq2_xxs")
	if err != nil {
		return nil, err
	}
	plan, err := recipe.Plan(m.Set, true)
	if err != nil {
		return nil, err
	}
	source, err := openImportance(ctx, m.Model, config, options)
	if err != nil {
		return nil, err
	}
	matrix, err := source.collect(ctx, m, resources)
	if err == nil {
		err = plan.CheckImportance(matrix)
	}
	if err != nil {
		return nil, err
	}

	if resources, err = options.resources("learning"); err != nil {
		return nil, err
	}
	learned, err := runners.LearnCodebook(ctx, plan, matrix, resources)
	if err != nil {
		return nil, err
	}
	learned.Model = m.Name
	return &learned, atomicfile.Write(output, learned.Write)
}
