package cmd

import (
	"github.com/spf13/cobra"

	"qeval/eval"
)

func init() { commands = append(commands, newCompare) }

func newCompare() *cobra.Command {
	var flags scoringFlags
	cmd := &cobra.Command{
		Use:   "compare REFERENCE CANDIDATE...",
		Short: "Measure any tool's files, or any engine's logits",
		Long: `Measure files that any tool made against their reference.

Each is a GGUF file, a Hugging Face folder, hf:OWNER/NAME or hf:OWNER/NAME/FILE.
A candidate may also be another engine's logits: the file that
llama-perplexity --kl-divergence-base writes, which gives the windows if --text
does not, or a .npy for the windows that qeval tokens writes.

Follow a candidate with ,label=NAME to name its row, and with ,bits=N to declare
the bits a weight of a method that saves its results as floats.`,
		Example: `  qeval compare model-f16.gguf model-Q4_K_M.gguf model-IQ4_XS.gguf
  qeval compare hf:openai-community/gpt2 runs/ours,label=ours,bits=3.25
  qeval compare model-f16.gguf cuda.kld vulkan.kld`,
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			flags.config.Kind, flags.config.Model, flags.config.Candidates = eval.KindCompare, args[0], args[1:]
			return flags.score(cmd)
		},
	}
	flags.register(cmd)
	return cmd
}
