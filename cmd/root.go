// Package cmd is the qeval command. Call Main after codecs.Register to build it with your own codec.
package cmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"qeval/eval"
)

// commands holds a constructor from each command's file.
var commands []func() *cobra.Command

// exitCode ends a command that has already said all it has to say.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit status %d", int(c)) }

// Main runs the command named by os.Args and returns its exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second Ctrl-C kills at once.
	context.AfterFunc(ctx, stop)

	// The heap is a few large arrays with no pointers, so collecting often costs little.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(30)
	}

	root := &cobra.Command{
		Use:           "qeval",
		Short:         "Measure what a language model loses in each quantization format",
		Version:       eval.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	for _, command := range commands {
		root.AddCommand(command())
	}

	var code exitCode
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.As(err, &code):
		return int(code)
	case errors.Is(err, context.Canceled):
		fmt.Fprintln(os.Stderr, "qeval: interrupted")
	default:
		fmt.Fprintln(os.Stderr, "qeval:", err)
	}
	return 2
}
