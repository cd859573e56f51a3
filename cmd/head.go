package cmd

import (
	"strings"

	"github.com/spf13/cobra"

	"qeval/eval"
	"qeval/reports"
)

func init() { commands = append(commands, newHead) }

func newHead() *cobra.Command {
	var (
		config  eval.Config
		run     runFlags
		rescore []int
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "head [MODEL]",
		Short: "Measure the recall and speed of a two-stage BITNET_PLANES head",
		Long: `Measure the recall and speed of a two-stage BITNET_PLANES head, against an
f16 one.

Four planes score every token, and the best are scored again with all eight.
The inputs are the model's own hidden states. With --shape, head and inputs are
random.`,
		Example: `  qeval head hf:HuggingFaceTB/SmolLM2-135M-Instruct --rescore 40,200,0
  qeval head --shape 128256x2560`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config.Model = strings.Join(args, "")
			var results *eval.HeadResults
			err := run.run(cmd, func(options eval.Options) (err error) {
				results, err = eval.Head(cmd.Context(), config, rescore, options)
				return err
			})
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd, results)
			}
			return reports.Head(cmd.OutOrStdout(), results)
		},
	}
	flags := cmd.Flags()
	flags.IntSliceVar(&rescore, "rescore", []int{200, 0}, "`counts` of rows to score again; 0 is all that the error bound leaves")
	flags.StringVar(&config.Shape, "shape", "", "use a random head of `ROWSxCOLUMNS` in place of a model")
	flags.BoolVar(&asJSON, "json", false, "print the results as JSON")
	registerWindows(cmd, &config)
	flags.Lookup("chunks").Usage = "take the hidden states of the first `N` windows (default: 1)"
	run.registerTiming(cmd)
	return cmd
}
