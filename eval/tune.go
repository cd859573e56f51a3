package eval

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"qeval/codecs"
	"qeval/datasets"
	"qeval/internal/model"
	"qeval/internal/recipes"
	"qeval/runners"
)

// TuneFormats are what Tune chooses from when it is given none: the types that stock llama.cpp
// loads, less the ternary and binary ones, which are for models trained to them.
func TuneFormats() []string {
	return strings.Fields(`iq1_s iq1_m iq2_xxs iq2_xs iq2_s q2_k iq3_xxs iq3_s q3_k mxfp4 iq4_xs iq4_nl
		q4_0 q4_1 q4_k q5_0 q5_1 q5_k q6_k q8_0 f16`)
}

// kindTune stands in a tuning's Config, whose results are a sweep's.
const kindTune Kind = "tune"

// checkWindows is how many windows check a mixture, unless the user says.
const checkWindows = 16

// TuneConfig describes a search for mixtures.
type TuneConfig struct {
	// Config is as for a sweep, but its Formats are the codecs to choose from, Activations defaults
	// to int8 and Rounding to feedback. Calibration is tuned on, and Text checks the result.
	Config
	Budgets []Budget
	// Output and Recipe, unless empty, are where the GGUF and the recipe go.
	// With several budgets, each one's name is put before the extension.
	Output, Recipe string
	// Announce, unless nil, is told before the long work about how long it takes with nothing in the cache.
	Announce func(time.Duration)
}

// Tuning is a sweep of the mixtures that were found, and of the presets nearest in size.
type Tuning struct {
	*Results
	Mixtures []Mixture `json:"mixtures"`
}

// Mixture is the answer to one budget.
type Mixture struct {
	// Name is its row's.
	Name   string `json:"name"`
	Budget Budget `json:"budget"`
	// PredictedKLD is the sum over Tensors, from the calibration text alone.
	PredictedKLD float64       `json:"predicted_kld"`
	Tensors      []TunedTensor `json:"tensors"`
	// Recipe is the text of a recipe file, which llama-quantize takes too.
	Recipe string `json:"recipe"`
	// Presets names the rows of the nearest presets, below and above it in size.
	Presets []string `json:"presets"`
	// Files are those that were written.
	Files []string `json:"files,omitempty"`
}

// TunedTensor is one tensor's place in a mixture.
type TunedTensor struct {
	Name         string  `json:"name"`
	Codec        string  `json:"codec"`
	PredictedKLD float64 `json:"predicted_kld"`
}

// Tune chooses a codec for each tensor, for each of the budgets, and measures the results.
func Tune(ctx context.Context, config TuneConfig, options Options) (*Tuning, error) {
	config.Kind, config.Activations, config.Rounding = kindTune, cmp.Or(config.Activations, "int8"), cmp.Or(config.Rounding, RoundFeedback)
	rounding, err := config.rounding()
	if err != nil {
		return nil, err
	}
	allowed, err := tuneCodecs(config.Formats)
	if err = cmp.Or(err, checkBudgets(config.Budgets)); err != nil {
		return nil, err
	}
	s, err := startScoringOn(ctx, config.Config, options, checkCorpus)
	if err != nil {
		return nil, err
	}
	defer s.Reference.Close()
	// The rows are a sweep's, though only Tune can make them again.
	s.results.Kind, s.results.Rounding = KindSweep, rounding
	t := &tuner{sweep: sweep{scoring: s}, config: config, options: options}
	if err := t.prepare(ctx, allowed); err != nil {
		return nil, err
	}
	if config.Announce != nil {
		duration, err := t.estimate(ctx)
		if err != nil {
			return nil, err
		}
		config.Announce(duration)
	}
	if err := t.findPrices(ctx); err != nil {
		return nil, err
	}
	tuning := &Tuning{Results: s.results}
	for _, budget := range config.Budgets {
		mixture, err := t.answer(ctx, budget)
		if err != nil {
			return nil, err
		}
		tuning.Mixtures = append(tuning.Mixtures, mixture)
	}
	if err := t.checkPresets(ctx, tuning.Mixtures); err != nil {
		return nil, err
	}
	return tuning, nil
}

func tuneCodecs(formats []string) (allowed []codecs.Codec, err error) {
	if len(formats) == 0 {
		formats = TuneFormats()
	}
	names, err := recipes.Expand(formats)
	for _, name := range names {
		codec, err := codecs.Lookup(name)
		if err != nil {
			return nil, fmt.Errorf("tune chooses among single codecs, such as q4_k, and %s is not one", name)
		}
		allowed = append(allowed, codec)
	}
	return allowed, err
}

func checkBudgets(budgets []Budget) error {
	if len(budgets) == 0 {
		return errors.New("give a budget: --size, --bpw or --max-kld")
	}
	for i, budget := range budgets {
		if err := budget.check(); err != nil {
			return err
		}
		if slices.Contains(budgets[:i], budget) {
			return fmt.Errorf("the budget %s is given twice", budget)
		}
	}
	return nil
}

func checkCorpus(ctx context.Context, m *model.Model, config Config, options Options) (corpus, error) {
	text, err := evaluationCorpus(ctx, m, config, options)
	if config.Chunks == 0 {
		text.Tokens = runners.Spread(text.Tokens, checkWindows)
	}
	return text, err
}

