package cmd

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"qeval/eval"
)

func init() { commands = append(commands, newTokens) }

func newTokens() *cobra.Command {
	var (
		config eval.Config
		run    runFlags
		output string
	)
	cmd := &cobra.Command{
		Use:   "tokens [MODEL]",
		Short: "Write the windows that are scored, for another engine to run",
		Long: `Write the windows that are scored, for another engine to run.

Run each window from an empty context, save the logits as a .npy of shape
[windows, positions, vocabulary], and give that to qeval compare with the same
flags.`,
		Example: `  qeval tokens model.gguf --chunks 8 --output tokens.npy
  qeval compare model.gguf logits.npy --chunks 8`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config.Model = strings.Join(args, "")
			var windows [][]int32
			var text eval.Text
			err := run.run(cmd, func(options eval.Options) (err error) {
				windows, text, err = eval.Tokens(cmd.Context(), config, output, options)
				return err
			})
			for i := 0; err == nil && output == "" && i < len(windows); i++ {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Trim(fmt.Sprint(windows[i]), "[]"))
			}
			if err == nil && !run.quiet {
				say(cmd, "The shape is [%d, %d], from %s under the %s protocol. Logits at positions %d to %d are scored.",
					text.Windows, text.Context, text.Name, text.Protocol, text.Context-1-text.Tokens/text.Windows, text.Context-2)
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "write this `file`, a .npy of int32 (default: print a line for each window)")
	run.registerQuiet(cmd)
	registerWindows(cmd, &config)
	return cmd
}
