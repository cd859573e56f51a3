package cmd

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"qeval/eval"
	"qeval/reports"
)

func init() { commands = append(commands, newTune) }

func newTune() *cobra.Command {
	var (
		config  eval.TuneConfig
		budgets budgetFlags
		run     runFlags
		output  outputFlags
	)
	cmd := &cobra.Command{
		Use:   "tune [MODEL] --size BYTES | --bpw N | --max-kld X",
		Short: "Choose each tensor's type, for the least loss within a budget",
		Long: `Choose each tensor's type, for the least loss within a budget.

It tunes on the calibration text, and checks the result on --text, beside the
presets of nearest size. Each budget may be a list, which draws the whole front.`,
		Example: `  qeval tune hf:HuggingFaceTB/SmolLM2-135M-Instruct --size 100MB -o smol.gguf
  qeval tune model.gguf --bpw 3,4,5 --recipe mix.txt --out front
  qeval tune model.gguf --max-kld 0.02 --formats k-quants,q8_0`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			config.Model = strings.Join(args, "")
			if config.Budgets, err = budgets.parse(); err != nil {
				return err
			}
			if !run.quiet {
				config.Announce = func(d time.Duration) {
					say(cmd, "This takes about %v, less whatever the cache holds from an earlier run.", max(d.Round(time.Second), time.Second))
				}
			}
			var result *eval.Tuning
			if err := run.run(cmd, func(options eval.Options) (err error) {
				result, err = eval.Tune(cmd.Context(), config, options)
				return err
			}); err != nil {
				return err
			}
			if result.Command = commandLine(cmd, result.Config.Kind); output.out != "" {
				err = reports.Write(output.out, []*eval.Results{result.Results}, output.Options)
			}
			if output.json {
				return errors.Join(err, printJSON(cmd, result))
			}
			return errors.Join(err, reports.Tuning(cmd.OutOrStdout(), result, output.Options))
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&budgets.sizes, "size", nil, "the whole file's largest `size`, such as 4GB or 3.5GiB")
	flags.StringSliceVar(&budgets.bits, "bpw", nil, "the most `bits` a weight, over all tensors")
	flags.StringSliceVar(&budgets.klds, "max-kld", nil, "the most KL `divergence`, for which the smallest mixture is found")
	flags.StringVarP(&config.Output, "output", "o", "", "write the GGUF to this `file`")
	flags.StringVar(&config.Recipe, "recipe", "", "write the types to this `file`, for sweep, quantize or llama-quantize --tensor-type-file")
	flags.StringSliceVar(&config.Formats, "formats", nil, "`list` of codecs or families to choose from (default: those that llama.cpp loads)")
	flags.StringVar(&config.Activations, "activations", "", "`precision` of the engine's activations: int8 (default), as in llama.cpp's CPU back end, or full")
	flags.StringVar(&config.Rounding, "rounding", "", "`way` to round: feedback (default), or nearest, as llama-quantize does")
	registerWindows(cmd, &config.Config)
	flags.Lookup("chunks").Usage = "check on the first `N` windows (default: 16, from all over the text)"
	registerImportance(cmd, &config.Config)
	run.register(cmd)
	output.register(cmd)
	return cmd
}

type budgetFlags struct{ sizes, bits, klds []string }

func (f budgetFlags) parse() (budgets []eval.Budget, err error) {
	for _, text := range f.sizes {
		bytes, err := humanize.ParseBytes(strings.TrimSpace(text))
		if err != nil || int64(bytes) <= 0 {
			return nil, fmt.Errorf("--size has %q; give a size such as 4GB or 3.5GiB, with commas only between sizes", text)
		}
		budgets = append(budgets, eval.Budget{FileBytes: int64(bytes)})
	}
	for i, text := range slices.Concat(f.bits, f.klds) {
		number, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		switch {
		case err != nil || number <= 0:
			return nil, fmt.Errorf("a budget must be a positive number, not %q", text)
		case i < len(f.bits):
			budgets = append(budgets, eval.Budget{BitsPerWeight: number})
		default:
			budgets = append(budgets, eval.Budget{KLD: number})
		}
	}
	return budgets, nil
}
