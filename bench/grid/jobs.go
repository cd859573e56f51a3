//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"codeberg.org/sbinet/npyio/npy"

	"qeval/bench/internal/programs"
	"qeval/eval"
	"qeval/reports"
)

const preset = "q4_k_m"

// longest has the contexts of the models that cannot take 4096 tokens.
var longest = map[string]int{"built-in": 512, "gpt2": 1024}

func failure[T any](_ T, err error) error { return err }

func (w *workload) jobs() []job {
	ctx, options := context.Background(), eval.Options{}
	model, imatrix, out := w.file("model.gguf"), w.file("imatrix.gguf"), w.file("output")
	text := filepath.Join(*wikitext, "wiki.test.raw")
	run := func(name string, config eval.Config, args ...string) job {
		config.Model = model
		return job{name, append([]string{string(config.Kind), model}, args...), func() error { return failure(eval.Run(ctx, config, options)) }}
	}
	compare := func(windows, context int) job {
		small := w.file("small.gguf")
		config := eval.Config{Kind: eval.KindCompare, Candidates: []string{small}, Text: []string{text}, Chunks: windows, Context: context}
		return run(fmt.Sprintf("compare-%dx%d", windows, context), config,
			small, "--no-cache", "--text", text, "--chunks", strconv.Itoa(windows), "--context", strconv.Itoa(context))
	}
	weighed := eval.Config{Model: model, Imatrix: imatrix, Chunks: 1}
	jobs := []job{
		run("sweep", eval.Config{Kind: eval.KindSweep, Formats: []string{preset}, Imatrix: imatrix, Chunks: 1},
			"--no-cache", "--formats", preset, "--imatrix", imatrix, "--chunks=1"),
		run("tensors", eval.Config{Kind: eval.KindTensors, Formats: []string{preset}, Imatrix: imatrix}, "--formats", preset, "--imatrix", imatrix),
		run("bench", eval.Config{Kind: eval.KindBench, Formats: []string{"q4_0"}}, "--formats=q4_0"),
		{"calibrate", []string{"calibrate", model, "--no-cache", "--chunks=1", "--output", out}, func() error {
			return failure(eval.Calibrate(ctx, eval.Config{Model: model, CalibrationChunks: 1}, out, options))
		}},
		{"quantize", []string{"quantize", model, "--format", preset, "--imatrix", imatrix, "--output", out}, func() error {
			return failure(eval.Quantize(ctx, eval.QuantizeConfig{Config: weighed, Format: preset, Output: out}, options))
		}},
		{"sensitivity", []string{"sensitivity", model, "--no-cache", "--imatrix", imatrix, "--chunks=1"}, func() error {
			return failure(eval.Sensitivity(ctx, weighed, options))
		}},
		{"tokens", []string{"tokens", model, "--text", text, "--output", out + ".npy"}, func() error {
			_, _, err := eval.Tokens(ctx, eval.Config{Model: model, Text: []string{text}}, out+".npy", options)
			return err
		}},
		{"codebook", []string{"codebook", model, "--imatrix", imatrix, "--output", out}, func() error {
			return failure(eval.LearnCodebook(ctx, weighed, out, options))
		}},
		{"forward", nil, w.timeForward},
		compare(1, 512), compare(32, 128), compare(8, 512), compare(50, 128), compare(500, 128),
	}
	if context := cmp.Or(longest[w.name], 4096); context > 512 {
		jobs = append(jobs, compare(4096/context, context))
	}
	if w.name == "built-in" {
		jobs = append(jobs, w.smallJobs()...)
	}
	return jobs
}

// smallJobs take no model, or are timed on larger ones elsewhere.
func (w *workload) smallJobs() []job {
	ctx, options := context.Background(), eval.Options{}
	results, array, out := w.file("report/results.json"), w.file("array.npy"), w.file("output")
	withResults := func(use func(*eval.Results) error) func() error {
		return func() error {
			r, err := eval.ReadResults(results)
			if err != nil {
				return err
			}
			return use(r)
		}
	}
	return []job{
		{"default-sweep", []string{"sweep", "--no-cache"}, func() error { return failure(eval.Sweep(ctx, eval.Config{}, options)) }},
		{"tune", []string{"tune", "--no-cache", "--bpw=4"}, func() error {
			return failure(eval.Tune(ctx, eval.TuneConfig{Budgets: []eval.Budget{{BitsPerWeight: 4}}}, options))
		}},
		{"head", []string{"head", "--rescore=200"}, func() error { return failure(eval.Head(ctx, eval.Config{}, []int{200}, options)) }},
		{"report", []string{"report", results, "--out", w.file("again")}, withResults(func(r *eval.Results) error {
			return reports.Write(w.file("again"), []*eval.Results{r}, reports.Options{})
		})},
		{"gate", []string{"gate", results, results}, withResults(func(r *eval.Results) error { return failure(eval.Gate(r, r)) })},
		{"export", []string{"export", array, "--format=pow2:int8", "--output", out}, func() error {
			return failure(eval.Export(ctx, eval.ExportConfig{Path: array, Format: "pow2:int8", Output: out}))
		}},
		{"formats", []string{"formats"}, func() error { return failure(eval.Formats()) }},
	}
}

// prepareFiles writes what smallJobs read.
func (w *workload) prepareFiles() {
	programs.Run("", *qeval, "sweep", "--no-cache", "--chunks=8", "--calibration-chunks=1", "--out", w.file("report"))
	values := make([]float32, 1<<20)
	for i := range values {
		values[i] = float32(rand.NormFloat64())
	}
	file, err := os.Create(w.file("array.npy"))
	programs.Check(err)
	programs.Check(errors.Join(npy.Write(file, values), file.Close()))
}
