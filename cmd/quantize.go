package cmd

import (
	"strings"

	"github.com/spf13/cobra"

	"qeval/eval"
	"qeval/reports"
)

func init() { commands = append(commands, newQuantize) }

func newQuantize() *cobra.Command {
	var (
		config eval.QuantizeConfig
		run    runFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "quantize [MODEL] --format FORMAT --output FILE",
		Short: "Write a quantized GGUF that llama.cpp runs",
		Example: `  qeval quantize hf:HuggingFaceTB/SmolLM2-135M-Instruct --format q4_k_m \
    --output smol.gguf
  qeval quantize model.gguf --format preset:iq2_xxs --imatrix imatrix.gguf \
    --output small.gguf
  qeval quantize model.gguf --format q4_k_m+attn_v@first4=q8_0 --dry-run`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			config.Model = strings.Join(args, "")
			var result *eval.Quantization
			err := run.run(cmd, func(options eval.Options) (err error) {
				result, err = eval.Quantize(cmd.Context(), config, options)
				return err
			})
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(cmd, result)
			}
			return reports.Quantization(cmd.OutOrStdout(), result, config.DryRun)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Format, "format", "", "the `format`: a preset, blocks:CODEC or recipe:FILE, with any +PATTERN=CODEC after it")
	_ = cmd.MarkFlagRequired("format")
	flags.StringVarP(&config.Output, "output", "o", "", "write this `file`")
	flags.BoolVar(&config.DryRun, "dry-run", false, "list each matrix's type and size, and write nothing")
	flags.BoolVar(&asJSON, "json", false, "print the types and sizes as JSON")

	ruleFlag := func(name, prefix, usage string) {
		flags.Func(name, usage, func(value string) error {
			config.Rules = append(config.Rules, prefix+value)
			return nil
		})
	}
	ruleFlag("tensor-type", "", "add the rule `PATTERN=CODEC`; may be repeated, and the first match wins")
	ruleFlag("tensor-type-file", "recipe:", "add the rules in this `file`")
	ruleFlag("token-embedding-type", "embedding=", "store the embedding in this `codec`")
	ruleFlag("output-tensor-type", "head=", "store the head in this `codec`")

	registerImportance(cmd, &config.Config)
	registerRounding(cmd, &config.Config)
	flags.BoolVar(&config.NoImportance, "no-importance", false, "encode without importance")
	flags.IntVar(&config.Context, "context", 0, "`tokens` in a window of calibration (default, and at most: 512)")
	registerParseSpecial(cmd, &config.Config)
	run.register(cmd)
	return cmd
}
