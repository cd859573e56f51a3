package eval

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"qeval/codecs"
	"qeval/internal/importance"
	"qeval/internal/model"
	"qeval/internal/recipes"
	"qeval/internal/weights"
	"qeval/metrics"
	"qeval/runners"
)

// Tensors stores the tensors at config's Model in each of its Formats, and measures the weights' error alone,
// so it needs no text and takes any architecture. A format that fails is a row with an Error.
func Tensors(ctx context.Context, config Config, options Options) (*Results, error) {
	config.Kind = KindTensors
	names, err := config.formatNames()
	if err != nil {
		return nil, err
	}
	resources, err := options.resources("measuring")
	if err != nil {
		return nil, err
	}
	run := tensorRun{results: newResults(config)}
	mine, err := run.results.takeShard(names, options)
	if err != nil {
		return nil, err
	}
	if err := run.open(ctx, config.Model, options); err != nil {
		return nil, err
	}
	defer run.reference.Close()
	if config.Imatrix != "" {
		source, err := openImportance(ctx, run.reference.Model, config, options)
		if err != nil {
			return nil, err
		}
		run.importance, run.results.Calibration = source.matrix, source.describe()
	}
	for i, name := range names {
		if !mine(i) {
			continue
		}
		if err := run.add(name); err != nil {
			return nil, err
		}
	}

	outcomes, err := runners.MeasureTensors(ctx, run.plans, run.importance, resources)
	if err != nil {
		return nil, err
	}
	for i, outcome := range outcomes {
		run.results.Rows[run.rows[i]].setWeightErrors(outcome)
	}
	if run.importance == nil && slices.ContainsFunc(run.plans, recipes.Plan.NeedsImportance) {
		run.results.Notes = append(run.results.Notes, "Encoded without importance; --imatrix supplies it.")
	}
	run.results.Rank()
	return run.results, nil
}

type tensorRun struct {
	results    *Results
	reference  *runners.Model
	importance *importance.Matrix
	// plans are those that can be measured, and rows their places in the results.
	plans []recipes.Plan
	rows  []int
}

// open takes a known model as a sweep does, under GGUF's names and layout, and anything else as it is stored.
func (r *tensorRun) open(ctx context.Context, spec string, options Options) error {
	source, notModel := openModel(ctx, spec, options)
	if errors.As(notModel, new(model.MissingError)) || notModel != nil && spec == "" {
		return notModel
	} else if notModel != nil {
		set, err := model.OpenWeights(ctx, spec, options.downloads())
		if err != nil {
			return err
		}
		source = &model.Model{Name: filepath.Base(spec), Set: set}
		source.Architecture, _ = set.Metadata.String("general.architecture")
		if _, err := os.Stat(filepath.Join(filepath.Dir(set.Paths[0]), "config.json")); err == nil && len(set.Metadata) == 0 {
			reason, _, _ := strings.Cut(notModel.Error(), "\n")
			r.results.Notes = append(r.results.Notes, "The tensors are taken as stored, not as a model: "+reason)
		}
	}
	var err error
	if r.reference, err = runners.Admit(ctx, source, options.Threads); err != nil {
		return err
	}
	if err = r.describe(); err != nil {
		r.reference.Close()
	}
	return err
}

// describe fills in the reference, and says which of its tensors a codec takes.
func (r *tensorRun) describe() (err error) {
	reference := &r.results.Reference
	if *reference, err = describeReference(r.reference); err != nil {
		return err
	}
	stored, err := r.plan(recipes.Recipe{})
	reference.BitsPerWeight = stored.BlockBits
	taken, which := 0, "the matrices of floats"
	for _, c := range stored.Choices {
		if c.InBlocks {
			if taken++; c.Source.Shape().Rows == 1 {
				which = "the vectors"
			}
			reference.Quantized = reference.Quantized || c.Bytes < codecs.F16.Size(c.Source.Shape())
		}
	}
	if taken < len(stored.Choices) {
		if recipes.HasBlocks(r.reference.Set) {
			which = "the blocks' matrices"
		}
		r.results.Notes = append(r.results.Notes,
			fmt.Sprintf("A codec takes %d of the %d tensors, %s; the size counts the others as stored.", taken, len(stored.Choices), which))
	}
	return err
}

func (r *tensorRun) plan(recipe recipes.Recipe) (recipes.Plan, error) {
	if recipes.HasBlocks(r.reference.Set) {
		return recipe.Plan(r.reference.Set, r.importance != nil)
	}
	return recipe.PlanArrays(r.reference.Set)
}

// add plans a format, and gives it a row.
func (r *tensorRun) add(format string) error {
	recipe, err := recipes.Parse(format)
	if err != nil {
		return err
	}
	row := Row{Name: format, Family: recipe.Family}
	switch plan, err := r.plan(recipe); {
	case errors.Is(err, recipes.ErrUnused):
		row.fail(err)
	case err != nil:
		return err
	default:
		if err := r.checkSettings(plan); err != nil {
			return err
		}
		row.Size = sizeOf(plan, nil)
		r.plans, r.rows = append(r.plans, plan), append(r.rows, len(r.results.Rows))
	}
	r.results.Rows = append(r.results.Rows, row)
	return nil
}

// checkSettings refuses importance or exponents that were made for other tensors.
func (r *tensorRun) checkSettings(plan recipes.Plan) error {
	var names []string
	var measured []weights.Tensor
	fixedPoint := map[*codecs.Pow2]bool{}
	for _, c := range plan.Choices {
		if names = append(names, c.Source.Name); c.Wanted != nil {
			measured = append(measured, c.Source)
		}
		if codec, ok := c.Wanted.(*codecs.Pow2); ok {
			fixedPoint[codec] = true
		}
	}
	err := r.importance.Check(measured)
	for codec := range fixedPoint {
		err = errors.Join(err, codec.CheckNames(names))
	}
	return err
}

// setWeightErrors records each tensor's error and their total, or fails the row.
func (r *Row) setWeightErrors(outcome runners.Outcome) {
	if outcome.Err != nil {
		r.fail(outcome.Err)
		return
	}
	var total metrics.WeightSums
	var bits float64
	for _, tensor := range outcome.Tensors {
		if !tensor.Finite() {
			r.fail(fmt.Errorf("tensor %s decodes to weights that are not finite", tensor.Name))
			return
		}
		total.Add(tensor.WeightSums)
		bits += tensor.BitsPerWeight * float64(tensor.Count)
		r.Tensors = append(r.Tensors, TensorError{tensor.Name, tensor.Codec, tensor.BitsPerWeight, tensor.Summary()})
	}
	summary := total.Summary()
	r.Weights, r.RMSE = &summary, &summary.RMSE
	r.ChangedWeights, r.ChangedBits = total.Count, bits/float64(max(total.Count, 1))
}
