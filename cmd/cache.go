package cmd

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"qeval/eval"
)

func init() { commands = append(commands, newCache) }

func newCache() *cobra.Command {
	return &cobra.Command{
		Use:   "cache [show|clear]",
		Short: "Show or clear the cache of calibrations, references and rows",
		Long: `Show or clear the cache of calibrations, references and rows.

QEVAL_CACHE moves it, and QEVAL_CACHE_LIMIT bounds it (default: 8GiB).`,
		Example:   "  qeval cache\n  qeval cache clear",
		ValidArgs: []string{"show", "clear"},
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			cache, err := eval.DefaultCache()
			if err == nil && cache.Dir == "" {
				err = errors.New("there is no cache folder; set QEVAL_CACHE")
			}
			if err == nil && slices.Contains(args, "clear") {
				err = cache.Clear()
			}
			if err != nil {
				return err
			}
			usage, err := cache.Usage()
			var total int64
			var listing string
			for _, kind := range slices.Sorted(maps.Keys(usage)) {
				total += usage[kind].Bytes
				listing += fmt.Sprintf("%-12s %6d %10s\n", kind, usage[kind].Entries, humanize.IBytes(uint64(usage[kind].Bytes)))
			}
			listing += fmt.Sprintf("%s of %s in %s", humanize.IBytes(uint64(total)), humanize.IBytes(uint64(cache.Limit)), cache.Dir)
			return errors.Join(err, printText(cmd, listing))
		},
	}
}
