package runners

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"

	"qeval/datasets"
	"qeval/internal/cache"
	"qeval/internal/transformer"
	"qeval/kernels"
	"qeval/metrics"
)

// Tasks are one file's tasks, tokenized for a reference.
type Tasks struct {
	datasets.Tasks
	// Hash is of the tokens and the right answers. Key also covers the reference's settings.
	Hash string
	Key  cache.Key
	// Context is the most positions that a task takes, and Truncated counts those that lost their start.
	Context, Truncated int

	prompts []prompt
	// tokenWork and outputWork are for one token through the blocks, and one through the head.
	tokenWork, outputWork float64
}

// A prompt is a context, run once, and some of one task's continuations.
type prompt struct {
	transformer.Sequence
	item int
	// targets has the true token of each output, and choices the continuation that it belongs to.
	targets []int32
	choices []int
}

// NewTasks tokenizes tasks, and drops the start of those that are too long for the model.
func NewTasks(m *Model, source datasets.Tasks, threads int) (*Tasks, error) {
	type encoded struct {
		context       []int32
		continuations [][]int32
		err           error
	}
	items := make([]encoded, len(source.Items))
	kernels.Parallel(threads, len(items), func(_, i int) {
		items[i].context, items[i].continuations, items[i].err = source.Items[i].Encode(m.Tokenizer)
	})

	t, hash := &Tasks{Tasks: source}, sha256.New()
	for i, item := range items {
		prompts, err := newPrompts(i, item.context, item.continuations, m.TrainedContext)
		if err = cmp.Or(item.err, err); err != nil {
			return nil, fmt.Errorf("task %d: %w", i+1, err)
		}
		t.prompts = append(t.prompts, prompts...)
		length := len(item.context) - 1 + len(slices.MaxFunc(item.continuations, func(a, b []int32) int { return len(a) - len(b) }))
		if t.Context = max(t.Context, min(length, m.TrainedContext)); length > m.TrainedContext {
			t.Truncated++
		}
		fmt.Fprintln(hash, source.LastWord, item.context, item.continuations, source.Items[i].Lengths, source.Items[i].Gold)
	}
	t.Hash = fmt.Sprintf("%x", hash.Sum(nil))
	config, err := m.Config(t.Context)
	t.Key = cache.NewKey("", t.Name, t.Hash, m.TrainedContext, config)
	// A typical task is far shorter than the longest, and its attention costs little.
	t.tokenWork, t.outputWork = m.TokenWork(config, 0), float64(config.Vocabulary*config.Width)
	return t, err
}

// newPrompts keeps, as lm-evaluation-harness does, the last limit tokens before each continuation's
// last. Continuations that keep the same part of the context share a prompt.
func newPrompts(item int, context []int32, continuations [][]int32, limit int) ([]prompt, error) {
	var prompts []prompt
	byDropped := map[int]int{}
	for choice, continuation := range continuations {
		if len(continuation) > limit {
			return nil, fmt.Errorf("a continuation has %d tokens, and the model was trained on only %d", len(continuation), limit)
		}
		dropped := max(0, len(context)+len(continuation)-1-limit)
		if _, exists := byDropped[dropped]; !exists {
			byDropped[dropped] = len(prompts)
			prompts = append(prompts, prompt{item: item, Sequence: transformer.Sequence{Tokens: slices.Clone(context[dropped:])}})
		}
		p := &prompts[byDropped[dropped]]
		// The context's last token predicts each continuation's first, and outputs must ascend.
		p.Outputs = slices.Insert(p.Outputs, 0, len(context)-dropped-1)
		p.targets, p.choices = slices.Insert(p.targets, 0, continuation[0]), slices.Insert(p.choices, 0, choice)
		if len(continuation) > 1 {
			p.Branches = append(p.Branches, len(p.Tokens))
		}
		for i, target := range continuation[1:] {
			p.Outputs, p.Tokens = append(p.Outputs, len(p.Tokens)), append(p.Tokens, continuation[i])
			p.targets, p.choices = append(p.targets, target), append(p.choices, choice)
		}
	}
	return prompts, nil
}

// Work is what answering tells the meter, for one model.
func (t *Tasks) Work() (work float64) {
	for _, p := range t.prompts {
		work += t.tokenWork*float64(len(p.Tokens)) + t.outputWork*float64(len(p.Outputs))
	}
	return work
}

func (s *Scorer) tasksWork() (work float64) {
	for _, tasks := range s.Tasks {
		work += tasks.Work()
	}
	return work
}

