//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"qeval/bench/internal/programs"
	"qeval/internal/model"
	"qeval/internal/transformer"
	"qeval/kernels"
	"qeval/metrics"
	"qeval/runners"
)

// timeForward compares a whole pass, from the file's weights to the folded logits of every position,
// with the matrix kernel alone. Each speed is the median of three turns.
func (w *workload) timeForward() error {
	const length, windows = 512, 8
	ctx := context.Background()
	source, err := model.Open(ctx, w.file("model.gguf"), nil)
	programs.Check(err)
	m, err := runners.Admit(ctx, source, 0)
	programs.Check(err)
	defer m.Close()
	config, err := m.Config(length)
	programs.Check(err)
	head, err := m.Head(m.Stored)
	programs.Check(err)

	tokens, positions := make([][]int32, windows), make([]int, length)
	for position := range positions {
		positions[position] = position
		for i := range tokens {
			tokens[i] = append(tokens[i], rand.Int32N(int32(config.Vocabulary)))
		}
	}
	// Attention's two products each see half the window.
	attention := len(config.Layers) * length * config.Heads * config.HeadSize
	work := windows * length * (m.TokenWork(config, 0) + float64(attention+config.Vocabulary*config.Width))

	kernel, turns, speeds := kernelSpeed(), map[int][]float64{}, map[int]float64{}
	for _, threads := range slices.Repeat([]int{1, 2, 16}, 3) {
		t, start := transformer.New(config, transformer.Options{Threads: threads}), time.Now()
		hidden, err := t.Run(ctx, m.Stored, runners.Sequences(tokens, positions), nil)
		programs.Check(err)
		programs.Check(failure(t.Compare(ctx, []transformer.Predictions{{Head: head, Hidden: hidden}}, tokens, func(float64) {})))
		turns[threads] = append(turns[threads], work/time.Since(start).Seconds())
		speeds[threads] = metrics.Median(turns[threads]).Value
	}
	fmt.Printf("one thread: %.1f G multiplications a second, %.0f%% of the kernel's %.1f; two give %.2fx, and sixteen %.2fx\n",
		speeds[1]/1e9, 100*speeds[1]/kernel, kernel/1e9, speeds[2]/speeds[1], speeds[16]/speeds[1])
	return nil
}

// kernelSpeed is the median for one thread, on operands that are packed and in cache.
func kernelSpeed() float64 {
	const tokens, rows, cols = 128, 128, 576
	values := make([]float32, tokens*cols)
	for i := range values {
		values[i] = float32(rand.NormFloat64())
	}
	var inputs kernels.Inputs
	var panels kernels.Panels
	inputs.Pack(values, cols)
	panels.Reset(rows, cols)
	panels.Pack(values, 0)
	products, seconds := make([]float32, tokens*rows), make([]float64, 2001)
	for i := range seconds {
		start := time.Now()
		kernels.Multiply(products, rows, &inputs, &panels, 0, rows)
		seconds[i] = time.Since(start).Seconds()
	}
	return tokens * rows * cols / metrics.Median(seconds).Value
}