// A tuner is one run of Tune.
type tuner struct {
	sweep
	config  TuneConfig
	options Options
	pricing *pricing
	mixer   mixer
}

// prepare finds all that would stop the run, before the long work.
func (t *tuner) prepare(ctx context.Context, allowed []codecs.Codec) (err error) {
	if t.pricing, err = newPricing(t.Reference, allowed, t.Int8); err != nil {
		return err
	}
	t.mixer = mixer{set: t.Reference.Set, tunables: t.pricing.tunables}
	var noFile error
	t.mixer.metadata, noFile = t.Reference.GGUFMetadata()
	for _, codec := range allowed {
		if _, ok := codecs.GGMLType(codec); !ok {
			noFile = fmt.Errorf("GGUF has no type for %s, so a mixture with it has no file: use --bpw or --max-kld, and --recipe", codec.Info().Name)
		}
		if _, rounds := codec.(codecs.Rounder); !rounds && t.results.Rounding == RoundFeedback && codecs.Int8Block(codec) != 0 {
			return fmt.Errorf("%s cannot take error feedback; leave it out, or use --rounding nearest", codec.Info().Name)
		}
	}
	for _, budget := range t.config.Budgets {
		if noFile != nil && (budget.FileBytes != 0 || t.config.Output != "") {
			return noFile
		}
		if budget.KLD == 0 {
			if _, _, err := t.mixer.smallest(budget); err != nil {
				return err
			}
		}
		if err := t.checkPaths(budget); err != nil {
			return err
		}
	}
	return t.readCalibration(ctx)
}

// path is where a budget's file goes, or empty for nowhere.
func (t *tuner) path(asked string, budget Budget) string {
	if asked == "" || len(t.config.Budgets) == 1 {
		return asked
	}
	extension := filepath.Ext(asked)
	return strings.TrimSuffix(asked, extension) + "-" + budget.String() + extension
}

func (t *tuner) checkPaths(budget Budget) error {
	c := t.config
	if c.Output != "" && filepath.Clean(c.Output) == filepath.Clean(c.Recipe) {
		return errors.New("--output and --recipe name the same file")
	}
	for _, path := range []string{t.path(c.Output, budget), t.path(c.Recipe, budget)} {
		if path == "" {
			continue
		}
		if err := runners.CheckOutput(path, t.Reference.Set, slices.Concat(c.Text, c.Calibration, []string{c.Imatrix})...); err != nil {
			return err
		}
	}
	return nil
}

// readCalibration calibrates on the windows that a sweep would, and reads on to find some to probe.
func (t *tuner) readCalibration(ctx context.Context) (err error) {
	m, config := t.Reference.Model, t.config.Config
	// Standard input can be read only once.
	var again bytes.Buffer
	first, second := t.options, t.options
	if first.Stdin != nil {
		first.Stdin, second.Stdin = io.TeeReader(first.Stdin, &again), &again
	}
	if t.source, err = t.importanceFor(ctx, []recipes.Plan{t.pricing.plan}, config, first); err != nil {
		return err
	}
	t.results.Calibration = t.source.describe()
	context, calibrated := cmp.Or(t.source.text.Context, usualCalibrationContext(m)), len(t.source.text.Tokens)
	config.CalibrationChunks = 0
	text, err := calibrationCorpus(ctx, m, config, context, calibrated*context+calibrationTokens, second)
	if err != nil {
		return err
	}
	t.pricing.cutText(t.Reference, text.Windows, calibrated, t.results.Rounding == RoundFeedback)
	return cmp.Or(datasets.Overlap(t.Windows, t.pricing.long), datasets.Overlap(t.Windows, t.pricing.short))
}

// startTask gives the next part of the run a meter of its own.
func (t *tuner) startTask(name string) {
	resources, _ := t.options.resources(name) // The options have been checked.
	t.Meter = resources.Meter
}

func (t *tuner) findPrices(ctx context.Context) (err error) {
	t.startTask("pricing")
	t.Meter.Expect(t.pricing.work(t.Reference))
	if t.Importance, err = t.source.collect(ctx, t.Reference, t.Resources); err != nil {
		return err
	}
	prober, release := t.prober(ctx, t.pricing.plan, importanceSource{matrix: t.Importance, file: t.source.describe()})
	defer release()
	return t.pricing.price(ctx, t.scoring, prober)
}

// estimate divides the run's work by the speed of a short trial.
func (t *tuner) estimate(ctx context.Context) (time.Duration, error) {
	// encodingWork is as many multiplications as take the time of encoding a weight, in a typical codec.
	const encodingWork, presetsEach = 2500, 2
	budgets, encoding := float64(len(t.config.Budgets)), encodingWork*float64(t.results.Reference.Parameters)
	work := t.pricing.work(t.Reference) + encoding + budgets*(t.Work(make([]runners.Candidate, 1+presetsEach))+(1+presetsEach)*encoding)
	if calibration := t.source.text.Windows; calibration.Tokens != nil {
		work += runners.CalibrationWork(t.Reference, calibration)
		if t.results.Rounding == RoundFeedback {
			work += budgets * runners.FeedbackWork(t.Reference, t.pricing.plan, calibration)
		}
	}
	speed, err := runners.Speed(ctx, t.Reference, t.pricing.long, t.Threads)
	return time.Duration(work / speed * float64(time.Second)), err
}
