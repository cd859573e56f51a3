package eval

import (
	"context"
	"io"

	"codeberg.org/sbinet/npyio/npy"

	"qeval/internal/atomicfile"
	"qeval/runners"
)

// Tokens returns the windows that Sweep and Compare score under config, for another engine to run.
// Unless output is empty, it also writes them there as a .npy of int32.
func Tokens(ctx context.Context, config Config, output string, options Options) ([][]int32, Text, error) {
	m, err := openModel(ctx, config.Model, options)
	if err != nil {
		return nil, Text{}, err
	}
	defer m.Close()
	if err := runners.CheckOutput(output, m.Set, config.Text...); output != "" && err != nil {
		return nil, Text{}, err
	}
	text, err := evaluationCorpus(ctx, m, config, options)
	if err == nil && output != "" {
		err = atomicfile.Write(output, func(w io.Writer) error { return npy.Write(w, text.Tokens) })
	}
	return text.Tokens, text.describe(text.FirstScored, text.Context-1), err
}
