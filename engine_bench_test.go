package windrow_test

import (
	"context"
	"log/slog"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

// benchJob times runs of j, with default settings, on a server that waits for its disk.
func benchJob(b *testing.B, j *job.Job[none], setUp string, verify func(windrow.Report) bool, options ...windrow.Option) {
	db, err := pgxpool.New(b.Context(), pgtest.NewServer(b).URL)
	if err != nil {
		b.Fatal(err)
	}
	defer db.Close()
	client, err := windrow.New(b.Context(), windrow.Config{DB: db, Jobs: []job.Any{j}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	defer client.Close()
	for b.Loop() {
		b.StopTimer()
		windrowtest.Exec(b, db, setUp)
		windrowtest.Exec(b, db, "CHECKPOINT")
		b.StartTimer()
		if report := wait(b, start(b, client, j, none{}, append(options, windrow.Again())...), windrow.Completed); !verify(report) {
			b.Fatalf("unexpected result: %+v", report)
		}
	}
	b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "s/run")
}

// counter reads the numbers of a span.
func counter(span partition.Span) step.Reader[int64, int64] {
	return step.ReaderFunc(func(_ context.Context, used int64) (int64, int64, error) {
		if used == span.Size() {
			return 0, used, step.ErrEnd
		}
		return span.Start + used, used + 1, nil
	})
}

func BenchmarkTenThousandEmptyPartitions(b *testing.B) {
	const partitions = 10_000
	plan := func(context.Context, *step.Env, none) ([]partition.Span, error) {
		return make([]partition.Span, partitions), nil
	}
	for name, empty := range map[string]step.Step[partition.Span]{
		"tasklet": step.Task("empty", func(context.Context, *step.Env, partition.Span) error { return nil }),
		"chunk": step.Chunk("empty", func(span partition.Span) step.Pipeline {
			return step.Pipe(counter(span), step.Same, step.WriterFunc(func(context.Context, pgx.Tx, []int64) error { return nil }))
		}),
	} {
		b.Run(name, func(b *testing.B) {
			benchJob(b, job.New("j", partition.Each(plan, empty)), "SELECT", func(r windrow.Report) bool { return r.Steps[0].Partitions == partitions })
		})
	}
}

// BenchmarkRefusedRows loads narrow rows, of which a constraint refuses none or 1 in 1,000.
func BenchmarkRefusedRows(b *testing.B) {
	const rows = 2_000_000
	const table = `DROP TABLE IF EXISTS item; CREATE TABLE item (id bigint PRIMARY KEY, amount int CHECK (amount >= 0), note text)`
	for _, c := range []struct {
		name    string
		refused int64
		change  func(n int64) (id, amount int64)
	}{
		{"clean", 0, func(n int64) (int64, int64) { return n, n }},
		{"check", rows / 1000, func(n int64) (int64, int64) { return n, n - rows*scattered(n) }},
		{"unique", rows / 1000, func(n int64) (int64, int64) { return n - scattered(n), n }},
	} {
		load := step.Chunk("load", func(span partition.Span) step.Pipeline {
			return step.Pipe(counter(span), step.Same, pg.Copy("item", func(n int64, row *pg.Row) {
				id, amount := c.change(n)
				row.Int64("id", id)
				row.Int64("amount", amount)
				row.Text("note", "a short text of ordinary length")
			}))
		})
		b.Run(c.name, func(b *testing.B) {
			benchJob(b, job.New("j", partition.Each(spansOf(rows), load)), table, func(r windrow.Report) bool {
				return r.Steps[0].Counts == step.Counts{Read: rows, Written: rows - c.refused, Rejected: c.refused}
			}, windrow.MaxRejects(rows), windrow.Partitions(10))
		})
	}
}

// scattered is 1 for one number in each thousand, at uneven gaps, and otherwise 0.
func scattered(n int64) int64 {
	if thousand := n / 1000; n%1000 == 1+(thousand*thousand*7919+thousand)%999 {
		return 1
	}
	return 0
}
