package runners

import (
	"context"
	"errors"
	"math"
	"os"
	"slices"

	"qeval/datasets"
	"qeval/internal/cache"
	"qeval/internal/importance"
	"qeval/internal/model"
	"qeval/internal/transformer"
	"qeval/metrics"
)

// A Scorer measures candidates against a reference on some windows.
type Scorer struct {
	Resources
	Reference *Model
	Windows   datasets.Windows
	// Positions are those measured in each window: every scored one, after a few earlier ones.
	Positions []int
	// Importance weighs the errors of tensors. It may be nil.
	Importance *importance.Matrix
	// Int8 rounds candidates' activations as llama.cpp's CPU back end does.
	Int8 bool
	// Tasks are put to every candidate that has a Model.
	Tasks []*Tasks

	config      model.Config
	configKey   cache.Key
	transformer *transformer.Transformer
	head        *transformer.Head
	// forwardWork and headWork are for one window of one model.
	forwardWork, headWork float64

	// The reference's trace of the latest batch stays in memory, and the others in traces.
	traces        *cache.Cache
	latest        trace
	latestFirst   int
	referenceDone int
	// firstHidden is the reference's, of the first window.
	firstHidden [][]float32
}

// NewScorer refuses windows longer than the model was trained on.
func NewScorer(reference *Model, windows datasets.Windows, resources Resources) (*Scorer, error) {
	config, err := reference.Config(windows.Context)
	if err != nil {
		return nil, err
	}
	s := &Scorer{Resources: resources, Reference: reference, Windows: windows, config: config, configKey: cache.NewKey("", config)}
	s.transformer = transformer.New(config, transformer.Options{Threads: resources.Threads})
	s.Positions = earlyPositions(windows.FirstScored)
	s.Positions = append(s.Positions, span(windows.FirstScored, windows.Context-1)...)
	s.forwardWork = reference.TokenWork(config, windows.Context) * float64(windows.Context)
	s.headWork = float64(len(s.Positions) * config.Vocabulary * config.Width)
	s.head, err = reference.Head(reference.Stored)
	return s, err
}

// earlyPositions returns the first eight, where rounded activations hurt most,
// and then ever fewer: 8, 12, 16, 24, 32...
func earlyPositions(end int) []int {
	positions := span(0, 8)
	for p := 8; p < end; p *= 2 {
		positions = append(positions, p, p*3/2)
	}
	return slices.DeleteFunc(positions, func(p int) bool { return p >= end })
}

// Key identifies the reference, the windows and the program, for the keys of what depends on them.
func (s *Scorer) Key() cache.Key {
	return cache.NewKey("", s.Build, s.Reference.Hash, s.configKey, s.Windows.Hash())
}

// Baseline is what is measured of the reference alone.
type Baseline struct {
	// LogProbs has the log probability of each scored token of each window.
	LogProbs [][]float32
	// NoiseFloor is the divergence of our kernels from float32, on the first window.
	NoiseFloor float64
}

// Outcome is what is measured of a candidate, unless Err says why it failed.
type Outcome struct {
	Err error
	// Tokens has an entry for each of Positions in each window.
	Tokens [][]metrics.Token
	// Positions are the Scorer's, less any early ones that an engine did not save.
	Positions []int
	// CutOff is what an engine's logits hide.
	CutOff metrics.CutOff
	// Answers are to each of the Scorer's Tasks.
	Answers []Answers
	Tensors []TensorError
	// Layers is the error of each layer's output, as a share of the reference's norm.
	Layers  []float64
	Culprit Culprit
}

// split returns how many candidates share the making of the reference's logits,
// and how many windows are in memory at once.
func (s *Scorer) split(candidates int) (group, batch int) {
	// A larger group saves little, and a long one loses too much when a run is stopped.
	const largestGroup, longestWork = 4, 1e14
	windows := len(s.Windows.Tokens)
	group = evenPart(candidates, min(largestGroup, int(longestWork/(s.forwardWork*float64(windows)+s.tasksWork()))))
	kept := len(s.Positions) + probesPerWindow*len(s.config.Layers)
	windowBytes := 4 * s.config.Width * (s.Windows.Context + (1+group)*kept)
	return group, evenPart(windows, int(s.Memory/int64(windowBytes)))
}

