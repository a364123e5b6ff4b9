package export_test

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/windrow-batch/windrow"
	"github.com/windrow-batch/windrow/internal/export"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

const (
	rows     = 2000
	accounts = `CREATE TABLE t AS SELECT id, 0 AS version FROM generate_series(1, 2000) id;`
	keyed    = `ALTER TABLE t ADD PRIMARY KEY (id);`
	churn    = `UPDATE t SET version = version + 1; DELETE FROM t WHERE id % 10 = 0; INSERT INTO t SELECT min(id) - 1, 9 FROM t;`
	// endHolder waits until the backend has gone.
	endHolder = `SELECT pg_terminate_backend(pid, 10000) FROM pg_locks WHERE locktype = 'advisory' AND classid = x'57726578'::int
		AND database = (SELECT oid FROM pg_database WHERE datname = current_database());`
)

func TestChangesDuringAnExport(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setup, change string
		unchanging    bool
		startsOver    bool
	}{
		"by key":                      {setup: keyed, change: churn},
		"by page":                     {change: churn},
		"lost snapshot":               {setup: keyed, change: endHolder + churn, startsOver: true},
		"lost, of unchanging rows":    {change: endHolder, unchanging: true},
		"lost, and the rows moved":    {setup: "DELETE FROM t WHERE id < 500", change: endHolder + "CREATE INDEX i ON t ((-id)); CLUSTER t USING i", unchanging: true, startsOver: true},
		"ALTER TABLE is given way to": {setup: keyed, change: "ALTER TABLE t ALTER version TYPE text USING 'new'", startsOver: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := database(t, accounts+c.setup)
			want := copied(t, db, "TABLE t")
			var (
				once     sync.Once
				begun    sync.Map // by partition
				repeated atomic.Bool
			)
			// Late partitions wait for the change, by which time early ones have been read.
			hooks := step.Hooks{BeforeStep: func(ctx context.Context, env *step.Env) (err error) {
				if _, again := begun.LoadOrStore(env.Partition, true); again {
					repeated.Store(true)
				}
				if env.Partition >= 5 {
					once.Do(func() { _, err = db.Exec(ctx, c.change) })
				}
				return err
			}}
			spec := export.Spec{Table: "t", Out: filepath.Join(t.TempDir(), "t.csv"), Unchanging: c.unchanging}
			if err := run(t, db, spec, hooks, windrow.Partitions(8)); err != nil {
				t.Fatal(err)
			}
			if c.startsOver && c.setup == keyed {
				want = copied(t, db, "TABLE t ORDER BY id")
			} else if c.startsOver {
				want = copied(t, db, "SELECT * FROM t ORDER BY ctid")
			}
			sameRows(t, contents(t, spec.Out)[0], want)
			if got := repeated.Load(); got != c.startsOver {
				t.Errorf("started over: %v, want %v", got, c.startsOver)
			}
		})
	}
}

func TestResume(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spec    export.Spec
		resumes bool
	}{
		"unchanging table":          {export.Spec{Table: "t", Unchanging: true}, true},
		"unchanging, with ties":     {export.Spec{Query: "TABLE t", Key: []string{"version"}, Unchanging: true}, true},
		"unchanging, with no order": {export.Spec{Query: "TABLE t", Unchanging: true}, false},
		"changing table":            {export.Spec{Table: "t"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := database(t, accounts)
			c.spec.Out = filepath.Join(t.TempDir(), "t.csv")
			options := []windrow.Option{windrow.Partitions(1), windrow.ChunkSize(300)}
			fail := step.Hooks{AfterChunk: func(context.Context, *step.Env, step.Counts) error { return errors.New("interrupted") }}
			if err := run(t, db, c.spec, fail, options...); err == nil {
				t.Fatal("the first run did not fail")
			}
			windrowtest.Exec(t, db, endHolder)
			var chunks atomic.Int32
			count := step.Hooks{AfterChunk: func(context.Context, *step.Env, step.Counts) error { chunks.Add(1); return nil }}
			if err := run(t, db, c.spec, count, options...); err != nil {
				t.Fatal(err)
			}
			sameRows(t, contents(t, c.spec.Out)[0], copied(t, db, "TABLE t ORDER BY id"))
			if resumed := chunks.Load() == rows/300; resumed != c.resumes {
				t.Errorf("the second run took %d chunks; resuming should be %v", chunks.Load(), c.resumes)
			}
		})
	}
}
