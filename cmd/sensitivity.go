package cmd

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"qeval/eval"
	"qeval/reports"
)

func init() { commands = append(commands, newSensitivity) }

func newSensitivity() *cobra.Command {
	var (
		config eval.Config
		run    runFlags
		output outputFlags
		format string
	)
	cmd := &cobra.Command{
		Use:   "sensitivity [MODEL]",
		Short: "Measure the divergence that each tensor causes",
		Example: `  qeval sensitivity
  qeval sensitivity hf:openai-community/gpt2 --format q4_k_m \
    --activations int8 --out map`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := reports.CheckFolder(output.out); err != nil {
				return err
			}
			config.Model, config.Formats = strings.Join(args, ""), []string{format}
			var result *eval.Sensitivities
			err := run.run(cmd, func(options eval.Options) (err error) {
				result, err = eval.Sensitivity(cmd.Context(), config, options)
				return err
			})
			if err != nil {
				return err
			}
			result.Command = commandLine(cmd, result.Config.Kind)
			if output.out != "" {
				err = reports.WriteSensitivity(output.out, result)
			}
			if output.json {
				return errors.Join(err, printJSON(cmd, result))
			}
			return errors.Join(err, reports.Sensitivity(cmd.OutOrStdout(), result, output.Details))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&format, "format", eval.ProbeFormat, "measure the tensors of this `format`")
	flags.StringVar(&config.Activations, "activations", "", "`precision` of each changed tensor's inputs: full (default), or int8 as in llama.cpp's CPU back end")
	flags.BoolVar(&output.json, "json", false, "print JSON in place of the tables")
	flags.BoolVar(&output.Details, "details", false, "list every tensor")
	flags.StringVar(&output.out, "out", "", "write the JSON and a map in this `folder`")
	registerWindows(cmd, &config)
	flags.Lookup("chunks").Usage = "score the first `N` windows (default: 4 to 16, from all over the text)"
	flags.Lookup("context").Usage = "`tokens` in a window (default: 128)"
	registerImportance(cmd, &config)
	run.register(cmd)
	return cmd
}
