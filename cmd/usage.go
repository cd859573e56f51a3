package cmd

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addHelp fits the help in 80 columns, and makes an unknown topic or flag an error that says what was likely meant.
func addHelp(root *cobra.Command) {
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", ".FlagUsagesWrapped 80 "))
	root.SetFlagErrorFunc(suggestFlag)
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Example = "  qeval help sweep"
	help.Args = func(_ *cobra.Command, topic []string) error {
		_, _, err := root.Find(topic)
		return err
	}
}

func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	typed := unknown.GetSpecifiedName()
	if oneDash := unknown.GetSpecifiedShortnames(); oneDash != "" {
		typed, _, _ = strings.Cut(oneDash, "=")
	}
	// Cobra suggests only commands, so each flag poses as one.
	flags := &cobra.Command{SuggestionsMinimumDistance: min(2, len(typed)/3)}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		posing := &cobra.Command{Use: flag.Name, Run: func(*cobra.Command, []string) {}}
		if strings.HasPrefix(typed, flag.Name) {
			posing.SuggestFor = []string{typed}
		}
		flags.AddCommand(posing)
	})
	if near := slices.Compact(flags.SuggestionsFor(typed)); len(near) > 0 {
		return fmt.Errorf("%w (did you mean --%s?)", err, strings.Join(near, " or --"))
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}

// checkUsage adds the checks that every command makes of what was typed.
func checkUsage(cmd *cobra.Command) {
	own := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		err := errors.Join(refuseEmpty(cmd, args), refuseStrayFormat(cmd, args))
		if err == nil && own != nil {
			if err = own(cmd, args); err != nil {
				err = fmt.Errorf("%w\nUsage: %s", err, cmd.UseLine())
			}
		}
		return err
	}
}

// refuseEmpty catches a shell variable that is not set, which would otherwise mean the default,
// and so measure the built-in model in place of the user's.
func refuseEmpty(cmd *cobra.Command, args []string) (err error) {
	if i := slices.Index(args, ""); i >= 0 {
		return fmt.Errorf("argument %d is empty; give a value, or leave it out", i+1)
	}
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		empty := flag.Value.Type() == "string" && flag.Value.String() == ""
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			empty = strings.Join(list.GetSlice(), "") == ""
		}
		if empty {
			err = fmt.Errorf("--%s is empty; give a value, or leave it out", flag.Name)
		}
	})
	return err
}

// refuseStrayFormat catches a list with spaces, whose second format would be taken for the model.
func refuseStrayFormat(cmd *cobra.Command, args []string) error {
	if cmd.Flag("formats") == nil {
		return nil
	}
	for _, arg := range args {
		first, _, _ := strings.Cut(strings.ToLower(arg), ",")
		if _, err := os.Stat(arg); err != nil && slices.Contains(slices.Concat(recipeNames(), groupNames()), first) {
			return fmt.Errorf("%s is a format, not a file; give --formats one list, with commas and no spaces", first)
		}
	}
	return nil
}
