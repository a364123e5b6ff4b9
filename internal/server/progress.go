package server

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/repo"
)

const (
	samplesPerStep    = 200
	notablePartitions = 50
	paceWindow        = 20.0 // seconds
)

func (s *server) status(w http.ResponseWriter, r *http.Request, run *repo.Execution) error {
	report, err := s.Manager.Store.Report(r.Context(), run.ID)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, report)
}

func (s *server) sampledReport(ctx context.Context, id int64) (*repo.Report, []repo.Sample, error) {
	report, err := s.Manager.Store.Report(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	samples, err := s.Manager.Store.Samples(ctx, report.Execution, samplesPerStep)
	return report, samples, err
}

// pace is how fast a running step has lately been.
type pace struct {
	Step             string   `json:"step"`
	RecordsPerSecond float64  `json:"records_per_second"`
	SecondsLeft      *float64 `json:"seconds_left"` // nil if there is no telling
}

// pacesOf measures from the last sample before the window up to now, so that the pace of a step that is stuck falls to zero.
func pacesOf(report *repo.Report, samples []repo.Sample) []pace {
	paces := []pace{}
	for _, step := range report.Steps {
		var since *repo.Sample
		for i, sample := range samples {
			if sample.Step == step.Name && (since == nil || sample.Seconds <= report.Seconds-paceWindow) {
				since = &samples[i]
			}
		}
		if !report.Live() || step.Status != repo.Started || since == nil || report.Seconds-since.Seconds < 1 {
			continue
		}
		p := pace{Step: step.Name, RecordsPerSecond: float64(max(step.Read-since.Read, 0)) / (report.Seconds - since.Seconds)}
		if p.RecordsPerSecond > 0 && step.Progress > 0 {
			p.SecondsLeft = new(math.Round(float64(step.Read) * (1 - step.Progress) / step.Progress / p.RecordsPerSecond))
		}
		paces = append(paces, p)
	}
	return paces
}

func (s *server) activity(w http.ResponseWriter, r *http.Request, run *repo.Execution) error {
	report, samples, err := s.sampledReport(r.Context(), run.ID)
	if err != nil {
		return err
	}
	attempts, err := s.Manager.Store.Attempts(r.Context(), run.Instance)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, struct {
		liveRun
		Flow     flow.Shape     `json:"flow"`
		Samples  []repo.Sample  `json:"samples"`
		Attempts []repo.Attempt `json:"attempts"`
	}{liveRun{report, pacesOf(report, samples)}, run.Flow, samples, attempts})
}

func (q *query) step(run *repo.Execution) string {
	step := q.text("step")
	if !slices.Contains(run.Outline, step) {
		q.mistakes = append(q.mistakes, fmt.Errorf("step must be one of %s", run.Outline))
	}
	return step
}

func (s *server) partitionMap(w http.ResponseWriter, r *http.Request, run *repo.Execution) error {
	q := queryOf(r)
	step, most := q.step(run), q.number("cells", 500, 1, 10_000)
	if err := q.done(); err != nil {
		return err
	}
	cells, err := s.Manager.Store.PartitionMap(r.Context(), run.Instance, step, int(most))
	if err != nil {
		return err
	}
	notable, err := s.Manager.Store.NotablePartitions(r.Context(), run.Instance, step, notablePartitions)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, struct {
		Cells   []repo.Cell          `json:"cells"`
		Notable []repo.PartitionView `json:"notable"`
	}{cells, notable})
}

func (s *server) partitions(w http.ResponseWriter, r *http.Request, run *repo.Execution) error {
	q := queryOf(r)
	step, from, limit := q.step(run), q.number("from", 0, 0, partition.Max), q.limit()
	if err := q.done(); err != nil {
		return err
	}
	partitions, err := s.Manager.Store.Partitions(r.Context(), run.Instance, step, int(from), limit+1)
	if err != nil {
		return err
	}
	partitions, next := page(partitions, limit, func(p repo.PartitionView) int64 { return int64(p.Number) + 1 })
	return reply(w, http.StatusOK, struct {
		Partitions []repo.PartitionView `json:"partitions"`
		Next       *int64               `json:"next"`
	}{partitions, next})
}
