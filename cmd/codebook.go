package cmd

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"qeval/eval"
	"qeval/metrics"
	"qeval/runners"
)

func init() { commands = append(commands, newCodebook) }

func newCodebook() *cobra.Command {
	var (
		config eval.Config
		run    runFlags
		output string
	)
	cmd := &cobra.Command{
		Use:   "codebook [MODEL] --output FILE",
		Short: "Learn 256 points for iq2_xxs from a model",
		Example: `  qeval codebook model.gguf --output points.json
  qeval sweep model.gguf --formats iq2_xxs,iq2_xxs:codebook=points.json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config.Model = strings.Join(args, "")
			var learned *runners.LearnedCodebook
			err := run.run(cmd, func(options eval.Options) (err error) {
				learned, err = eval.LearnCodebook(cmd.Context(), config, output, options)
				return err
			})
			if err != nil {
				return err
			}
			return printText(cmd, fmt.Sprintf(`Learned from %s weights of %s. The 256 points kept had %.1f%% of the uses.
Weighted relative RMSE on other rows: %s with them, %s with iq2_xxs's own.
Use them as the format iq2_xxs:codebook=%s`,
				humanize.Comma(int64(learned.Weights)), learned.Model, 100*learned.Share, weightedRMSE(learned.Learned), weightedRMSE(learned.Standard), output))
		},
	}
	requireOutput(cmd, &output)
	registerImportance(cmd, &config)
	run.register(cmd)
	return cmd
}

func weightedRMSE(sums metrics.WeightSums) string {
	if rmse := sums.Summary().WeightedRMSE; rmse != nil {
		return fmt.Sprintf("%.4f", *rmse)
	}
	return "undefined"
}