// Work is what Score tells the meter in all.
func (s *Scorer) Work(candidates []Candidate) float64 {
	group, _ := s.split(len(candidates))
	var models float64
	for _, c := range candidates {
		if c.Logits == nil {
			models++
		}
	}
	heads := models + float64(max(1, (len(candidates)+group-1)/group))
	return float64(len(s.Windows.Tokens))*((1+models)*s.forwardWork+heads*s.headWork) + models*s.tasksWork()
}

// Score hands over the baseline, and then each candidate's outcome as soon as it is known.
func (s *Scorer) Score(ctx context.Context, candidates []Candidate, takeBaseline func(Baseline) error, take func(int, Outcome)) error {
	group, batch := s.split(len(candidates))
	if s.traces = s.Cache; s.traces == nil && batch < len(s.Windows.Tokens) && group < len(candidates) {
		dir, err := os.MkdirTemp("", "qeval-reference-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		s.traces = cache.Open(dir, math.MaxInt64)
	}
	baseline := &Baseline{}
	for first := 0; first == 0 || first < len(candidates); first += group {
		members := candidates[first:min(first+group, len(candidates))]
		outcomes, err := s.scoreGroup(ctx, members, batch, baseline)
		if err == nil && baseline != nil {
			err, baseline = takeBaseline(*baseline), nil
		}
		if err != nil {
			return err
		}
		for i, outcome := range outcomes {
			take(first+i, outcome)
		}
	}
	return nil
}

// A contender is a candidate while it is being scored.
type contender struct {
	store
	Outcome
	layers layerSums
	head   *transformer.Head
}

// scoreGroup also fills baseline, unless that is nil.
func (s *Scorer) scoreGroup(ctx context.Context, candidates []Candidate, batch int, baseline *Baseline) ([]Outcome, error) {
	// A group's heads are all needed at once, and a large model's take half a gigabyte each.
	largestHead := int(min(128<<20, 1+s.Memory/16))
	contenders := make([]*contender, len(candidates))
	for i, candidate := range candidates {
		contenders[i] = &contender{Outcome: Outcome{Positions: s.Positions}, store: store{
			Candidate: candidate, ctx: ctx, reference: s.Reference, importance: s.Importance, threads: s.Threads,
			spills: batch < len(s.Windows.Tokens) || len(s.Tasks) > 0, largestHead: largestHead, seen: map[string]*storedTensor{},
		}}
		if candidate.Model != nil {
			contenders[i].layers = make(layerSums, len(s.config.Layers))
		}
		defer contenders[i].close()
	}
	for first := 0; first < len(s.Windows.Tokens); first += batch {
		windows := s.Windows.Tokens[first:min(first+batch, len(s.Windows.Tokens))]
		if err := s.scoreBatch(ctx, contenders, first, windows, baseline); err != nil {
			return nil, err
		}
	}
	outcomes := make([]Outcome, len(contenders))
	for i, c := range contenders {
		if err := s.answerAll(ctx, c); err != nil {
			return nil, err
		}
		var err error
		if c.Culprit, err = s.findCulprit(ctx, c); err != nil {
			return nil, err
		}
		if err := c.fault.err(); err != nil {
			return nil, err
		}
		c.Tensors = c.errors
		for _, sums := range c.layers {
			c.Layers = append(c.Layers, math.Sqrt(sums[0]/max(sums[1], math.SmallestNonzeroFloat32)))
		}
		outcomes[i] = c.Outcome
	}
	return outcomes, nil
}

func (s *Scorer) scoreBatch(ctx context.Context, contenders []*contender, first int, windows [][]int32, baseline *Baseline) error {
	reference, err := s.referenceTrace(ctx, first, windows)
	if err == nil && baseline != nil && first == 0 {
		s.firstHidden = [][]float32{reference.hidden[0]}
		baseline.NoiseFloor, err = s.noiseFloor(ctx)
	}
	if err != nil {
		return err
	}

	models := []transformer.Predictions{{Head: s.head, Hidden: reference.hidden}}
	var running []*contender
	heads := 1.0
	for _, c := range contenders {
		if c.Err != nil {
			continue
		}
		if c.Logits != nil {
			models, running = append(models, s.stored(c, first)), append(running, c)
			continue
		}
		s.Meter.Step(c.Name)
		var result trace
		if result, c.Err = s.run(ctx, c, windows); c.endsRun() {
			return errors.Join(c.Err, ctx.Err())
		} else if c.Err == nil {
			heads++
			c.layers.add(reference, result)
			models, running = append(models, transformer.Predictions{Head: c.head, Hidden: result.hidden}), append(running, c)
		}
	}

	s.Meter.Step("comparing logits")
	tokens, err := s.transformer.Compare(ctx, models, s.targets(windows), func(outputs float64) {
		s.Meter.Advance(outputs * s.headWork * heads / float64(len(s.Positions)))
	})
	if err != nil {
		return err
	}
	for i, c := range running {
		for _, window := range tokens[1+i] {
			c.Tokens = append(c.Tokens, window[len(s.Positions)-len(c.Positions):])
		}
		if c.Logits != nil {
			c.Err = c.Logits.Err()
		}
	}
	for _, window := range tokens[0] {
		var logProbs []float32
		for _, token := range s.scored(window) {
			logProbs = append(logProbs, token.Reference.LogProb)
		}
		if baseline != nil {
			baseline.LogProbs = append(baseline.LogProbs, logProbs)
		}
	}
	return nil
}

// endsRun says that the contender's latest step failed through no fault of its own.
func (c *contender) endsRun() bool { return c.ctx.Err() != nil || errors.As(c.Err, new(diskError)) }

// stored gives an engine's logits for the windows from first on.
func (s *Scorer) stored(c *contender, first int) transformer.Predictions {
	c.Positions = s.Positions[slices.Index(s.Positions, c.Logits.First):]
	rows := func(window int) []transformer.StoredRow { return c.Logits.Rows(first+window, c.Positions) }
	return transformer.Predictions{Head: &transformer.Head{Stored: &transformer.Stored{Rows: rows, CutOff: &c.CutOff}}}
}

// run takes a contender through the blocks. Its head comes after, when their memory is free again.
func (s *Scorer) run(ctx context.Context, c *contender, windows [][]int32) (trace, error) {
	t, err := s.ready(c, s.Windows.Context)
	if err != nil {
		return trace{}, err
	}
	result, err := s.forward(ctx, t, c.tensor, windows)
	if err == nil && c.head == nil {
		err = s.readyHead(c)
	}
	return result, err
}

// ready returns a contender's transformer for that many positions.
func (s *Scorer) ready(c *contender, context int) (*transformer.Transformer, error) {
	config, err := c.Model.Config(context)
	options := transformer.Options{Threads: s.Threads}
	if s.Int8 {
		options.Int8Block = c.int8Block
	}
	return transformer.New(config, options), err
}

// readyHead takes the reference's own head if the contender's is the same.
func (s *Scorer) readyHead(c *contender) (err error) {
	if c.head, err = c.Model.Head(c.tensor); err != nil {
		return err
	}
	if s.Int8 {
		c.head.Int8Block = c.int8Block(c.Model.HeadName())
	}
	if stored, _ := s.Reference.Tensor(s.Reference.HeadName()); c.Model == s.Reference && c.head.Int8Block == 0 &&
		c.seen[stored.Name].codec.Info().Name == stored.Codec().Info().Name {
		c.head = s.head
	}
	return nil
}

// targets returns the true next token at each measured position.
func (s *Scorer) targets(windows [][]int32) [][]int32 {
	targets := make([][]int32, len(windows))
	for w, window := range windows {
		for _, position := range s.Positions {
			targets[w] = append(targets[w], window[position+1])
		}
	}
	return targets
}

// scored drops a window's early positions.
func (s *Scorer) scored(tokens []metrics.Token) []metrics.Token {
	return tokens[slices.Index(s.Positions, s.Windows.FirstScored):]
}
