package runners

import (
	"context"
	"time"

	"qeval/datasets"
	"qeval/internal/transformer"
)

// Speed times a model's first layer on some windows, in the meter's units of work a second.
func Speed(ctx context.Context, m *Model, windows datasets.Windows, threads int) (float64, error) {
	const trial = 300 * time.Millisecond
	config, err := m.Config(windows.Context)
	if err != nil {
		return 0, err
	}
	t := transformer.New(config, transformer.Options{Threads: threads})
	state, err := t.Embed(m.Stored, Sequences(windows.Tokens, span(0, windows.Context)))
	var layer transformer.Layer
	var work float64
	started := time.Now()
	for ; err == nil && time.Since(started) < trial; work += CalibrationWork(m, windows) / float64(len(config.Layers)) {
		if err = t.Load(ctx, &layer, m.Stored, 0); err == nil {
			err = t.Apply(ctx, &layer, state.Clone())
		}
	}
	return work / time.Since(started).Seconds(), err
}
