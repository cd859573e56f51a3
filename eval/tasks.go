package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"qeval/datasets"
	"qeval/internal/cache"
	"qeval/runners"
)

// loadTasks reads and tokenizes config's Tasks.
func loadTasks(m *runners.Model, config Config, options Options) ([]*runners.Tasks, error) {
	if config.TaskItems < 0 {
		return nil, fmt.Errorf("the number of tasks is %d; give a positive number, or 0 for all", config.TaskItems)
	}
	if config.TaskItems > 0 && len(config.Tasks) == 0 {
		return nil, errors.New("--task-items needs --tasks")
	}
	var all []*runners.Tasks
	for _, path := range config.Tasks {
		source, err := datasets.LoadTasks(path)
		if err != nil {
			return nil, err
		}
		source.Name = taskName(source.Name)
		if i := slices.IndexFunc(all, func(t *runners.Tasks) bool { return strings.EqualFold(t.Name, source.Name) }); i >= 0 {
			return nil, fmt.Errorf("the tasks of %s and %s would both be named %s; rename one file", config.Tasks[i], path, source.Name)
		}
		if config.TaskItems > 0 {
			source.Items = source.Items[:min(config.TaskItems, len(source.Items))]
		}
		tasks, err := runners.NewTasks(m, source, options.Threads)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, tasks)
	}
	return all, nil
}

// taskName is a file's name without the endings that give its form.
func taskName(file string) string {
	name := file
	for slices.Contains([]string{".gz", ".bz2", ".jsonl", ".ndjson", ".json", ".txt"}, strings.ToLower(filepath.Ext(name))) {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	return cmp.Or(name, file)
}

func (s *scoring) taskKeys() (keys []cache.Key) {
	for _, tasks := range s.Tasks {
		keys = append(keys, tasks.Key)
	}
	return keys
}

// referenceTasks tells the meter of the tasks whose reference scores the cache lacks.
// The function that it returns answers those, and puts all in the results.
func (s *scoring) referenceTasks() func(context.Context) error {
	scores, keys := make([]TaskScore, len(s.Tasks)), make([]cache.Key, len(s.Tasks))
	var missing []int
	for i, tasks := range s.Tasks {
		if keys[i] = cache.NewKey("tasks", s.Build, s.Reference.Hash, tasks.Key); !s.load(keys[i], &scores[i]) {
			missing = append(missing, i)
			s.Meter.Expect(tasks.Work())
		}
		if tasks.Truncated > 0 {
			s.results.addNotes(fmt.Sprintf("%s: %d of its %d tasks lost their start, to fit the model's %d positions.",
				tasks.Name, tasks.Truncated, len(tasks.Items), tasks.Context))
		}
	}
	return func(ctx context.Context) error {
		for _, i := range missing {
			answers, err := s.ReferenceAnswers(ctx, s.Tasks[i])
			if err != nil {
				return err
			}
			scores[i] = scoreTasks(s.Tasks[i], answers, nil)
			s.save(keys[i], scores[i])
		}
		s.results.Reference.Tasks = append(s.results.Reference.Tasks, scores...)
		return nil
	}
}

// scoreTasks marks answers by lm-evaluation-harness's acc and acc_norm. Of equal choices, the first wins.
func scoreTasks(tasks *runners.Tasks, answers runners.Answers, reference *TaskScore) TaskScore {
	if tasks.LastWord {
		return newTaskScore(tasks.Name, tasks.Hash, answers.Greedy, nil, reference)
	}
	var correct, correctNorm []bool
	for i, item := range tasks.Items {
		perCharacter := slices.Clone(answers.LogProbs[i])
		for choice, length := range item.Lengths {
			perCharacter[choice] /= float64(length)
		}
		correct = append(correct, floats.MaxIdx(answers.LogProbs[i]) == item.Gold)
		correctNorm = append(correctNorm, floats.MaxIdx(perCharacter) == item.Gold)
	}
	return newTaskScore(tasks.Name, tasks.Hash, correct, correctNorm, reference)
}
