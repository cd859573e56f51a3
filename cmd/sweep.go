package cmd

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"qeval/eval"
)

func init() { commands = append(commands, newSweep) }

func newSweep() *cobra.Command {
	var flags scoringFlags
	cmd := &cobra.Command{
		Use:   "sweep [MODEL]",
		Short: "Store a model in each format, and measure what each loses",
		Long: `Store a model in each format, and measure what each loses.

MODEL is a GGUF file, a Hugging Face folder or hf:OWNER/NAME[@REV].
Without one, a small built-in model is used.`,
		Example: `  qeval sweep
  qeval sweep hf:openai-community/gpt2 --text wikitext2 --chunks 32 --out report
  qeval sweep model.gguf --formats q4_k_m,preset:iq4_xs,int4:g128:asym`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			flags.config.Kind, flags.config.Model = eval.KindSweep, strings.Join(args, "")
			return flags.score(cmd)
		},
	}
	registerFormats(cmd, &flags.config)
	cmd.Flags().StringVar(&flags.keep, "keep", "", "save each format's GGUF in this `folder`")
	cmd.Flags().BoolVar(&flags.config.Speed, "speed", false, "also time each format's matvec at the model's shapes")
	registerImportance(cmd, &flags.config)
	registerRounding(cmd, &flags.config)
	flags.register(cmd)
	return cmd
}

// scoringFlags are what sweep and compare share.
type scoringFlags struct {
	config eval.Config
	keep   string
	run    runFlags
	output outputFlags
}

func (f *scoringFlags) register(cmd *cobra.Command) {
	registerText(cmd, &f.config)
	cmd.Flags().StringVar(&f.config.Activations, "activations", "", "`precision` of candidates' activations: full (default), or int8 as in llama.cpp's CPU back end")
	f.run.register(cmd)
	f.run.registerShard(cmd)
	f.output.register(cmd)
}

func (f *scoringFlags) score(cmd *cobra.Command) error {
	var results *eval.Results
	err := f.run.run(cmd, func(options eval.Options) (err error) {
		options.Keep = f.keep
		results, err = eval.Run(cmd.Context(), f.config, options)
		return err
	})
	if results == nil {
		return err
	}
	if err != nil {
		// Print the finished rows, but keep them from replacing a whole report.
		f.output.out = ""
	}
	err = errors.Join(err, f.output.emit(cmd, results))
	return cmp.Or(err, anyMeasured(results))
}

// anyMeasured makes an error of results whose rows all failed.
func anyMeasured(results *eval.Results) error {
	if len(results.Rows) == 0 || slices.ContainsFunc(results.Rows, func(row eval.Row) bool { return row.Error == "" }) {
		return nil
	}
	return errors.New("no row could be measured: " + results.Rows[0].Error)
}
