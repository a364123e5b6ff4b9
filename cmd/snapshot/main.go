// Command snapshot writes a made-up file shaped like the arXiv metadata snapshot.
//
//	snapshot --size 20MB | --records N [--seed N] OUT
package main

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/snapshot"
)

func main() {
	if err := command().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func command() *cobra.Command {
	var (
		cfg       snapshot.Config
		size      string
		overwrite bool
	)
	cmd := &cobra.Command{
		Use:           "snapshot (--size SIZE | --records N) OUT",
		Short:         "Write a made-up file shaped like the arXiv metadata snapshot",
		Args:          cobra.ExactArgs(1),
		SilenceErrors: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if size != "" {
				bytes, err := humanize.ParseBytes(size)
				if err != nil {
					return fmt.Errorf("--size %q is not a size such as 20MB", size)
				}
				cfg.Bytes = int64(bytes)
			}
			cmd.SilenceUsage = true
			if _, err := os.Lstat(args[0]); err == nil && !overwrite {
				return fmt.Errorf("%s exists: choose another path, or add --overwrite", args[0])
			}
			stats, err := snapshot.WriteFile(args[0], cfg)
			if err != nil {
				return err
			}
			cmd.PrintErrf("Wrote %s: %s records, %s with a DOI, %s\n", args[0], humanize.Comma(int64(stats.Records)),
				humanize.Comma(int64(stats.WithDOI)), humanize.Bytes(uint64(stats.Bytes)))
			return nil
		},
	}
	cmd.Flags().StringVar(&size, "size", "", "stop at the first line that reaches this size, such as 20MB")
	cmd.Flags().IntVar(&cfg.Records, "records", 0, "number of records")
	cmd.Flags().Uint64Var(&cfg.Seed, "seed", 1, "the same seed and size give the same file")
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "replace OUT if it exists")
	cmd.MarkFlagsOneRequired("size", "records")
	cmd.MarkFlagsMutuallyExclusive("size", "records")
	return cmd
}
