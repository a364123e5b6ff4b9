package worker

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/windrow-batch/windrow/internal/flow"
)

// The counters are the process's, whichever of its workers adds to them. Their labels
// never name a run, as there is no end to those.
var (
	records = counter("records_total", "Records committed by this process, by what became of them.", "outcome")
	chunks  = counter("chunks_total", "Chunks that this process committed or rolled back.", "outcome")
	seconds = counter("chunk_seconds_total", "Time that committed chunks spent in each phase; write overlaps with the others.", "phase")
	endings = counter("partitions_total", "Partitions that this process let go of, by the status that it left them in.", "status")
	running = prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: "windrow_partitions_running", Help: "Partitions that this process holds."}, []string{"job", "step"})
)

func counter(name, help, label string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: "windrow_" + name, Help: help}, []string{"job", "step", label})
}

// Metrics returns the collectors of this process's work.
func Metrics() []prometheus.Collector {
	return []prometheus.Collector{records, chunks, seconds, endings, running}
}

// meteredLedger counts what goes through a Ledger.
type meteredLedger struct {
	flow.Ledger
	job, step string
}

func (l meteredLedger) Begin(ctx context.Context) (flow.Entry, error) {
	entry, err := l.Ledger.Begin(ctx)
	return meteredEntry{entry, l}, err
}

func (l meteredLedger) CountRollback(ctx context.Context) error {
	chunks.WithLabelValues(l.job, l.step, "rolled_back").Inc()
	return l.Ledger.CountRollback(ctx)
}

type meteredEntry struct {
	flow.Entry
	of meteredLedger
}

func (e meteredEntry) Commit(ctx context.Context, p flow.Progress) (bool, error) {
	stop, err := e.Entry.Commit(ctx, p)
	if err != nil || p.Counts.Read == 0 {
		return stop, err
	}
	add := func(to *prometheus.CounterVec, label string, n float64) {
		to.WithLabelValues(e.of.job, e.of.step, label).Add(n)
	}
	add(chunks, "committed", 1)
	add(records, "written", float64(p.Counts.Written))
	add(records, "filtered", float64(p.Counts.Filtered))
	add(records, "rejected", float64(p.Counts.Rejected))
	add(seconds, "read", (p.FillTime - p.ProcessTime).Seconds())
	add(seconds, "process", p.ProcessTime.Seconds())
	add(seconds, "write", p.WriteTime.Seconds())
	return stop, nil
}
