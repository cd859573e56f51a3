//go:build linux

// Command quality has llama-perplexity score llama-quantize's files beside qeval's, on each text that
// it is given: with error feedback in the same types, and tuned to the same size.
// docs/feedback.md and docs/tune.md have the results.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"qeval/bench/internal/programs"
	"qeval/eval"
)

var (
	qeval             = flag.String("qeval", "qeval", "the `program`")
	llama             = flag.String("llama", "", "`folder` of llama.cpp's programs")
	preload           = flag.String("llama-preload", "", "`libraries` for its LD_PRELOAD, if its own are not built for this CPU")
	model             = flag.String("model", "", "GGUF `file` in f16")
	calibration       = flag.String("calibration", "", "text `file` that both tools calibrate on")
	calibrationChunks = flag.String("calibration-chunks", "32", "`windows` to calibrate on")
	chunks            = flag.String("chunks", "8", "`windows` of each text to score")
	presets           = flag.String("presets", "Q4_K_M,Q3_K_M,Q2_K,IQ2_XXS", "`list` of presets")
	methods           = flag.String("methods", "feedback,tune", "`list` of qeval's ways to make a file")
	embedding         = flag.String("embedding", "", "the embedding's `type` (default: the preset's)")
	threads           = flag.String("threads", "2", "`count` of threads")
	work              = flag.String("work", "", "`folder` for this model, calibration and embedding; the files in it are not made again")
)

var makers = map[string]func(preset, theirs string) string{"feedback": feedbackFile, "tune": tunedFile}

func main() {
	flag.Parse()
	if *llama == "" || *model == "" || *calibration == "" || *work == "" || flag.NArg() == 0 {
		log.Fatal("give -llama, -model, -calibration, -work and some text files")
	}
	programs.Check(os.MkdirAll(*work, 0o777))
	names := strings.Split(*presets, ",")
	// The baselines come first, so that -methods '' makes them alone.
	for _, preset := range names {
		for _, text := range flag.Args() {
			divergence(theirFile(preset), text)
		}
	}
	for method := range strings.FieldsFuncSeq(*methods, func(r rune) bool { return r == ',' }) {
		if makers[method] == nil {
			log.Fatalf("the methods are feedback and tune, not %s", method)
		}
		fmt.Printf("%-8s %-16s %10s %10s %7s\n", "preset", "text", "llama.cpp", method, "ratio")
		logRatios := make([]float64, flag.NArg())
		for _, preset := range names {
			theirs := theirFile(preset)
			ours := makers[method](preset, theirs)
			for i, text := range flag.Args() {
				a, b := divergence(theirs, text), divergence(ours, text)
				fmt.Printf("%-8s %-16s %10.5f %10.5f %6.3fx\n", preset, filepath.Base(text), a, b, b/a)
				logRatios[i] += math.Log(b / a)
			}
		}
		for i, text := range flag.Args() {
			fmt.Printf("%s, geometric mean on %s: %.3fx\n", method, filepath.Base(text), math.Exp(logRatios[i]/float64(len(names))))
		}
	}
}

// once returns the path of a file in the work folder, after making it if it is not there.
func once(name string, write func(path string)) string {
	path, partial := filepath.Join(*work, name), filepath.Join(*work, "partial-"+name)
	if _, err := os.Stat(path); err != nil {
		write(partial)
		programs.Check(os.Rename(partial, path))
	}
	return path
}

func runPeer(program string, args ...string) []byte {
	output, _ := programs.Run(*preload, filepath.Join(*llama, program), args...)
	return output
}

func runQeval(command string, args ...string) []byte {
	common := []string{command, *model, "--calibration", *calibration, "--calibration-chunks", *calibrationChunks, "--threads", *threads, "--quiet"}
	output, _ := programs.Run("", *qeval, append(common, args...)...)
	return output
}

func evaluate(program, model, text, windows string, args ...string) []byte {
	return runPeer(program, append(args, "-m", model, "-f", text, "-c", "512", "--chunks", windows, "-t", *threads)...)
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
		runPeer("llama-quantize", append(typeFlags(), "--imatrix", imatrix, *model, path, preset, *threads)...)
	})
}

// feedbackFile must have the size of theirs, but for the metadata.
func feedbackFile(preset, theirs string) string {
	ours := once("feedback-"+preset+".gguf", func(path string) {
		runQeval("quantize", append(typeFlags(), "--format", "preset:"+preset, "--rounding", "feedback", "--output", path)...)
	})
	const metadata = 4096
	if size(ours) > size(theirs)+metadata || size(theirs) > size(ours)+metadata {
		log.Fatalf("%s has %d bytes and %s has %d, so their types differ", theirs, size(theirs), ours, size(ours))
	}
	return ours
}

// tunedFile also prints tune's prediction, and its own check on the first text.
func tunedFile(preset, theirs string) string {
	name := "tuned-" + preset + ".gguf"
	ours := filepath.Join(*work, name)
	var tuning eval.Tuning
	programs.Check(json.Unmarshal(read(once(name+".json", func(path string) {
		printed := runQeval("tune", "--size", fmt.Sprint(size(theirs)), "--text", flag.Arg(0), "--chunks", *chunks, "--output", ours, "--json")
		programs.Check(os.WriteFile(path, printed, 0o666))
	})), &tuning))
	if size(ours) > size(theirs) {
		log.Fatalf("%s has %d bytes, and %s only %d", ours, size(ours), theirs, size(theirs))
	}
	mix := tuning.Mixtures[0]
	fmt.Printf("%-8s tune predicts %.5f, and checks", preset, mix.PredictedKLD)
	for _, name := range slices.Concat([]string{mix.Name}, mix.Presets) {
		row := tuning.Row(name)
		fmt.Printf(" %s %.5f (%.2f bits)", name, row.KLD.Value, row.TotalBitsPerWeight)
	}
	fmt.Println()
	return ours
}

func read(path string) []byte {
	data, err := os.ReadFile(path)
	programs.Check(err)
	return data
}

func size(path string) int64 {
	info, err := os.Stat(path)
	programs.Check(err)
	return info.Size()
}

func divergence(file, text string) float64 {
	windows := filepath.Base(text) + "-" + *chunks
	// The last window's line has the running mean.
	mean := regexp.MustCompile(`(?m)^ *` + regexp.QuoteMeta(*chunks) + `(?: +\S+ ± +\S+){2} +(\S+) ±`)
	report := read(once(filepath.Base(file)+"-"+windows+".log", func(path string) {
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
		programs.Check(os.WriteFile(path, report, 0o666))
	}))
	value, err := strconv.ParseFloat(string(mean.FindSubmatch(report)[1]), 64)
	programs.Check(err)
	return value
}
