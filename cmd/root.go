// Package cmd is the qeval command. Call Main after codecs.Register to build it with your own codec.
package cmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"qeval/eval"
	"qeval/reports"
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
		defer runtime.KeepAlive(ballast())
		debug.SetGCPercent(30)
	}

	root := newRoot()
	var code exitCode
	switch err := root.ExecuteContext(ctx); {
	case err == nil:
		return 0
	case errors.As(err, &code):
		return int(code)
	case errors.Is(err, context.Canceled):
		say(root, "qeval: interrupted")
	default:
		say(root, "qeval: %v", err)
	}
	return 2
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "qeval",
		Short: "Measure what a language model loses in each quantization format",
		Example: `  qeval sweep
  qeval sweep model.gguf --formats q4_k_m,q5_k_m --out report
  qeval quantize model.gguf --format q4_k_m --output small.gguf`,
		Version:       eval.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	for _, command := range commands {
		root.AddCommand(command())
	}
	addHelp(root)
	for _, cmd := range root.Commands() {
		checkUsage(cmd)
		addCompletions(cmd)
	}
	return root
}

// say writes a message to standard error. In a log its lines stay whole, so that a search finds them.
func say(cmd *cobra.Command, format string, args ...any) {
	out := cmd.ErrOrStderr()
	fmt.Fprint(out, reports.Message(fmt.Sprintf(format, args...), isTerminal(out)))
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// ballast spaces out the collections of a small heap, which is mostly the tokenizer's pointers. It counts toward the heap
// but is never touched. It is in pieces because Go clears the whole of an allocation that reuses any page.
func ballast() (pieces [][]byte) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for range 96 {
		pieces = append(pieces, make([]byte, 1<<20))
	}
	return pieces
}
