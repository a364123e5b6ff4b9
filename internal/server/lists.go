package server

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/repo"
)

func (s *server) list(w http.ResponseWriter, r *http.Request) error {
	q := queryOf(r)
	limit := q.limit()
	filter := repo.Filter{
		Job: q.text("job"), Status: repo.Status(strings.ToUpper(q.text("status"))),
		Before: q.number("before", 0, 1, math.MaxInt64), Limit: limit + 1,
	}
	if known := repo.ExecutionStatuses(); filter.Status != "" && !slices.Contains(known, filter.Status) {
		q.mistakes = append(q.mistakes, fmt.Errorf("status must be one of %s", known))
	}
	if err := q.done(); err != nil {
		return err
	}
	runs, err := s.Manager.Store.Executions(r.Context(), filter)
	if err != nil {
		return err
	}
	runs, next := page(runs, limit, runID)
	return reply(w, http.StatusOK, struct {
		Executions []*repo.Execution `json:"executions"`
		Next       *int64            `json:"next"`
	}{runs, next})
}

func runID(run *repo.Execution) int64 { return run.ID }

// What the overview shows at most.
const (
	overviewRuns     = 50
	overviewFailures = 5
	overviewAge      = 7 * 24 * time.Hour
)

// liveRun is a report with the pace of its running steps.
type liveRun struct {
	*repo.Report
	Paces []pace `json:"paces"`
}

func (s *server) overview(w http.ResponseWriter, r *http.Request) error {
	ctx, store := r.Context(), s.Manager.Store
	failures, err := store.OpenFailures(ctx, overviewAge, overviewFailures+1)
	if err != nil {
		return err
	}
	runs, err := store.LiveExecutions(ctx, overviewRuns+1)
	if err != nil {
		return err
	}
	runs, afterLive := page(runs, overviewRuns, runID)
	failures, afterFailures := page(failures, overviewFailures, runID)
	live := make([]liveRun, len(runs))
	for i, run := range runs {
		report, samples, err := s.sampledReport(ctx, run.ID)
		if err != nil {
			return err
		}
		live[i] = liveRun{report, pacesOf(report, samples)}
	}
	return reply(w, http.StatusOK, struct {
		Live         []liveRun         `json:"live"`
		Failures     []*repo.Execution `json:"failures"`
		MoreLive     bool              `json:"more_live"`
		MoreFailures bool              `json:"more_failures"`
	}{live, failures, afterLive != nil, afterFailures != nil})
}

// JobDescription is a job as the API and the jobs command list it.
type JobDescription struct {
	Name       string       `json:"name"`
	Summary    string       `json:"summary,omitempty"`
	Repeatable bool         `json:"repeatable"`
	Params     []flow.Param `json:"params"`
	Steps      []string     `json:"steps"`
}

// DescribeJobs lists the compiled-in jobs, in order of name.
func DescribeJobs(catalog flow.Catalog) []JobDescription {
	jobs := []JobDescription{}
	for _, name := range slices.Sorted(maps.Keys(catalog.Jobs)) {
		job := catalog.Jobs[name]
		jobs = append(jobs, JobDescription{name, job.Summary, job.Repeatable, job.Params, job.Root.Steps()})
	}
	return jobs
}

func (s *server) jobs(w http.ResponseWriter, _ *http.Request) error {
	return reply(w, http.StatusOK, struct {
		Jobs    []JobDescription `json:"jobs"`
		Allowed []string         `json:"allowed"`
	}{DescribeJobs(s.Manager.Jobs), s.Allowed.places()})
}

func (s *server) workers(w http.ResponseWriter, r *http.Request) error {
	workers, err := s.Manager.Store.Holdings(r.Context())
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, map[string][]repo.WorkerReport{"workers": workers})
}
