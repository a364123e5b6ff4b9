package cli

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/manager"
	"github.com/windrow-batch/windrow/internal/tuning"
)

// runFlags are the flags of every verb that starts a run.
type runFlags struct {
	manager.Request
	okIfDone bool
}

func (a *app) addRunFlags(cmd *cobra.Command) *runFlags {
	var given tuning.Given
	f, flags := &runFlags{}, cmd.Flags()
	endSection(cmd, "Flags")
	maxRejects := flags.Int("max-rejects", 0, "set up to `N` bad records aside in each step; by default the first fails the run")
	flags.BoolVar(&f.Again, "again", false, "start from the beginning, even if the same run has completed or could resume")
	flags.BoolVar(&f.okIfDone, "ok-if-done", false, "exit with 0, not 4, if the same run has already completed")
	flags.BoolVar(&given.AllowShrink, "allow-shrink", false, "allow a table to be replaced by one with less than half its rows")
	flags.BoolVar(&f.Detach, "detach", false, "leave the run to a resident manager (see serve), and print its id")
	partitions := flags.Int("partitions", 0, "split each step into `N` partitions; by default one or more for each worker slot")
	chunkSize := flags.Int("chunk-size", 0, "commit after at most `N` records; by default the step decides")
	maxRecord := flags.String("max-record-size", "", "reject a record that is longer than this `size` (default 64MiB)")
	flags.StringVar(&given.Timeout, "timeout", "", "fail, resumably, after this `duration`, such as 90s or 2h")
	flags.StringVar(&given.StallTimeout, "stall-timeout", "", "fail, resumably, after this `duration` with no progress (default 15m)")
	endSection(cmd, "Flags of a run")
	a.addWorkerFlags(cmd)

	ifGiven := func(name string, value *int) *int {
		if flags.Changed(name) {
			return value
		}
		return nil
	}
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		given.MaxRejects = ifGiven("max-rejects", maxRejects)
		given.Partitions = ifGiven("partitions", partitions)
		given.ChunkSize = ifGiven("chunk-size", chunkSize)
		if flags.Changed("max-record-size") {
			size, err := humanize.ParseBytes(*maxRecord)
			if err != nil {
				return flow.Refuse(fmt.Errorf("--max-record-size %q is not a size such as 128MiB", *maxRecord))
			}
			given.MaxRecordBytes = new(int(min(size, math.MaxInt)))
		}
		f.Settings, err = given.Settings(flagName)
		return flow.Refuse(err)
	}
	return f
}

func flagName(setting string) string {
	return "--" + strings.NewReplacer("_bytes", "-size", "_", "-").Replace(setting)
}
