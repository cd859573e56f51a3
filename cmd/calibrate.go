package cmd

import (
	"strings"

	"github.com/spf13/cobra"

	"qeval/eval"
)

func init() { commands = append(commands, newCalibrate) }

func newCalibrate() *cobra.Command {
	var (
		config eval.Config
		run    runFlags
		output string
	)
	cmd := &cobra.Command{
		Use:   "calibrate [MODEL] --output FILE",
		Short: "Write an importance matrix that llama.cpp also reads",
		Example: `  qeval calibrate model.gguf --output imatrix.gguf
  qeval calibrate hf:openai-community/gpt2 --calibration wikitext2:valid \
    --calibration-chunks 32 --output imatrix.gguf`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config.Model = strings.Join(args, "")
			var text eval.Text
			err := run.run(cmd, func(options eval.Options) (err error) {
				text, err = eval.Calibrate(cmd.Context(), config, output, options)
				return err
			})
			if err == nil {
				say(cmd, "Wrote %s from %d windows of %d tokens of %s.", output, text.Windows, text.Context, text.Name)
			}
			if err == nil && text.DroppedBytes > 0 {
				say(cmd, "%d bytes that the vocabulary lacks were dropped.", text.DroppedBytes)
			}
			return err
		},
	}
	requireOutput(cmd, &output)
	flags := cmd.Flags()
	flags.StringArrayVar(&config.Calibration, "calibration", nil, "read this `file`, - or wikitext2:valid; may be repeated (default: built in)")
	flags.IntVar(&config.CalibrationChunks, "calibration-chunks", 0, "read the first `N` windows (default: all)")
	// There is only one text here, so the names that a sweep has for its own will do too.
	flags.Var(flags.Lookup("calibration").Value, "text", "the same as --calibration: a `file`")
	flags.Var(flags.Lookup("calibration-chunks").Value, "chunks", "the same as --calibration-chunks `N`")
	flags.IntVar(&config.Context, "context", 0, "`tokens` in a window (default: 512)")
	registerParseSpecial(cmd, &config)
	run.register(cmd)
	return cmd
}
