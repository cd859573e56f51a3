package eval

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"qeval/internal/model"
	"qeval/internal/recipes"
	"qeval/runners"
)

// QuantizeConfig describes a GGUF to write.
type QuantizeConfig struct {
	// Config gives the Model, and the Imatrix or Calibration, as for a sweep.
	Config
	// Format is spelled as in a sweep. Each of Rules is a further PATTERN=CODEC or recipe:FILE.
	Format string
	Rules  []string
	// NoImportance encodes without importance, as llama-quantize does when it is given none.
	NoImportance bool
	// Output is the file's path. DryRun writes nothing, and needs none.
	Output string
	DryRun bool
}

// Quantization describes a file that was, or would be, written.
type Quantization struct {
	Model string `json:"model"`
	// Format has all the rules: a sweep of it scores this file.
	Format   string `json:"format"`
	Rounding string `json:"rounding"`
	Size
	// Calibration is where importance comes from, if any is used.
	Calibration Text `json:"calibration,omitzero"`
	// Warnings say why the file may be worse than the user expects.
	Warnings []string       `json:"warnings,omitempty"`
	Tensors  []StoredTensor `json:"tensors"`
}

// StoredTensor is how one tensor is stored.
type StoredTensor struct {
	Name string `json:"name"`
	// Dims are outermost first.
	Dims []int `json:"dims"`
	// From is its codec in the source. Wanted is set where Codec is a fallback.
	From   string `json:"from"`
	Codec  string `json:"codec"`
	Wanted string `json:"wanted,omitempty"`
	Bytes  int64  `json:"bytes"`
}

// Quantize writes the GGUF whose weights a sweep of the same format and importance scores.
// A model that qeval cannot run must be a GGUF, and gets importance only from an Imatrix.
func Quantize(ctx context.Context, config QuantizeConfig, options Options) (*Quantization, error) {
	recipe, err := recipes.Parse(config.Format, config.Rules...)
	if err == nil {
		err = recipe.CheckUnambiguous()
	}
	if err != nil {
		return nil, err
	}
	if config.Rounding, err = config.rounding(); err != nil {
		return nil, err
	}
	q := &quantizing{QuantizeConfig: config}
	if err := q.open(ctx, options); err != nil {
		return nil, err
	}
	defer func() { q.close() }()
	if err := q.checkOutput(recipe); err != nil {
		return nil, err
	}
	if err := q.plan(ctx, recipe, options); err != nil {
		return nil, err
	}
	result, err := q.describe(recipe)
	if err == nil && !config.DryRun {
		err = q.write(ctx, options)
	}
	if err != nil {
		return nil, err
	}
	return result, nil
}

type quantizing struct {
	QuantizeConfig
	file runners.Quantized
	name string
	// Calibration needs a model. If there is none, cannotRun says why.
	model     *model.Model
	cannotRun error
	close     func()

	importance importanceSource
	warnings   []string
}

func (q *quantizing) open(ctx context.Context, options Options) (err error) {
	q.close = func() { _ = q.file.Set.Close() }
	if q.model, q.cannotRun = openModel(ctx, q.Model, options); q.cannotRun != nil {
		return q.openForeign(ctx, options)
	}
	q.name, q.file.Set, q.cannotRun = q.model.Name, q.model.Set, q.model.TokenizerError
	if q.file.Metadata, err = q.model.GGUFMetadata(); err != nil {
		q.close()
	}
	return err
}

// openForeign takes a GGUF as it is, whatever its architecture.
func (q *quantizing) openForeign(ctx context.Context, options Options) error {
	if errors.As(q.cannotRun, new(model.MissingError)) {
		return q.cannotRun
	}
	set, err := model.OpenWeights(ctx, q.Model, options.downloads())
	if err != nil {
		return q.cannotRun
	}
	if !set.Metadata.Has("general.architecture") || set.Metadata["general.type"] == "adapter" {
		return errors.Join(q.cannotRun, set.Close())
	}
	q.name, q.file.Set, q.file.Metadata = filepath.Base(q.Model), set, set.Metadata
	return nil
}

// checkOutput finds what would stop the write, before the long work.
func (q *quantizing) checkOutput(recipe recipes.Recipe) error {
	if q.Output == "" && q.DryRun {
		return nil
	} else if q.Output == "" {
		return errors.New("name the file to write with --output, or ask for a --dry-run")
	}
	return runners.CheckOutput(q.Output, q.file.Set, slices.Concat(recipe.Files, q.Calibration, []string{q.Imatrix})...)
}

