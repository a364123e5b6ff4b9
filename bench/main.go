// Command bench runs Windrow's benchmarks.
//
//	go run ./bench all|SUITE|CASE... [flags]
//
// A case times several ways of moving the same rows into or out of one server,
// taking turns, and fails unless they all leave the same rows. The results go to
// stdout as Markdown.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/embedded"
)

func main() {
	embedded.Dispatch()
	dispatchLibrary()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	var opts options
	root := &cobra.Command{
		Use:               "bench all|SUITE|CASE... [flags] [-- MANAGER FLAGS]",
		Long:              "Time Windrow against other ways of moving the same rows.\n\nSuites, and their cases:\n" + listSuites(),
		Args:              cobra.ArbitraryArgs,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
		RunE: func(cmd *cobra.Command, names []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				names, opts.managerFlags = names[:dash], names[dash:]
			}
			if len(names) == 0 {
				return cmd.Help()
			}
			chosen, err := pickSuites(names)
			if err != nil {
				return err
			}
			if err := opts.settle(); err != nil {
				return err
			}
			return withServer(ctx, opts, func(s *server) error { return runSuites(ctx, s, opts, chosen) })
		},
	}
	opts.register(root)
	root.AddCommand(natsCommand())
	return root.ExecuteContext(ctx)
}

// progress tells the user what is going on. Results go to stdout instead.
func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
