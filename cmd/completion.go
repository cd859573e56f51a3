package cmd

import (
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"qeval/codecs"
	"qeval/datasets"
	"qeval/eval"
	"qeval/internal/recipes"
	"qeval/reports"
)

func init() { commands = append(commands, newCompletion) }

func newCompletion() *cobra.Command {
	scripts := map[string]func(*cobra.Command, io.Writer) error{
		"bash":       func(root *cobra.Command, w io.Writer) error { return root.GenBashCompletionV2(w, true) },
		"fish":       func(root *cobra.Command, w io.Writer) error { return root.GenFishCompletion(w, true) },
		"zsh":        (*cobra.Command).GenZshCompletion,
		"powershell": (*cobra.Command).GenPowerShellCompletionWithDesc,
	}
	return &cobra.Command{
		Use:   "completion bash|zsh|fish|powershell",
		Short: "Print a script that completes commands, flags and formats",
		Long: `Print a script that completes commands, flags and formats.

Put your shell's line in its start-up file. Bash needs the package
bash-completion, and zsh needs compinit to have run.`,
		Example: `  source <(qeval completion bash)
  source <(qeval completion zsh)
  qeval completion fish | source
  qeval completion powershell | Out-String | Invoke-Expression`,
		ValidArgs: slices.Sorted(maps.Keys(scripts)),
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			var script strings.Builder
			if err := scripts[args[0]](cmd.Root(), &script); err != nil {
				return err
			}
			_, err := scriptFixes.WriteString(cmd.OutOrStdout(), script.String())
			return err
		},
	}
}

// scriptFixes mend two faults of cobra 1.10's scripts. Bash's escapes a comma, and then repeats what stands
// before a colon in a list. Fish's takes a word such as --formats=q4_k for an option of its own.
var scriptFixes = strings.NewReplacer(
	`__qeval_handle_special_char "$cur" :`, `COMPREPLY=("${COMPREPLY[@]//\\,/,}"); __qeval_handle_special_char "$cur" :`,
	`string split --max 1 \t $`, `string split --max 1 -- \t $`,
)

// addCompletions goes by flags' names, which mean the same in every command.
func addCompletions(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		// It fails only for a flag that is missing, or has a function already.
		_ = cmd.RegisterFlagCompletionFunc(flag.Name, completionOf(cmd.Name(), flag))
	})
}

func completionOf(command string, flag *pflag.Flag) cobra.CompletionFunc {
	switch flag.Name {
	case "formats":
		if command == "tune" {
			return completeList(codecNames, codecs.Families)
		}
		return completeList(recipeNames, groupNames)
	case "format":
		switch command {
		case "quantize":
			return completeList(fileFormatNames)
		case "export":
			return oneOf("pow2:int16", "pow2:int16:round", "pow2:int8", "pow2:int8:round")
		}
		return completeList(recipeNames)
	case "tensor-type":
		return completeList()
	case "token-embedding-type", "output-tensor-type":
		return completeList(ggufCodecNames)
	case "columns", "sort":
		return completeList(func() []string { return reports.ColumnKeys() })
	case "margin", "min", "max":
		return completeMetric
	case "protocol":
		return oneOf(string(datasets.LlamaCpp), string(datasets.GPTQ))
	case "activations":
		return oneOf("full", "int8")
	case "rounding":
		return oneOf(eval.RoundNearest, eval.RoundFeedback)
	case "shard":
		return oneOf("auto")
	case "text", "calibration":
		return completeText
	}
	switch placeholder, _ := pflag.UnquoteUsage(flag); placeholder {
	case "file":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case "folder":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	}
	return cobra.NoFileCompletions
}

func oneOf(values ...string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return startingWith(typed, values), cobra.ShellCompDirectiveNoFileComp
	}
}

// openEnded leaves the cursor after a word, which a comma or an option may follow.
const openEnded = cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace

// completeList completes the last item of a list from the sources, or else the codec of its last rule.
func completeList(sources ...func() []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		cut := strings.LastIndexAny(typed, ",=") + 1
		before, item := typed[:cut], typed[cut:]
		var names []string
		for _, source := range sources {
			names = append(names, source()...)
		}
		if path, ok := strings.CutPrefix(item, "recipe:"); ok {
			names = prefixed("recipe:", filesFrom(path))
		} else if strings.HasSuffix(before, "codebook=") || strings.HasSuffix(before, "exponents=") {
			names = filesFrom(item)
		} else if strings.HasSuffix(before, "=") {
			names = append(codecNames(), "stored")
		}
		names = startingWith(item, names)
		// Until it is typed, a prefix stands for all that follow it.
		for i, name := range names {
			for _, prefix := range []string{"blocks:", "preset:"} {
				if strings.HasPrefix(name, prefix) && len(item) < len(prefix) {
					names[i] = prefix
				}
			}
		}
		slices.Sort(names)
		return prefixed(before, slices.Compact(names)), openEnded
	}
}

// filesFrom serves paths inside a word, which a shell does not complete.
func filesFrom(start string) []string {
	paths, _ := filepath.Glob(start + "*")
	return paths
}

func completeMetric(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	names := []string{"reference_perplexity="}
	for _, metric := range eval.Metrics() {
		names = append(names, metric.Key+"=")
	}
	return startingWith(typed, names), openEnded
}

// completeText leaves the word to the shell while any file matches it.
func completeText(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	if typed == "" || len(filesFrom(typed)) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return startingWith(typed, []string{"wikitext2", "wikitext2:valid"}), cobra.ShellCompDirectiveDefault
}

func startingWith(start string, names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, start) })
}

func prefixed(prefix string, names []string) (words []string) {
	for _, name := range names {
		words = append(words, prefix+name)
	}
	return words
}

func codecNames() (names []string) {
	for _, codec := range codecs.All() {
		names = append(names, codec.Info().Name)
	}
	return names
}

func ggufCodecNames() (names []string) {
	for _, codec := range codecs.All() {
		if _, ok := codecs.GGMLType(codec); ok {
			names = append(names, codec.Info().Name)
		}
	}
	return names
}

func groupNames() []string { return append(codecs.Families(), "all", "presets") }

// recipeNames are the spellings of one format, without rules.
func recipeNames() []string {
	return spellings(codecNames(), func(recipes.Recipe) error { return nil })
}

// fileFormatNames are those that quantize takes.
func fileFormatNames() []string { return spellings(ggufCodecNames(), recipes.Recipe.CheckUnambiguous) }

// spellings tries the codecs and the presets under each prefix, and keeps what parses and passes the check.
func spellings(codecNames []string, check func(recipes.Recipe) error) []string {
	presets, _ := eval.Presets()
	bare := slices.Concat(codecNames, presets)
	names := slices.DeleteFunc(slices.Concat(bare, prefixed("blocks:", codecNames), prefixed("preset:", bare)), func(name string) bool {
		recipe, err := recipes.Parse(name)
		return err != nil || check(recipe) != nil
	})
	return append(names, "recipe:", "stored")
}