// plan chooses the codecs, and where importance comes from.
func (q *quantizing) plan(ctx context.Context, recipe recipes.Recipe, options Options) (err error) {
	calibrates := len(q.Calibration) > 0 || q.CalibrationChunks != 0
	given := calibrates || q.Imatrix != ""
	feedback := q.Rounding == RoundFeedback
	switch {
	case feedback && q.NoImportance:
		return errors.New("--no-importance contradicts --rounding feedback")
	case feedback && q.cannotRun != nil:
		return fmt.Errorf("this model cannot be calibrated, so it cannot take error feedback: %w", q.cannotRun)
	case given && q.NoImportance:
		return errors.New("--no-importance contradicts --imatrix and --calibration")
	case calibrates && q.cannotRun != nil:
		return fmt.Errorf("this model cannot be calibrated, so give an --imatrix: %w", q.cannotRun)
	}
	available := !q.NoImportance && (q.Imatrix != "" || q.cannotRun == nil)
	if q.file.Plan, err = recipe.Plan(q.file.Set, available); err != nil {
		return err
	}
	if feedback {
		if q.warnings, err = runners.CheckFeedback(q.model, q.file.Plan); err != nil {
			return err
		}
	}
	needed := feedback || q.file.Plan.NeedsImportance()
	switch {
	case given || needed && available:
		if q.importance, err = openImportance(ctx, q.model, q.Config, options); err == nil {
			err = q.file.Plan.CheckImportance(q.importance.matrix)
		}
		if !needed {
			q.importance = importanceSource{}
		}
	case !needed || q.NoImportance:
	case q.file.Plan.RequiresImportance():
		err = fmt.Errorf("%s needs importance, and this model cannot be calibrated, so give an --imatrix: %w", recipe.Name, q.cannotRun)
	default:
		q.warnings = append(q.warnings, fmt.Sprintf("An --imatrix would give a better file. This model cannot be calibrated: %v.", q.cannotRun))
	}
	return err
}

func (q *quantizing) describe(recipe recipes.Recipe) (*Quantization, error) {
	if _, err := q.file.Plan.FileSize(q.file.Metadata); err != nil {
		return nil, err
	}
	result := &Quantization{
		Model: q.name, Format: recipe.Name, Rounding: q.Rounding, Size: sizeOf(q.file.Plan, q.file.Metadata),
		Calibration: q.importance.describe(), Warnings: q.warnings,
	}
	requantized := 0
	for _, c := range q.file.Plan.Choices {
		from := c.Source.Codec().Info()
		tensor := StoredTensor{Name: c.Source.Name, Dims: c.Source.Dims, From: from.Name, Codec: c.Codec.Info().Name, Bytes: int64(c.Bytes)}
		if c.FellBack() {
			tensor.Wanted = c.Wanted.Info().Name
		}
		if c.Changes() && from.Block > 1 && c.Codec.Info().Block > 1 {
			requantized++
		}
		result.Tensors = append(result.Tensors, tensor)
	}
	if requantized > 0 {
		result.Warnings = append(result.Warnings, fmt.Sprintf("The source is already quantized, so the errors add up (tensors affected: %d).", requantized))
	}
	return result, nil
}

func (q *quantizing) write(ctx context.Context, options Options) error {
	resources, err := options.resources("calibrating")
	if err != nil {
		return err
	}
	q.file.Importance = q.importance.matrix
	if q.importance.text.Tokens != nil {
		admitted, err := runners.Admit(ctx, q.model, options.Threads)
		if err != nil {
			return err
		}
		q.close = admitted.Close
		if windows := q.importance.text.Windows; q.Rounding == RoundFeedback {
			resources.Meter.Expect(runners.FeedbackWork(admitted, q.file.Plan, windows))
			if q.file.Rounded, err = runners.RoundWithFeedback(ctx, admitted, q.file.Plan, windows, resources); err != nil {
				return err
			}
			defer q.file.Rounded.Close()
		} else if q.file.Importance, err = q.importance.collect(ctx, admitted, resources); err != nil {
			return err
		}
	}
	return q.file.Write(ctx, q.Output, options.Threads, options.task("quantizing"))
}
