package cmd

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"qeval/eval"
)

func init() { commands = append(commands, newTensors) }

func newTensors() *cobra.Command {
	var (
		config eval.Config
		run    runFlags
		output outputFlags
	)
	cmd := &cobra.Command{
		Use:   "tensors [PATH]",
		Short: "Measure each format's weight error alone, on any model or array",
		Long: `Measure each format's weight error alone, on any model or array.

PATH is a GGUF, safetensors, .npy or .npz file, a folder of them, or
hf:OWNER/NAME. Without one, a small built-in model is used.
--details lists each tensor.`,
		Example: `  qeval tensors model.gguf --formats q4_k,iq4_xs,nf4,int4:g128:asym
  qeval tensors hf:openai-community/gpt2 --imatrix imatrix.gguf --details
  qeval tensors weights.npz --formats all --out report`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config.Model = strings.Join(args, "")
			var results *eval.Results
			err := run.run(cmd, func(options eval.Options) (err error) {
				results, err = eval.Tensors(cmd.Context(), config, options)
				return err
			})
			if err != nil {
				return err
			}
			return cmp.Or(output.emit(cmd, results), anyMeasured(results))
		},
	}
	registerFormats(cmd, &config)
	cmd.Flags().StringVar(&config.Imatrix, "imatrix", "", "encode and weigh errors with the importance in this `file`, GGUF or .dat")
	run.register(cmd)
	run.registerShard(cmd)
	output.register(cmd)
	return cmd
}
