package monitor

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/windrow-batch/windrow/pkg/repo"
)

// jobCollector reads from Postgres at each scrape, so it covers the runs of every
// manager, and what happened before this process started.
type jobCollector struct{ store *repo.Store }

var (
	databaseUp   = describe("database_up", "Whether the state could be read for this scrape.")
	liveWorkers  = describe("workers", "Live workers.")
	slots        = describe("worker_slots", "Partitions that the live workers can run at once.")
	liveRuns     = describe("runs_live", "Runs that have not ended.", "job")
	orphanedRuns = describe("runs_orphaned", "Live runs whose manager is gone.", "job")
	lastSuccess  = describe("last_success_timestamp_seconds", "When a run of the job last completed.", "job")
	lastFailure  = describe("last_failure_timestamp_seconds", "When a run of the job last failed.", "job")
	lastProgress = describe("last_progress_timestamp_seconds", "When a run of the job last started or committed, to within 30 s.", "job")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("windrow_"+name, help, labels, nil)
}

// Describe sends nothing, which spares the database a query at start-up.
func (jobCollector) Describe(chan<- *prometheus.Desc) {}

func (c jobCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	jobs, jobsErr := c.store.Activity(ctx)
	workers, err := c.store.Workers(ctx)
	if err != nil || jobsErr != nil {
		gauge(databaseUp, 0)
		return
	}
	gauge(databaseUp, 1)

	var working, room int64
	for _, w := range workers {
		working, room = working+int64(min(w.Slots, 1)), room+int64(w.Slots)
	}
	gauge(liveWorkers, working)
	gauge(slots, room)
	for _, job := range jobs {
		gauge(liveRuns, int64(job.Live), job.Job)
		gauge(orphanedRuns, int64(job.Orphaned), job.Job)
		for desc, at := range map[*prometheus.Desc]*time.Time{lastSuccess: job.LastSuccess, lastFailure: job.LastFailure, lastProgress: job.LastProgress} {
			if at != nil {
				gauge(desc, at.Unix(), job.Job)
			}
		}
	}
}
