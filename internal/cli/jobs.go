package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/flow"
)

func (a *app) jobsVerb() *cobra.Command {
	type description struct {
		Name       string       `json:"name"`
		Summary    string       `json:"summary,omitempty"`
		Repeatable bool         `json:"repeatable"`
		Params     []flow.Param `json:"params"`
		Steps      []string     `json:"steps"`
	}
	return &cobra.Command{
		Use: "jobs", Short: "List the jobs of this program, with their parameters", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			jobs := []description{}
			for _, name := range slices.Sorted(maps.Keys(a.jobs.Jobs)) {
				job := a.jobs.Jobs[name]
				jobs = append(jobs, description{name, job.Summary, job.Repeatable, job.Params, job.Root.Steps()})
			}
			if a.json {
				return printJSON(a, map[string][]description{"jobs": jobs})
			}
			var rows [][]string
			for i, job := range jobs {
				if i > 0 {
					rows = append(rows, nil)
				}
				rows = append(rows, []string{job.Name, job.Summary})
				for _, p := range job.Params {
					if p.Default != "" {
						p.Help += fmt.Sprintf(" (default %s)", p.Default)
					}
					rows = append(rows, []string{"  " + p.Usage(), strings.TrimSpace(p.Help)})
				}
				rows = append(rows, []string{"  steps:", strings.Join(job.Steps, ", ")})
			}
			return printTable(a.stdout, "", rows)
		},
	}
}
