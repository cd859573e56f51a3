// Package eval is qeval's public API. Each command is a function here, and Results is what they return.
package eval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/pbnjay/memory"

	"qeval/internal/hub"
	"qeval/runners"
)

// Options say how to do a run. Unlike a Config, they cannot change a row.
type Options struct {
	// Threads is 0 for every core.
	Threads int
	// Memory bounds the hidden states held, with the covariances of error feedback, in bytes.
	// 0 means an eighth of the machine's memory.
	Memory int64
	// Cache is off unless its Dir is set; DefaultCache is the command's.
	Cache Cache
	// Shard, from 1, and Shards select a part of the rows. Shards is 0 for all of them.
	Shard, Shards int
	// Keep is a folder in which a sweep saves the files that it scores.
	Keep string
	// Stdin is what the text "-" reads.
	Stdin io.Reader
	// Progress may be nil. It is called from one goroutine at a time.
	Progress func(Progress)
}

// Progress says how far a run is.
type Progress struct {
	// Task is a download or the computation, and Step is the part of it in hand.
	Task, Step string
	// Done is the share of the task, from 0 to 1.
	Done float64
}

// Run does what a Config describes, such as that of earlier results.
func Run(ctx context.Context, config Config, options Options) (*Results, error) {
	switch config.Kind {
	case KindSweep:
		return Sweep(ctx, config, options)
	case KindCompare:
		return Compare(ctx, config, options)
	case KindTensors:
		return Tensors(ctx, config, options)
	case KindBench:
		return Bench(ctx, config, options)
	case kindTune:
		return nil, errors.New("a tuning cannot be run again from its results: give the gate a second tuning, or make the baseline from a sweep of its recipe")
	}
	return nil, fmt.Errorf("results of kind %q cannot be run again", config.Kind)
}

func (o Options) resources(task string) (runners.Resources, error) {
	const unknownMachine = 1 << 30
	resources := runners.Resources{Threads: o.Threads, Memory: cmp.Or(o.Memory, int64(memory.TotalMemory()/8), unknownMachine)}
	if o.Threads < 0 || o.Memory < 0 {
		return resources, errors.New("threads and memory cannot be negative")
	}
	if o.Progress != nil {
		resources.Meter = &runners.Meter{Report: func(step string, done float64) { o.Progress(Progress{task, step, done}) }}
	}
	resources.Cache, resources.Build = o.Cache.open()
	return resources, nil
}

// task returns a function that reports the share done of a task with no steps.
func (o Options) task(name string) func(done float64) {
	return func(done float64) {
		if o.Progress != nil {
			o.Progress(Progress{Task: name, Done: done})
		}
	}
}

func (o Options) downloads() hub.Progress {
	return func(file string, done, total int64) {
		o.task("downloading " + file)(float64(done) / float64(max(total, 1)))
	}
}
