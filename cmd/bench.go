package cmd

import (
	"strings"

	"github.com/spf13/cobra"

	"qeval/eval"
	"qeval/reports"
)

func init() { commands = append(commands, newBench) }

func newBench() *cobra.Command {
	var (
		config    eval.Config
		run       runFlags
		output    outputFlags
		benchstat bool
	)
	cmd := &cobra.Command{
		Use:   "bench [MODEL]",
		Short: "Check and time each format's kernels",
		Long: `Check and time each format's kernels: encoding, dequantization, and the product
with a vector of floats or of 8-bit values, in plain Go and in SIMD, in cache
and out of it.

The weights are random. With a MODEL, they have its matrices' shapes, and a
format may be a preset. A kernel that gives a wrong result is an error.`,
		Example: `  qeval bench --formats q4_k,iq4_xs,int4:g128,f16
  qeval bench --shape 14336x4096 --threads 8
  qeval bench model.gguf --formats q4_k_m,preset:iq2_xxs
  qeval bench --benchstat > new.txt`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config.Model = strings.Join(args, "")
			var results *eval.Results
			err := run.run(cmd, func(options eval.Options) (err error) {
				results, err = eval.Bench(cmd.Context(), config, options)
				return err
			})
			if err == nil {
				err = anyMeasured(results)
			}
			switch {
			case err != nil:
				return err
			case benchstat:
				return reports.Benchmarks(cmd.OutOrStdout(), results)
			}
			return output.emit(cmd, results)
		},
	}
	flags := cmd.Flags()
	registerFormats(cmd, &config)
	flags.StringVar(&config.Shape, "shape", "", "the matrix, as `ROWSxCOLUMNS` (default: "+eval.DefaultShape+")")
	flags.BoolVar(&benchstat, "benchstat", false, "print every sample in Go's benchmark format")
	run.registerTiming(cmd)
	output.register(cmd)
	cmd.MarkFlagsMutuallyExclusive("benchstat", "json")
	cmd.MarkFlagsMutuallyExclusive("benchstat", "out")
	return cmd
}
