package eval

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"qeval/codecs"
	"qeval/internal/cache"
	"qeval/internal/model"
	"qeval/internal/recipes"
	"qeval/internal/weights"
	"qeval/runners"
)

// A scoring is what Sweep and Compare share: a reference, a text, and rows to measure on it.
type scoring struct {
	*runners.Scorer
	results *Results
	pending []pendingRow
}

// A pendingRow is one of results' rows that is yet to be measured.
type pendingRow struct {
	runners.Candidate
	key cache.Key
}

// startScoring does no long work. Close the Reference when done.
func startScoring(ctx context.Context, config Config, options Options) (*scoring, error) {
	return startScoringOn(ctx, config, options, evaluationCorpus)
}

// A corpusSource chooses the windows for a reference.
type corpusSource func(context.Context, *model.Model, Config, Options) (corpus, error)

func startScoringOn(ctx context.Context, config Config, options Options, source corpusSource) (_ *scoring, err error) {
	activations := strings.ToLower(cmp.Or(config.Activations, "full"))
	if activations != "full" && activations != "int8" {
		return nil, fmt.Errorf("unknown activations %q; the known ones are full and int8", config.Activations)
	}
	resources, err := options.resources(string(config.Kind))
	if err != nil {
		return nil, err
	}
	reference, err := admitModel(ctx, config.Model, options)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			reference.Close()
		}
	}()
	text, err := source(ctx, reference.Model, config, options)
	if err != nil {
		return nil, err
	}
	scorer, err := runners.NewScorer(reference, text.Windows, resources)
	if err != nil {
		return nil, err
	}
	scorer.Int8 = activations == "int8"
	if scorer.Tasks, err = loadTasks(reference, config, options); err != nil {
		return nil, err
	}
	results := newResults(config)
	results.Text, results.Activations = text.describe(text.FirstScored, text.Context-1), activations
	results.Reference, err = describeReference(reference)
	return &scoring{Scorer: scorer, results: results}, err
}

func describeReference(m *runners.Model) (Reference, error) {
	plan, err := recipes.Recipe{}.Plan(m.Set, false)
	r := Reference{Name: m.Name, Architecture: m.Architecture, Hash: m.Hash, Bytes: int64(plan.Bytes), BitsPerWeight: plan.BlockBits}
	counts := map[string]int{}
	for _, c := range plan.Choices {
		info, count := c.Codec.Info(), c.Source.Shape().Len()
		r.Parameters += int64(count)
		r.Quantized = r.Quantized || c.InBlocks && c.Bytes < codecs.F16.Size(c.Source.Shape())
		if counts[info.Name] += count; counts[info.Name] > counts[r.Format] {
			r.Format = info.Name
		}
	}
	return r, err
}

func sizeOf(plan recipes.Plan, metadata weights.Metadata) Size {
	// There is no file if GGUF cannot hold a codec or the tokenizer.
	file, _ := plan.FileSize(metadata)
	if metadata == nil {
		file = 0
	}
	return Size{
		BitsPerWeight: plan.BlockBits, TotalBitsPerWeight: plan.Bits, Bytes: int64(plan.Bytes), FileBytes: int64(file),
		Fallback: plan.FallbackShare, Embedding: plan.Embedding, Head: plan.Head,
	}
}

// takeShard returns which of the named rows are this run's. Rows cost about the same, so they go round.
func (r *Results) takeShard(names []string, options Options) (mine func(index int) bool, err error) {
	if options.Shards == 0 && options.Shard == 0 {
		return func(int) bool { return true }, nil
	}
	if options.Shard < 1 || options.Shard > options.Shards {
		return nil, fmt.Errorf("there is no shard %d/%d: shards count from 1", options.Shard, options.Shards)
	}
	r.Shard = &Shard{Index: options.Shard, Count: options.Shards, Rows: names}
	return func(index int) bool { return index%options.Shards == options.Shard-1 }, nil
}

