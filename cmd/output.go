package cmd

import (
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"qeval/eval"
	"qeval/reports"
)

// outputFlags choose where results go, and how they look.
type outputFlags struct {
	json bool
	out  string
	reports.Options
}

// register adds the flags. It checks them in the command's PreRunE, before any long work.
func (o *outputFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.BoolVar(&o.json, "json", false, "print the results file in place of the table")
	flags.StringVar(&o.out, "out", "", "write the results, tables, plots and a page in this `folder`")
	flags.StringSliceVar(&o.Columns, "columns", nil, "the table's `columns`, such as name,file_gib,kld,top1")
	flags.StringVar(&o.Sort, "sort", "", "order rows by this `column`, descending after a - (default: size)")
	flags.BoolVar(&o.Details, "details", false, "print every table: quantiles, worst tokens, errors by tensor")
	flags.BoolVar(&o.Wide, "wide", false, "size plots for two columns of a page")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if err := o.Check(); err != nil || o.out == "" {
			return err
		}
		return reports.CheckFolder(o.out)
	}
}

// emit records the command line in the results of a run, and puts them out.
func (o *outputFlags) emit(cmd *cobra.Command, results *eval.Results) error {
	results.Command = commandLine(cmd, results.Kind)
	return o.emitAll(cmd, []*eval.Results{results})
}

// emitAll writes the folder even if printing fails, and prints even if the folder does.
func (o *outputFlags) emitAll(cmd *cobra.Command, all []*eval.Results) error {
	var err error
	if o.out != "" {
		err = reports.Write(o.out, all, o.Options)
	}
	if !o.json {
		return errors.Join(err, reports.Terminal(cmd.OutOrStdout(), all, o.Options))
	}
	for _, results := range all {
		err = errors.Join(err, results.WriteJSON(cmd.OutOrStdout()))
	}
	return err
}

func printText(cmd *cobra.Command, text string) error {
	_, err := io.WriteString(cmd.OutOrStdout(), reports.Message(text, true))
	return err
}

func printJSON(cmd *cobra.Command, value any) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// incidentalFlags cannot change results, but for the threads of a bench. They are left out of the
// recorded command, so that equal runs, and the merged shards of one, give equal files.
var incidentalFlags = []string{"json", "out", "columns", "sort", "details", "wide", "threads", "shard", "no-cache", "memory", "quiet", "keep"}

func commandLine(cmd *cobra.Command, kind eval.Kind) []string {
	words := append(strings.Fields(cmd.CommandPath()), cmd.Flags().Args()...)
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		name, value := "--"+flag.Name, flag.Value.String()
		switch {
		case slices.Contains(incidentalFlags, flag.Name) && (flag.Name != "threads" || kind != eval.KindBench):
		case flag.Value.Type() == "stringSlice":
			// It prints as a line of CSV in brackets, and reads one.
			words = append(words, name, value[1:len(value)-1])
		case flag.NoOptDefVal == "":
			// A flag that was repeated has a line, or an item, for each time.
			items := strings.Split(value, "\n")
			if list, ok := flag.Value.(pflag.SliceValue); ok {
				items = list.GetSlice()
			}
			for _, item := range items {
				words = append(words, name, item)
			}
		case flag.NoOptDefVal == value:
			words = append(words, name)
		default:
			words = append(words, name+"="+value)
		}
	})
	return words
}
