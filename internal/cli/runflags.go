package cli

import (
	"errors"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/manager"
	"github.com/windrow-batch/windrow/pkg/partition"
)

// runFlags are the flags of every verb that starts a run.
type runFlags struct {
	manager.Request
	okIfDone bool
}

func (a *app) addRunFlags(cmd *cobra.Command) *runFlags {
	f := &runFlags{}
	s, flags := &f.Settings, cmd.Flags()
	flags.SortFlags = false
	maxRejects := flags.Int("max-rejects", 0, "set up to `N` bad records aside in each step; by default the first fails the run")
	flags.BoolVar(&f.Again, "again", false, "start from the beginning, even if the same run has completed or could resume")
	flags.BoolVar(&f.okIfDone, "ok-if-done", false, "exit with 0, not 4, if the same run has already completed")
	flags.BoolVar(&s.AllowShrink, "allow-shrink", false, "allow a table to be replaced by one with less than half its rows")
	flags.BoolVar(&f.Detach, "detach", false, "leave the run to a resident manager (see serve), and print its id")
	flags.IntVar(&s.Partitions, "partitions", 0, "split each step into `N` partitions; by default several for each worker slot")
	flags.IntVar(&s.ChunkItems, "chunk-size", 0, "commit after at most `N` records; by default the step decides")
	maxRecord := flags.String("max-record-size", "64MiB", "reject a record that is longer than this `size`")
	flags.DurationVar(&s.Timeout, "timeout", 0, "fail, resumably, after this long")
	flags.DurationVar(&s.StallTimeout, "stall-timeout", 0, "fail, resumably, after this long with no progress (default 15m)")
	a.addSlotsFlag(cmd)
	a.launcher.add(cmd)

	cmd.PreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("max-rejects") {
			s.MaxRejects = maxRejects
		}
		if flags.Changed("max-record-size") {
			// Postgres takes no value of 1 GiB or more.
			size, err := humanize.ParseBytes(*maxRecord)
			if err != nil || size == 0 || size >= 1<<30 {
				return flow.Refuse(errors.New("--max-record-size must be a size below 1GiB, such as 128MiB"))
			}
			s.MaxRecordBytes = int(size)
		}
		within := func(name string, value, least, most int) error {
			if flags.Changed(name) && (value < least || value > most) {
				return fmt.Errorf("--%s must be from %d to %d", name, least, most)
			}
			return nil
		}
		return flow.Refuse(errors.Join(
			within("partitions", s.Partitions, 1, partition.Max),
			within("chunk-size", s.ChunkItems, 1, math.MaxInt32),
			within("max-rejects", *maxRejects, 0, math.MaxInt)))
	}
	return f
}