// add puts a row in the results: whole if the cache has it, and otherwise to be measured.
// dependencies are all that the row depends on besides the reference and the text.
func (s *scoring) add(row Row, candidate runners.Candidate, dependencies ...any) {
	key := cache.NewKey("row", s.Key(), s.Int8, s.taskKeys(), dependencies)
	var cached Row
	if s.load(key, &cached) {
		cached.Name, cached.Family, cached.Size = row.Name, row.Family, row.Size
		row = cached
	} else {
		candidate.Name = row.Name
		s.pending = append(s.pending, pendingRow{candidate, key})
	}
	s.results.Rows = append(s.results.Rows, row)
}

// calibrator returns a function that sets the Importance, the first time that it is called.
func (s *scoring) calibrator(ctx context.Context, source importanceSource) func() error {
	return sync.OnceValue(func() (err error) {
		s.Importance, err = source.collect(ctx, s.Reference, s.Resources)
		return err
	})
}

// nearest is a plan's candidate, rounded to nearest under the Importance.
func (s *scoring) nearest(plan recipes.Plan) runners.Candidate {
	return runners.Candidate{Model: s.Reference, Encode: func(ctx context.Context, tensor weights.Tensor) (weights.Tensor, error) {
		return plan.Encode(ctx, tensor, s.Importance, s.Threads)
	}}
}

func (s *scoring) load(key cache.Key, value any) bool {
	data, ok := s.Cache.Get(key)
	return ok && json.Unmarshal(data, value) == nil
}

func (s *scoring) save(key cache.Key, value any) {
	if data, err := json.Marshal(value); err == nil {
		s.Cache.Put(key, data)
	}
}

// finish measures the pending rows, after calling prepare, unless nil, if there are any.
// If the context ends first, it returns the finished rows with the error.
func (s *scoring) finish(ctx context.Context, prepare func() error) (*Results, error) {
	err := s.measure(ctx, prepare)
	for _, unfinished := range s.pending {
		s.results.Rows = slices.DeleteFunc(s.results.Rows, func(row Row) bool { return row.Name == unfinished.Name })
		s.results.Notes = append(s.results.Notes, unfinished.Name+" was not finished.")
	}
	if err != nil && (ctx.Err() == nil || s.results.Reference.Perplexity == nil) {
		return nil, err
	}
	s.results.Rank()
	return s.results, err
}

func (s *scoring) measure(ctx context.Context, prepare func() error) error {
	useBaseline := func(baseline runners.Baseline) error {
		s.results.NoiseFloor = &baseline.NoiseFloor
		return s.results.Reference.setScores(baseline.LogProbs)
	}
	key := cache.NewKey("baseline", s.Key())
	var known runners.Baseline
	answerTasks := s.referenceTasks()
	if s.load(key, &known) {
		if err := useBaseline(known); err != nil {
			return err
		}
		if len(s.pending) == 0 {
			return answerTasks(ctx)
		}
	}

	all := s.pending
	var candidates []runners.Candidate
	for _, p := range all {
		candidates = append(candidates, p.Candidate)
	}
	s.Meter.Expect(s.Work(candidates))
	if len(all) > 0 && prepare != nil {
		if err := prepare(); err != nil {
			return err
		}
	}
	if err := answerTasks(ctx); err != nil {
		return err
	}
	return s.Score(ctx, candidates, func(baseline runners.Baseline) error {
		s.save(key, baseline)
		return useBaseline(baseline)
	}, func(i int, outcome runners.Outcome) {
		row := s.results.Row(all[i].Name)
		if all[i].Logits != nil {
			s.fillFromLogits(row, outcome)
		} else if s.fill(row, outcome); row.Error == "" {
			s.save(all[i].key, row)
		}
		s.pending = all[i+1:]
	})
}

func (s *scoring) fill(row *Row, outcome runners.Outcome) {
	if row.setWeightErrors(outcome); row.Error != "" {
		return
	}
	row.Layers = outcome.Layers
	row.Notes = append(row.Notes, culpritNotes(outcome.Culprit)...)
	for i, answers := range outcome.Answers {
		row.Tasks = append(row.Tasks, scoreTasks(s.Tasks[i], answers, &s.results.Reference.Tasks[i]))
	}
	s.setScores(row, outcome)
}

func (s *scoring) setScores(row *Row, outcome runners.Outcome) {
	row.setScores(outcome.Positions, s.Windows.FirstScored, outcome.Tokens, s.Windows.Tokens, s.Reference.Tokenizer.Piece)
}
