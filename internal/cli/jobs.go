package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/server"
)

func (a *app) jobsVerb() *cobra.Command {
	return &cobra.Command{
		Use: "jobs [JOB...]", Short: "List the jobs of this program, with their parameters", ValidArgsFunction: a.completeJobName,
		RunE: func(_ *cobra.Command, names []string) error {
			jobs, err := a.describeJobs(names...)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(a, map[string][]server.JobDescription{"jobs": jobs})
			}
			return printJobs(a.stdout, jobs)
		},
	}
}

// describeJobs describes the named jobs, or else all.
func (a *app) describeJobs(names ...string) ([]server.JobDescription, error) {
	for _, name := range names {
		if _, err := a.jobs.Find(name, ""); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(server.DescribeJobs(a.jobs), func(job server.JobDescription) bool {
		return len(names) > 0 && !slices.Contains(names, job.Name)
	}), nil
}

func printJobs(out io.Writer, jobs []server.JobDescription) error {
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
	return printTable(out, "", rows)
}