// Answers are one model's, to each task of a file.
type Answers struct {
	// LogProbs has the log probability of each continuation.
	LogProbs [][]float64
	// Greedy says that every token of every continuation is the model's first choice.
	Greedy []bool
}

// ReferenceAnswers puts tasks to the reference.
func (s *Scorer) ReferenceAnswers(ctx context.Context, tasks *Tasks) (Answers, error) {
	config, err := s.Reference.Config(tasks.Context)
	if err != nil {
		return Answers{}, err
	}
	s.Meter.Step("reference on " + tasks.Name)
	return s.answer(ctx, tasks, transformer.New(config, transformer.Options{Threads: s.Threads}), s.Reference.Stored, s.head)
}

// answerAll puts every task to a contender whose tensors are encoded. Its error ends the run.
func (s *Scorer) answerAll(ctx context.Context, c *contender) error {
	for _, tasks := range s.Tasks {
		if c.Model == nil || c.Err != nil {
			break
		}
		s.Meter.Step(c.Name + " on " + tasks.Name)
		var t *transformer.Transformer
		var answers Answers
		if t, c.Err = s.ready(c, tasks.Context); c.Err == nil {
			answers, c.Err = s.answer(ctx, tasks, t, c.tensor, c.head)
		}
		if c.Answers = append(c.Answers, answers); c.endsRun() {
			return errors.Join(c.Err, ctx.Err())
		}
	}
	return nil
}

func (s *Scorer) answer(ctx context.Context, tasks *Tasks, t *transformer.Transformer, tensors transformer.Tensors, head *transformer.Head) (Answers, error) {
	answers := Answers{Greedy: slices.Repeat([]bool{true}, len(tasks.Items))}
	for _, item := range tasks.Items {
		answers.LogProbs = append(answers.LogProbs, make([]float64, len(item.Continuations)))
	}
	// The reference's latest windows stay in memory meanwhile.
	room := s.Memory - s.latest.bytes()
	for prompts := tasks.prompts; len(prompts) > 0; {
		batch := prompts[:promptsWithin(prompts, room/int64(4*t.Width))]
		prompts = prompts[len(batch):]
		predictions, err := s.predict(ctx, tasks, batch, t, tensors, head)
		if err != nil {
			return Answers{}, err
		}
		for b, p := range batch {
			for i, token := range predictions[b] {
				if logProb := float64(token.Reference.LogProb); math.IsNaN(logProb) || math.IsInf(logProb, 0) {
					return Answers{}, fmt.Errorf("the logits are not finite on task %d of %s", p.item+1, tasks.Name)
				}
				answers.LogProbs[p.item][p.choices[i]] += float64(token.Reference.LogProb)
				answers.Greedy[p.item] = answers.Greedy[p.item] && token.Reference.Top == p.targets[i]
			}
		}
	}
	return answers, nil
}

// promptsWithin returns how many prompts, at least one, have at most that many hidden states.
func promptsWithin(prompts []prompt, states int64) int {
	// Unpacking the layers is paid off long before this, and more would only take memory.
	const enough = 1 << 16
	states = min(states, enough)
	for i, p := range prompts {
		if states -= int64(len(p.Tokens) + len(p.Outputs)); states < 0 {
			return max(i, 1)
		}
	}
	return len(prompts)
}

func (t trace) bytes() (size int64) {
	for w := range t.hidden {
		size += 4 * int64(len(t.hidden[w])+len(t.probes[w]))
	}
	return size
}

// predict returns a Token for each output of each prompt. Only its Reference, which is this model, counts.
func (s *Scorer) predict(ctx context.Context, tasks *Tasks, prompts []prompt, t *transformer.Transformer, tensors transformer.Tensors, head *transformer.Head) ([][]metrics.Token, error) {
	sequences, targets, tokens := make([]transformer.Sequence, len(prompts)), make([][]int32, len(prompts)), 0
	for i, p := range prompts {
		sequences[i], targets[i], tokens = p.Sequence, p.targets, tokens+len(p.Tokens)
	}
	hidden, err := t.Run(ctx, tensors, sequences, func(int, *transformer.State) {
		s.Meter.Advance(tasks.tokenWork * float64(tokens) / float64(len(t.Layers)))
	})
	if err != nil {
		return nil, err
	}
	compared, err := t.Compare(ctx, []transformer.Predictions{{Head: head, Hidden: hidden}}, targets, func(outputs float64) {
		s.Meter.Advance(tasks.outputWork * outputs)
	})
	if err != nil {
		return nil, err
	}
	return compared[0], nil
}
