package cmd

import (
	"strings"

	"github.com/spf13/cobra"

	"qeval/codecs"
	"qeval/eval"
	"qeval/reports"
)

func init() { commands = append(commands, newFormats) }

func newFormats() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "formats [FORMAT|FAMILY]...",
		Short: "List the codecs, with their bits, block, family and origin",
		Example: `  qeval formats
  qeval formats int4:g64:asym papers`,
		ValidArgsFunction: completeList(codecNames, codecs.Families),
		RunE: func(cmd *cobra.Command, args []string) error {
			formats, err := eval.Formats(strings.FieldsFunc(strings.Join(args, ","), func(r rune) bool { return r == ',' })...)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd, formats)
			}
			var presets []string
			if len(args) == 0 {
				if presets, err = eval.Presets(); err != nil {
					return err
				}
			}
			return reports.Formats(cmd.OutOrStdout(), formats, presets)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the list as JSON")
	return cmd
}
