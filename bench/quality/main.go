// Command quality has llama-perplexity score llama-quantize's files, and qeval's with error feedback
// in the same types, on each text that it is given. docs/feedback.md has the results.
package main

import (
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

var (
	qeval             = flag.String("qeval", "qeval", "the `program`")
	llama             = flag.String("llama", "", "`folder` of llama.cpp's programs")
	model             = flag.String("model", "", "GGUF `file` in f16")
	calibration       = flag.String("calibration", "", "text `file` that both tools calibrate on")
	calibrationChunks = flag.String("calibration-chunks", "32", "`windows` to calibrate on")
	chunks            = flag.String("chunks", "8", "`windows` of each text to score")
	presets           = flag.String("presets", "Q4_K_M,Q3_K_M,Q2_K,IQ2_XXS", "`list` of presets")
	embedding         = flag.String("embedding", "f16", "the embedding's `type`, or nothing for the preset's")
	threads           = flag.String("threads", "2", "`count` of threads")
	work              = flag.String("work", "", "`folder` for this model, calibration and embedding; the files in it are not made again")
)

func main() {
	flag.Parse()
	if *llama == "" || *model == "" || *calibration == "" || *work == "" || flag.NArg() == 0 {
		log.Fatal("give -llama, -model, -calibration, -work and some text files")
	}
	check(os.MkdirAll(*work, 0o777))
	names, logRatios := strings.Split(*presets, ","), make([]float64, flag.NArg())
	const line = "%-8s %-16s %10.5f %10.5f %6.2fx\n"
	fmt.Printf("%-8s %-16s %10s %10s %7s\n", "preset", "text", "llama.cpp", "feedback", "ratio")
	for _, preset := range names {
		theirs, baselines := theirFile(preset), []float64{}
		for _, text := range flag.Args() {
			baselines = append(baselines, divergence(theirs, text))
		}
		ours := ourFile(preset, theirs)
		for i, text := range flag.Args() {
			a, b := baselines[i], divergence(ours, text)
			fmt.Printf(line, preset, filepath.Base(text), a, b, b/a)
			logRatios[i] += math.Log(b / a)
		}
	}
	for i, text := range flag.Args() {
		fmt.Printf("geometric mean on %s: %.2fx\n", filepath.Base(text), math.Exp(logRatios[i]/float64(len(names))))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// once returns the path of a file in the work folder, after making it if it is not there.
func once(name string, write func(path string)) string {
	path, partial := filepath.Join(*work, name), filepath.Join(*work, "partial-"+name)
	if _, err := os.Stat(path); err != nil {
		write(partial)
		check(os.Rename(partial, path))
	}
	return path
}

func run(program string, args ...string) []byte {
	cmd := exec.Command(program, args...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		log.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	log.Printf("%.0f s of CPU: %s", (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds(), cmd)
	return output
}

func evaluate(program, model, text, windows string, args ...string) []byte {
	return run(filepath.Join(*llama, program), append(args, "-m", model, "-f", text, "-c", "512", "--chunks", windows, "-t", *threads)...)
}

func typeFlags() []string {
	if *embedding == "" {
		return nil
	}
	return []string{"--token-embedding-type", *embedding}
}

func theirFile(preset string) string {
	return once("llama-"+preset+".gguf", func(path string) {
		imatrix := once("imatrix.gguf", func(path string) {
			evaluate("llama-imatrix", *model, *calibration, *calibrationChunks, "--no-ppl", "-o", path)
		})
		run(filepath.Join(*llama, "llama-quantize"), append(typeFlags(), "--imatrix", imatrix, *model, path, preset, *threads)...)
	})
}

// ourFile must have the size of theirs, but for the metadata.
func ourFile(preset, theirs string) string {
	ours := once("feedback-"+preset+".gguf", func(path string) {
		run(*qeval, append([]string{
			"quantize", *model, "--format", "preset:" + preset, "--rounding", "feedback", "--output", path,
			"--calibration", *calibration, "--calibration-chunks", *calibrationChunks, "--threads", *threads,
		}, typeFlags()...)...)
	})
	const metadata = 4096
	if size(ours) > size(theirs)+metadata || size(theirs) > size(ours)+metadata {
		log.Fatalf("%s has %d bytes and %s has %d, so their types differ", theirs, size(theirs), ours, size(ours))
	}
	return ours
}

func size(path string) int64 {
	info, err := os.Stat(path)
	check(err)
	return info.Size()
}

func divergence(file, text string) float64 {
	windows := filepath.Base(text) + "-" + *chunks
	// The last window's line has the running mean.
	mean := regexp.MustCompile(`(?m)^ *` + regexp.QuoteMeta(*chunks) + `(?: +\S+ ± +\S+){2} +(\S+) ±`)
	report, err := os.ReadFile(once(filepath.Base(file)+"-"+windows+".log", func(path string) {
		logits := once(windows+".logits", func(path string) {
			evaluate("llama-perplexity", *model, text, *chunks, "--kl-divergence-base", path)
		})
		// On a busy machine, llama-perplexity can exit before it has printed its last lines.
		const mostTries = 4
		var report []byte
		for tries := 0; !mean.Match(report); tries++ {
			if tries == mostTries {
				log.Fatalf("llama-perplexity gave no divergence for %s on %s windows of %s:\n%s", file, *chunks, text, report)
			}
			report = evaluate("llama-perplexity", file, text, *chunks, "--kl-divergence-base", logits, "--kl-divergence")
		}
		check(os.WriteFile(path, report, 0o666))
	}))
	check(err)
	value, err := strconv.ParseFloat(string(mean.FindSubmatch(report)[1]), 64)
	check(err)
	return value
}
