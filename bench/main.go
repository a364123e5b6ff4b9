// Command bench runs Windrow's benchmarks.
//
//	go run ./bench arxiv [flags]
//
// A suite times several ways of loading the same input into the same server,
// taking turns, and fails unless they all leave the same rows.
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
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root := &cobra.Command{
		Use:               "bench",
		Short:             "Time Windrow against other ways of loading the same rows",
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(arxivCommand(), natsCommand())
	return root.ExecuteContext(ctx)
}

// options are the flags that every suite has.
type options struct {
	manager, worker string
	workers         int
	rounds          int
	only            []string
	dir             string
	databaseURL     string
	tuned           bool
}

func (o *options) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.manager, "manager", "bin/manager", "the manager to time")
	flags.StringVar(&o.worker, "worker", "bin/worker", "the worker for windrow-nats")
	flags.IntVar(&o.workers, "workers", 2, "worker processes for windrow-nats")
	flags.IntVar(&o.rounds, "rounds", 3, "runs of each contender on each input")
	flags.StringVar(&o.dir, "dir", ".cache/bench", "folder for the server's data and for cached inputs")
	flags.StringVar(&o.databaseURL, "database-url", "",
		"use a temporary database on this server, as a role that may CREATE DATABASE and CHECKPOINT (password in PGPASSWORD)")
	flags.BoolVar(&o.tuned, "tuned", false, "give the server the private Postgres's settings instead of stock ones")
	cmd.MarkFlagsMutuallyExclusive("database-url", "tuned")
}

// progress tells the user what is going on. Results go to stdout instead.
func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
