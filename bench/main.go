// Command bench runs Windrow's benchmarks.
//
//	go run ./bench arxiv|load|export|all [flags]
//
// A suite times several ways of moving the same rows into or out of one server,
// taking turns, and fails unless they all leave the same rows.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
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
		Short:             "Time Windrow against other ways of moving the same rows",
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(arxivCommand(), natsCommand(),
		suiteCommand("load", "Time load against plain COPY and other loaders", loadSuite),
		suiteCommand("export", "Time export against psql", exportSuite),
		suiteCommand("all", "Run every suite", scaledArxivSuite, loadSuite, exportSuite))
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
	scale           float64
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
	flags.Float64Var(&o.scale, "scale", 1, "multiply the size of the inputs that are made, such as by 0.05 for a quick look")
	flags.BoolVar(&o.tuned, "tuned", false, "give the server the private Postgres's settings instead of stock ones")
	cmd.MarkFlagsMutuallyExclusive("database-url", "tuned")
}

// A suite races those of its contenders that the options name, and prints the results.
type suite struct {
	contenders []string
	defaults   []string
	run        func(ctx context.Context, s *server, opts options) error
}

func suiteCommand(name, short string, suites ...suite) *cobra.Command {
	var (
		opts                 options
		contenders, defaults []string
	)
	for _, one := range suites {
		contenders, defaults = append(contenders, one.contenders...), append(defaults, one.defaults...)
	}
	contenders, defaults = slices.Compact(slices.Sorted(slices.Values(contenders))), slices.Compact(slices.Sorted(slices.Values(defaults)))
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return opts.serve(cmd.Context(), contenders, func(s *server) error {
				for _, one := range suites {
					if err := one.run(cmd.Context(), s, opts); err != nil {
						return err
					}
				}
				return nil
			})
		},
	}
	opts.register(cmd)
	cmd.Flags().StringSliceVar(&opts.only, "only", defaults, "contenders, from "+strings.Join(contenders, ", "))
	return cmd
}

// serve checks the options, and calls use with the server that they ask for.
func (o *options) serve(ctx context.Context, contenders []string, use func(*server) error) (err error) {
	if err := o.check(contenders); err != nil {
		return err
	}
	if o.dir, err = filepath.Abs(o.dir); err != nil {
		return err
	}
	if err := os.MkdirAll(o.dir, 0o755); err != nil {
		return err
	}
	return withServer(ctx, *o, func(s *server) error {
		if err := printSetting(ctx, s); err != nil {
			return err
		}
		return use(s)
	})
}

// progress tells the user what is going on. Results go to stdout instead.
func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
