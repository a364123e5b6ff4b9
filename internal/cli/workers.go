package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

func (a *app) workersVerb() *cobra.Command {
	return &cobra.Command{
		Use: "workers", Short: "List the live workers and resident managers, and what each holds", Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			e, err := a.open(cmd.Context())
			if err != nil {
				return err
			}
			workers, err := e.Store.Holdings(cmd.Context())
			if err != nil {
				return err
			}
			if a.json || len(workers) == 0 {
				return say(a, map[string][]repo.WorkerReport{"workers": workers}, "no workers")
			}
			rows := [][]string{{"NAME", "ROLE", "BUSY", "UP", "JOBS", "HOLDS"}}
			for _, w := range workers {
				busy, holds := "", make([]string, len(w.Holds))
				if w.Slots > 0 {
					busy = fmt.Sprintf("%d/%d", len(w.Holds), w.Slots)
				}
				for i, h := range w.Holds {
					holds[i] = fmt.Sprintf("run %d %s #%d", h.Execution, h.Step, h.Partition)
				}
				jobs := strings.Replace(strings.Join(w.Jobs, ","), flow.DefinedQueue, "load,export,job files", 1)
				rows = append(rows, []string{
					cell(w.Name, 80), w.Role, busy, time.Since(w.StartedAt).Round(time.Second).String(), cell(jobs, 50), strings.Join(holds, ", "),
				})
			}
			return printTable(a.stdout, "llrr", rows)
		},
	}
}
