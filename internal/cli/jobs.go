package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/server"
)

func (a *app) jobsVerb() *cobra.Command {
	return &cobra.Command{
		Use: "jobs", Short: "List the jobs of this program, with their parameters", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			jobs := server.DescribeJobs(a.jobs)
			if a.json {
				return printJSON(a, map[string][]server.JobDescription{"jobs": jobs})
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
