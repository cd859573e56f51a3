package cmd

import (
	"github.com/spf13/cobra"

	"qeval/eval"
)

func init() { commands = append(commands, newReport) }

func newReport() *cobra.Command {
	var output outputFlags
	cmd := &cobra.Command{
		Use:   "report RESULTS.json...",
		Short: "Merge results files, and render them as tables, plots and a page",
		Long: `Report merges the shards of a run, joins the rows that share a reference and a
text, and sets different models side by side. With --out it writes Markdown,
CSV, LaTeX, an HTML page, and plots in SVG, PDF and PNG.`,
		Example: `  qeval report shard-*.json --out report
  qeval report sweep.json compare.json --columns name,file_gib,kld --sort kld`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			parts := make([]*eval.Results, len(paths))
			for i, path := range paths {
				var err error
				if parts[i], err = eval.ReadResults(path); err != nil {
					return err
				}
			}
			merged, err := eval.Merge(parts...)
			if err != nil {
				return err
			}
			return output.emitAll(cmd, merged)
		},
	}
	output.register(cmd)
	return cmd
}
