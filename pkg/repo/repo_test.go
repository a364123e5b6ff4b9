package repo

import (
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// fixture is a running execution whose one step has one partition.
type fixture struct {
	*testing.T
	store           *Store
	owner           *Owner
	step, partition int64
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return fixtureOn(t, pgtest.Pool(t))
}

func fixtureOn(t *testing.T, pool *pgxpool.Pool) *fixture {
	f := &fixture{T: t, store: must(Open(t.Context(), pool, `odd "schema`))}
	f.store.Close() // no heartbeats: the tests decide when a lease lapses
	f.exec(`CREATE TABLE item (n int PRIMARY KEY)`)
	f.launch(&flow.Job{Name: "j"}, "key")
	return f
}

func (f *fixture) launch(job *flow.Job, key string) {
	ctx := f.Context()
	job.Root = &flow.Node{Name: "a"}
	binding := flow.Binding{Params: flow.JSON("{}"), Key: key}
	var id int64
	f.check(f.store.Register(ctx, func(r *Registry) (err error) {
		id, err = r.NewExecution(ctx, must(r.NewInstance(ctx, job, binding, nil)), job, binding, flow.Settings{})
		return err
	}))
	f.owner = must(f.adopt(id))
	must(f.owner.BeginStep(ctx, "a", false))
	f.step = must(f.owner.StorePlan(ctx, "a", false, []flow.Part{{}}))
	f.partition = must(f.owner.Survey(ctx, f.step, 0, 1)).Open[0].ID
}

func (f *fixture) adopt(id int64) (*Owner, error) {
	var token string
	err := f.store.Register(f.Context(), func(r *Registry) (err error) {
		token, err = r.Adopt(f.Context(), id, false)
		return err
	})
	if err != nil {
		return nil, err
	}
	f.extend(token, "1 hour")
	return f.store.Own(f.Context(), must(f.store.Execution(f.Context(), id)), token), nil
}

func (f *fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) expect(err, want error) {
	f.Helper()
	if !errors.Is(err, want) {
		f.Fatalf("error %v, want %v", err, want)
	}
}

func (f *fixture) exec(sql string, args ...any) {
	f.Helper()
	_, err := f.store.pool.Exec(f.Context(), f.store.sql(sql), args...)
	f.check(err)
}

func (f *fixture) extend(token, by string) {
	f.exec(`UPDATE wr.lease SET expires_at = now() + $2::text::interval WHERE token = $1`, token, by)
}

func (f *fixture) claim(former string) *Claim {
	c := must(f.store.Claim(f.Context(), f.owner.Execution.ID, f.partition, "w", former, nil))
	f.extend(c.Token, "1 hour")
	return c
}

func (f *fixture) lose(c *Claim) {
	f.extend(c.Token, "-1 second")
	if losses := must(f.owner.Reclaim(f.Context(), f.step)); len(losses) != 1 {
		f.Fatalf("reclaimed %v", losses)
	}
}

// write commits a chunk of one row.
func (f *fixture) write(c *Claim, n int) error {
	entry := must(c.Begin(f.Context()))
	must(entry.Tx().Exec(f.Context(), `INSERT INTO item VALUES ($1)`, n))
	if _, err := entry.Commit(f.Context(), flow.Progress{Counts: flow.Counts{Read: 1, Written: 1}}); err != nil {
		return entry.Abort(f.Context(), err)
	}
	return nil
}

func TestLivePartitionCannotBeClaimedOrReclaimed(t *testing.T) {
	f := newFixture(t)
	f.claim("")
	_, err := f.store.Claim(t.Context(), f.owner.Execution.ID, f.partition, "other", "", nil)
	f.expect(err, ErrNotClaimable)
	if losses := must(f.owner.Reclaim(t.Context(), f.step)); len(losses) != 0 {
		t.Errorf("reclaimed %v", losses)
	}
}

func TestFormerOwnerCanNeitherCommitNorComplete(t *testing.T) {
	f := newFixture(t)
	stale := f.claim("")
	f.check(f.write(stale, 1))
	f.lose(stale)
	fresh := f.claim("")
	f.expect(f.write(stale, 2), flow.ErrClaimLost)
	f.expect(stale.Release(t.Context(), Completed, nil, nil, false), flow.ErrClaimLost)
	if fresh.Counts.Written != 1 {
		t.Errorf("the new owner starts from %+v", fresh.Counts)
	}
	f.check(f.write(fresh, 2))
}

func TestTakeoverFreesTheLocksOfAFrozenOwner(t *testing.T) {
	f := newFixture(t)
	frozen := f.claim("")
	entry := must(frozen.Begin(t.Context()))
	must(entry.Tx().Exec(t.Context(), `INSERT INTO item VALUES (1)`))
	must(entry.Tx().Exec(t.Context(), f.store.sql(`SELECT FROM wr.partition FOR UPDATE`)))
	f.lose(frozen)
	f.check(f.write(f.claim(""), 1))
	_, err := entry.Commit(t.Context(), flow.Progress{})
	if err = entry.Abort(t.Context(), err); !flow.IsOutage(err) {
		t.Errorf("the frozen owner's commit gave %v", err)
	}
}

func TestCheckpointThatACrashTookBackFailsTheFence(t *testing.T) {
	f := newFixture(t)
	c := f.claim("")
	f.check(f.write(c, 1))
	f.exec(`DELETE FROM item; UPDATE wr.partition SET sequence = 0, read = 0, written = 0`)
	f.expect(f.write(c, 2), flow.ErrClaimLost)
	f.expect(c.Release(t.Context(), Completed, nil, nil, false), flow.ErrClaimLost)
	if again := f.claim(c.Token); again.Counts.Written != 0 {
		t.Errorf("claimed again at %+v", again.Counts)
	}
	f.expect(f.owner.EndStep(t.Context(), "a", f.step, nil), ErrIncomplete)
}

func TestPartitionThatKeepsLosingItsWorkerFails(t *testing.T) {
	f := newFixture(t)
	for n := range maxLosses { // progress between the losses forgives them
		c := f.claim("")
		f.check(f.write(c, n))
		f.lose(c)
	}
	for range maxLosses - 1 {
		f.lose(f.claim(""))
	}
	if failure := must(f.owner.Failure(t.Context(), f.step)); failure == nil || !strings.Contains(failure.Error(), "partition 0 lost its worker 3 times") {
		t.Errorf("failure = %v", failure)
	}
}

func TestFormerManagerCanCommitNothing(t *testing.T) {
	f := newFixture(t)
	id := f.owner.Execution.ID
	_, err := f.adopt(id)
	f.expect(err, ErrManaged)
	f.extend(f.owner.Token, "-1 second")
	must(f.adopt(id))
	f.expect(f.owner.Fenced(t.Context(), func(tx Tx) error { return tx.exec(t.Context(), `DROP TABLE item`) }), flow.ErrClaimLost)
	f.expect(f.owner.End(t.Context(), nil), flow.ErrClaimLost)
	f.exec(`SELECT FROM item`)
}

func TestAnyBytesCanBeStoredAsARejectOrAnError(t *testing.T) {
	f := newFixture(t)
	const odd = "nul \x00 and \xff"
	c := f.claim("")
	reject := flow.Reject{Origin: flow.Origin{Input: odd, Raw: []byte(odd)}, Phase: "read", Err: errors.New(odd)}
	must(must(c.Begin(t.Context())).Commit(t.Context(), flow.Progress{Counts: flow.Counts{Read: 1, Rejected: 1}, Rejects: []flow.Reject{reject}, MaxRejects: 1}))
	f.check(c.Release(t.Context(), Failed, errors.New(odd), nil, false))
	var raws []string
	f.check(f.store.EachReject(t.Context(), c.Instance, true, func(r Reject) error { raws = append(raws, string(r.Raw)); return nil }))
	if len(raws) != 1 || raws[0] != odd {
		t.Errorf("stored %q", raws)
	}
}

func TestPruneKeepsWhatResumesAndWhatMustNotRepeat(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	f.check(f.owner.End(ctx, errors.New("resumable")))
	f.launch(&flow.Job{Name: "j"}, "once")
	f.check(f.owner.End(ctx, nil))
	f.launch(&flow.Job{Name: "j", Repeatable: true}, "often")
	f.check(f.owner.End(ctx, nil))

	f.check(f.store.Register(ctx, func(r *Registry) error {
		if recent, old := must(r.Prune(ctx, LeaseTime*1000)), must(r.Prune(ctx, 0)); recent != 0 || old != 2 {
			t.Errorf("pruned %d and %d, want 0 and 2", recent, old)
		}
		if must(r.Latest(ctx, "j", "once")) == nil || must(r.Latest(ctx, "j", "often")) != nil {
			t.Error("only the run that is not repeatable should be remembered")
		}
		return nil
	}))
	if left := must(f.store.Executions(ctx, Filter{})); len(left) != 1 || left[0].Status != Failed {
		t.Errorf("the list has %+v", left)
	}
}

func TestWitnessesGoOnceNothingCanBeTakenBack(t *testing.T) {
	t.Parallel()
	register := func(f *fixture, do func(r *Registry) error) { f.check(f.store.Register(f.Context(), do)) }
	for name, end := range map[string]func(f *fixture){
		"completed": func(f *fixture) { f.check(f.owner.End(f.Context(), nil)) },
		"started over": func(f *fixture) {
			f.check(f.owner.Fenced(f.Context(), func(tx Tx) error { return f.owner.StartOver(f.Context(), tx, "flow", nil, []string{"a"}) }))
		},
		"undone": func(f *fixture) {
			register(f, func(r *Registry) error {
				_, err := r.Undo(f.Context(), f.owner.instance, func(pgx.Tx) (bool, error) { return true, nil })
				return err
			})
		},
		"pruned": func(f *fixture) {
			f.check(f.owner.End(f.Context(), errors.New("failed")))
			register(f, func(r *Registry) error { return r.Abandon(f.Context(), must(r.Latest(f.Context(), "j", "key"))) })
			register(f, func(r *Registry) error { _, err := r.Prune(f.Context(), 0); return err })
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			const other = -1 // a step of another instance
			f.exec(must(f.owner.WitnessOf(t.Context(), "a")))
			must(f.store.pool.Exec(t.Context(), f.store.sql(`INSERT INTO wr.witness VALUES ($1)`), other))
			end(f)
			if left := must(query(t.Context(), f.store, f.store.pool, pgx.RowTo[int64], `TABLE wr.witness`)); len(left) != 1 || left[0] != other {
				t.Errorf("the witnesses left are of the steps %v", left)
			}
		})
	}
}

func TestPrintedMigrationIsWhatOpenApplies(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	must(pool.Exec(t.Context(), must(Script("state", 0))))
	must(Open(t.Context(), pool, "state")).Close()
	must(pool.Exec(t.Context(), `INSERT INTO state.windrow_migration VALUES (999)`))
	if _, err := Open(t.Context(), pool, "state"); err == nil || !strings.Contains(err.Error(), "version 999") {
		t.Errorf("opening newer state gave %v", err)
	}
}

func TestStopThatMeetsAFrozenManagerLetsOthersIn(t *testing.T) {
	f := newFixture(t)
	ctx, id := t.Context(), f.owner.Execution.ID
	frozen := must(f.store.begin(ctx, f.owner.Token, lazily))
	defer func() { _ = abort(ctx, frozen, nil) }()
	f.check(f.owner.fence(ctx, Tx{f.store, frozen}))

	entered, stopped := make(chan bool, 100), make(chan error)
	go func() {
		stopped <- f.store.Register(ctx, func(r *Registry) error { entered <- true; return r.RequestStop(ctx, id) })
	}()
	<-entered
	f.extend(f.owner.Token, "-1 second")
	must(f.adopt(id))
	f.check(<-stopped)
}
