package windrow_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/internal/embedded"
	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/pkg/job"
	"github.com/windrow-batch/windrow/pkg/partition"
	"github.com/windrow-batch/windrow/pkg/pg"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

// asWorker makes the test binary a worker for the job waiting.
const asWorker = "WINDROW_TEST_WORKER"

const waitingItems = 3200

// waiting has a processor that waits, as for a remote service, so that cores are not the limit.
var waiting = job.New("waiting", partition.Each(spansOf(waitingItems), step.Chunk("wait", func(span partition.Span) step.Pipeline {
	wait := func(_ context.Context, n int64) (int64, error) {
		time.Sleep(20 * time.Millisecond)
		return n, nil
	}
	return step.Pipe(counter(span), wait, pg.Copy("numbers", func(n int64, row *pg.Row) { row.Int64("n", n) }))
})))

// BenchmarkWorkers runs one job on more and more worker processes, of one slot each.
func BenchmarkWorkers(b *testing.B) {
	server := pgtest.NewServer(b)
	db, err := pgxpool.New(b.Context(), server.URL)
	if err != nil {
		b.Fatal(err)
	}
	defer db.Close()
	nats, err := embedded.StartNATS()
	if err != nil {
		b.Fatal(err)
	}
	defer nats.Close()
	client, err := windrow.New(b.Context(), windrow.Config{DB: db, NATSURL: nats.URL, Jobs: []job.Any{waiting}, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		b.Fatal(err)
	}
	defer client.Close()
	windrowtest.Exec(b, db, `CREATE TABLE numbers (n bigint)`)

	var alone float64
	up := 0
	for _, workers := range []int{1, 8, 32} {
		for ; up < workers; up++ {
			worker := exec.Command(os.Args[0], "--slots=1")
			worker.Env = append(os.Environ(), asWorker+"=1", "DATABASE_URL="+server.URL, "NATS_URL="+nats.URL)
			if err := worker.Start(); err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { _, _ = worker.Process.Kill(), worker.Wait() })
		}
		eventually(b, "the workers are up", func() bool {
			return len(windrowtest.Column[string](b, db, `SELECT name FROM windrow.windrow_worker`)) == workers
		})
		b.Run(fmt.Sprint(workers), func(b *testing.B) {
			for b.Loop() {
				if got := wait(b, start(b, client, waiting, none{}, windrow.Again()), windrow.Completed).Steps[0].Written; got != waitingItems {
					b.Fatalf("wrote %d", got)
				}
			}
			seconds := b.Elapsed().Seconds() / float64(b.N)
			if workers == 1 {
				alone = seconds
			}
			b.ReportMetric(seconds, "s/run")
			b.ReportMetric(100*alone/seconds/float64(workers), "%-of-linear")
			b.ReportMetric(windrowtest.Column[float64](b, db, `SELECT count(*)::float8 FROM pg_stat_activity WHERE application_name LIKE 'windrow%'`)[0], "connections")
		})
	}
}
