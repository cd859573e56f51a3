//go:build linux

// Command sweep times a whole sweep, and its parts, in qeval and in llama.cpp's and
// ik_llama.cpp's tool chains. docs/performance.md describes the workloads.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"qeval/bench/internal/programs"
)

var (
	qeval     = flag.String("qeval", "qeval", "the `program`")
	llama     = flag.String("llama", "", "`folder` of llama.cpp's programs")
	preload   = flag.String("llama-preload", "", "`libraries` for its LD_PRELOAD, if its own are not built for this CPU")
	ik        = flag.String("ik", "", "`folder` of ik_llama.cpp's programs")
	wikitext  = flag.String("wikitext", "", "`folder` of wiki.test.raw and wiki.valid.raw")
	workloads = flag.String("workloads", "gpt2,smollm2,wide", "`list` of workloads")
	chunks    = flag.String("chunks", "32", "`windows` to score, and to calibrate on")
	threads   = flag.String("threads", "2", "`count` of threads")
)

var presets = []string{"Q8_0", "Q4_K_M", "IQ4_XS", "Q3_K_M", "Q2_K", "IQ2_XXS"}

// The jobs that every tool is timed on. The first is the whole.
const (
	whole       = "sweep"
	oneMore     = "one more format"
	compare     = "compare Q4_K_M"
	calibrate   = "calibrate"
	quantizeJob = "quantize "
)

// usage is what some runs of programs took.
type usage struct {
	seconds    float64
	peak, disk int64
}

func (u usage) plus(v usage) usage {
	return usage{u.seconds + v.seconds, max(u.peak, v.peak), u.disk + v.disk}
}

// A workload is a folder that holds model.gguf, in f16.
type workload string

func (w workload) file(name string) string { return filepath.Join(string(w), name) }

// timed runs a program, and counts what it wrote to the file output, if it has one.
func timed(env, output, program string, args ...string) usage {
	_, used := programs.Run(env, program, args...)
	u := usage{seconds: used.Seconds, peak: used.Peak}
	if info, err := os.Stat(output); err == nil {
		u.disk = info.Size()
	}
	return u
}

func main() {
	flag.Parse()
	if *wikitext == "" || *llama == "" && *ik == "" {
		log.Fatal("give -wikitext, and -llama or -ik")
	}
	for name := range strings.SplitSeq(*workloads, ",") {
		dir, err := os.MkdirTemp("", "qeval-bench-")
		programs.Check(err)
		w := workload(dir)
		programs.WriteModel(*qeval, name, w.file("model.gguf"))
		ours, peers := w.timeQeval(), map[string]map[string]usage{}
		// ik_llama.cpp cannot run GPT-2.
		if *ik != "" && name != "gpt2" {
			peers["ik_llama.cpp"] = w.timePeer(*ik, "")
		}
		if *llama != "" {
			peers["llama.cpp"] = w.timePeer(*llama, *preload)
		}
		report(name, ours, peers)
		_ = os.RemoveAll(dir)
	}
}

func (w workload) timeQeval() map[string]usage {
	model, imatrix := w.file("model.gguf"), w.file("qeval.imatrix")
	text := []string{"--text", filepath.Join(*wikitext, "wiki.test.raw"), "--chunks", *chunks}
	calibration := []string{"--calibration", filepath.Join(*wikitext, "wiki.valid.raw"), "--calibration-chunks", *chunks}
	run := func(output string, args ...[]string) usage {
		return timed("", output, *qeval, append(slices.Concat(args...), "--no-cache", "--threads", *threads)...)
	}
	sweep := func(presets ...string) usage {
		return run("", []string{"sweep", model, "--formats", "preset:" + strings.Join(presets, ",preset:")}, text, calibration)
	}
	jobs := map[string]usage{whole: sweep(presets...)}
	jobs[oneMore] = usage{seconds: (jobs[whole].seconds - sweep("Q4_K_M").seconds) / float64(len(presets)-1)}
	jobs[calibrate] = run(imatrix, []string{"calibrate", model, "--output", imatrix}, calibration)
	for _, preset := range []string{"IQ2_XXS", "Q4_K_M"} {
		file := w.file("quantized.gguf")
		jobs[quantizeJob+preset] = run(file, []string{"quantize", model, "--format", "preset:" + preset, "--imatrix", imatrix, "--output", file})
	}
	jobs[compare] = run("", []string{"compare", model, w.file("quantized.gguf")}, text)
	return jobs
}

func (w workload) timePeer(folder, env string) map[string]usage {
	model, imatrix, logits, file := w.file("model.gguf"), w.file("peer.imatrix"), w.file("logits"), w.file("quantized.gguf")
	evaluate := func(output, program, model, text string, args ...string) usage {
		common := []string{"-m", model, "-f", filepath.Join(*wikitext, text), "-c", "512", "--chunks", *chunks, "-t", *threads}
		return timed(env, output, filepath.Join(folder, program), append(common, args...)...)
	}
	jobs := map[string]usage{calibrate: evaluate(imatrix, "llama-imatrix", model, "wiki.valid.raw", "--no-ppl", "-o", imatrix)}
	reference := evaluate(logits, "llama-perplexity", model, "wiki.test.raw", "--kl-divergence-base", logits)
	jobs[whole] = jobs[calibrate].plus(reference)
	for _, preset := range presets {
		quantize := timed(env, file, filepath.Join(folder, "llama-quantize"), "--imatrix", imatrix, model, file, preset, *threads)
		score := evaluate("", "llama-perplexity", file, "wiki.test.raw", "--kl-divergence-base", logits, "--kl-divergence")
		jobs[whole], jobs[quantizeJob+preset] = jobs[whole].plus(quantize).plus(score), quantize
		// A peer's further format is its scoring alone, and ours includes quantizing.
		jobs[oneMore] = jobs[oneMore].plus(usage{seconds: score.seconds / float64(len(presets))})
		if preset == "Q4_K_M" {
			jobs[compare] = reference.plus(score)
		}
	}
	return jobs
}

func report(workload string, ours map[string]usage, peers map[string]map[string]usage) {
	fmt.Printf("\n%-18s %-13s %8s %9s %9s %9s\n", workload, "tool", "seconds", "of qeval", "peak MiB", "disk MiB")
	for _, job := range []string{whole, oneMore, compare, calibrate, quantizeJob + "Q4_K_M", quantizeJob + "IQ2_XXS"} {
		line := func(tool string, u usage) {
			fmt.Printf("%-18s %-13s %8.1f %8.2fx", job, tool, u.seconds, u.seconds/ours[job].seconds)
			// One more format is a share of other runs, so only its time is known.
			if job != oneMore {
				fmt.Printf(" %9d %9d", u.peak>>20, u.disk>>20)
			}
			fmt.Println()
		}
		line("qeval", ours[job])
		for _, tool := range []string{"ik_llama.cpp", "llama.cpp"} {
			if peer := peers[tool]; peer != nil {
				line(tool, peer[job])
			}
		}
	}
}
