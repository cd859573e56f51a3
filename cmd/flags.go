package cmd

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"qeval/eval"
)

// runFlags say how a run is done, whatever it is.
type runFlags struct {
	threads        int
	memory, shard  string
	noCache, quiet bool
}

func (f *runFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVar(&f.threads, "threads", 0, "use `N` threads (default: every core)")
	flags.StringVar(&f.memory, "memory", "", "hold at most this `size` of hidden states and covariances, such as 2GiB (default: an eighth of memory)")
	flags.BoolVar(&f.noCache, "no-cache", false, "neither read nor write the cache")
	f.registerQuiet(cmd)
}

// registerTiming is register for commands that time, which take one thread unless told otherwise.
func (f *runFlags) registerTiming(cmd *cobra.Command) {
	f.noCache = true
	cmd.Flags().IntVar(&f.threads, "threads", 0, "multiply on `N` threads (default: 1)")
	f.registerQuiet(cmd)
}

func (f *runFlags) registerQuiet(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.quiet, "quiet", false, "show no progress")
}

// registerShard is for the commands whose rows can be shared out.
func (f *runFlags) registerShard(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.shard, "shard", "", "run part `I/N` of the rows, or with auto the part of this Slurm array task")
}

// run calls work with the flags' options, and shows its progress meanwhile.
func (f *runFlags) run(cmd *cobra.Command, work func(eval.Options) error) (err error) {
	const mostThreads = 4096
	if f.threads < 0 || f.threads > mostThreads {
		return fmt.Errorf("--threads must be from 1 to %d", mostThreads)
	}
	options := eval.Options{Threads: f.threads, Stdin: cmd.InOrStdin()}
	if f.memory != "" {
		bytes, err := humanize.ParseBytes(f.memory)
		if options.Memory = int64(bytes); err != nil || options.Memory <= 0 {
			return fmt.Errorf("--memory is %q; give a size such as 2GiB", f.memory)
		}
	}
	if options.Shard, options.Shards, err = parseShard(f.shard); err != nil {
		return err
	}
	if !f.noCache {
		if options.Cache, err = eval.DefaultCache(); err != nil {
			return err
		}
	}
	if !f.quiet {
		display := newProgress(cmd.ErrOrStderr(), isTerminal(cmd.ErrOrStderr()))
		defer display.close()
		options.Progress = display.show
	}
	return work(options)
}

func parseShard(text string) (index, count int, err error) {
	switch text {
	case "":
		return 0, 0, nil
	case "auto":
		return slurmShard()
	}
	before, after, _ := strings.Cut(text, "/")
	index, _ = strconv.Atoi(before)
	count, _ = strconv.Atoi(after)
	if index < 1 || index > count {
		return 0, 0, fmt.Errorf("--shard is %q; give I/N with I from 1 to N, or auto", text)
	}
	return index, count, nil
}

// slurmShard takes an array that starts at 0 or 1 and has no gaps. Any other is likely
// a part of one, submitted again, whose rows would be shared out differently.
func slurmShard() (index, count int, err error) {
	var task [4]int
	for i, name := range []string{"ID", "MIN", "MAX", "COUNT"} {
		if task[i], err = strconv.Atoi(os.Getenv("SLURM_ARRAY_TASK_" + name)); err != nil {
			return 0, 0, fmt.Errorf("--shard auto needs a Slurm array, and SLURM_ARRAY_TASK_%s is not set", name)
		}
	}
	id, first, last, count := task[0], task[1], task[2], task[3]
	if first > 1 || last-first+1 != count {
		return 0, 0, errors.New("--shard auto needs an array such as 0-7 or 1-8; for any other, give --shard I/N")
	}
	return id - first + 1, count, nil
}

func registerFormats(cmd *cobra.Command, config *eval.Config) {
	cmd.Flags().StringSliceVar(&config.Formats, "formats", nil,
		"`list` of formats, families or all, with commas (default: "+strings.Join(eval.DefaultFormats(), ", ")+")")
}

func registerRounding(cmd *cobra.Command, config *eval.Config) {
	cmd.Flags().StringVar(&config.Rounding, "rounding", "", "`way` to round: nearest (default), or feedback, which is slower and loses less")
}

// requireOutput is for the commands whose whole work is one file.
func requireOutput(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVarP(path, "output", "o", "", "write this `file`")
	_ = cmd.MarkFlagRequired("output")
}

// registerText adds the flags that choose what is scored.
func registerText(cmd *cobra.Command, config *eval.Config) {
	registerWindows(cmd, config)
	flags := cmd.Flags()
	flags.StringArrayVar(&config.Tasks, "tasks", nil, "also answer the multiple-choice or last-word tasks in this `file`; may be repeated")
	flags.IntVar(&config.TaskItems, "task-items", 0, "answer the first `N` tasks of each file (default: all)")
}

// registerWindows adds the flags that choose the windows.
func registerWindows(cmd *cobra.Command, config *eval.Config) {
	flags := cmd.Flags()
	flags.StringArrayVar(&config.Text, "text", nil, "score this `file` of text or JSON Lines, - or wikitext2; may be repeated (default: built in)")
	flags.IntVar(&config.Chunks, "chunks", 0, "score the first `N` windows (default: all)")
	flags.IntVar(&config.Context, "context", 0, "`tokens` in a window (default: 512, or 2048 under gptq)")
	flags.StringVar(&config.Protocol, "protocol", "", "`name` of the way to cut and score windows: llama.cpp (default) or gptq")
	registerParseSpecial(cmd, config)
}

func registerParseSpecial(cmd *cobra.Command, config *eval.Config) {
	cmd.Flags().BoolVar(&config.ParseSpecial, "parse-special", false, "read special tokens in the text, as chat transcripts need")
}

// registerImportance adds the flags that say where importance comes from.
func registerImportance(cmd *cobra.Command, config *eval.Config) {
	flags := cmd.Flags()
	flags.StringArrayVar(&config.Calibration, "calibration", nil, "collect importance from this `file`; may be repeated (default: built in)")
	flags.IntVar(&config.CalibrationChunks, "calibration-chunks", 0, "calibrate on the first `N` windows (default: up to 16,384 tokens)")
	flags.StringVar(&config.Imatrix, "imatrix", "", "take importance from this `file` of llama.cpp's, GGUF or .dat")
}
