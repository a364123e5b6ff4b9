package integration

import (
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

// An ordeal is a run of many small chunks that a fault is going to hit.
type ordeal struct {
	rig.Site
	t       *testing.T
	proxied rig.Site
	proxy   *rig.Proxy
	path    string
	want    rig.Arxiv
}

func newOrdeal(t *testing.T, s rig.Site) *ordeal {
	t.Helper()
	o := &ordeal{Site: s, t: t}
	o.proxied, o.proxy = s.Proxied()
	o.path, o.want = generate(t, s, 11, 400)
	return o
}

// run is the one command that a user types, however often.
func (o *ordeal) run(more ...string) *rig.Process {
	return runArxiv(o.proxied, o.path, append([]string{"--partitions=3", "--chunk-size=10"}, more...)...)
}

// holdIn lets a step get under way, and holds it there.
func (o *ordeal) holdIn(chunk string, point rig.Point) *rig.Trap {
	return o.proxy.Hold(point, chunk, 2)
}

// awaitMidRun proves that the fault to come lands in mid-run: a transaction is held,
// an owned partition has committed rows, and nothing is published.
func (o *ordeal) awaitMidRun(trap *rig.Trap, run *rig.Process) {
	o.t.Helper()
	trap.Await(run)
	o.Await(`SELECT EXISTS (SELECT FROM windrow.windrow_partition WHERE status = 'STARTED' AND written > 0)`)
	equal(o.t, "published before the fault", o.published(), false)
}

func (o *ordeal) published() bool {
	return rig.Value[bool](o.Site, `SELECT to_regclass('raw_arxiv_entry') IS NOT NULL OR to_regclass('arxiv_article_entry') IS NOT NULL`)
}

// survived expects the result of an undisturbed run, reached without starting over.
func (o *ordeal) survived(run *rig.Process) {
	o.t.Helper()
	o.want.Check(o.Site, run)
	equal(o.t, "instances", rig.Value[int](o.Site, `SELECT count(*) FROM windrow.windrow_instance`), 1)
	o.CheckClean()
}

// retaken expects that the fault cost some partition its owner.
func (o *ordeal) retaken() {
	o.t.Helper()
	equal(o.t, "a partition was claimed again", rig.Value[bool](o.Site, `SELECT max(attempts) > 1 FROM windrow.windrow_partition`), true)
}

var moments = []struct {
	name, chunk string
	point       rig.Point
}{
	{"in mid-COPY", rawChunk, rig.MidCopy},
	{"before COMMIT", articleChunk, rig.BeforeCommit},
	{"after COMMIT", rawChunk, rig.AfterCommit},
}

func TestWorkerKilled(t *testing.T) {
	t.Parallel()
	for _, moment := range moments {
		t.Run(moment.name, func(t *testing.T) {
			t.Parallel()
			o := newOrdeal(t, rig.Distributed(t))
			trap, victim, run := o.holdIn(moment.chunk, moment.point), o.proxied.Worker(), o.run()
			o.awaitMidRun(trap, run)
			victim.Kill()
			trap.Release() // what it had sent still arrives
			o.Worker()
			o.survived(run)
			run.Says("has gone silent")
			o.retaken()
		})
	}
}

func TestManagerKilled(t *testing.T) {
	t.Parallel()
	o := newOrdeal(t, rig.Distributed(t))
	o.proxied.Worker("--slots=1")
	trap, run := o.holdIn(rawChunk, rig.MidCopy), o.run()
	o.awaitMidRun(trap, run)
	rig.Eventually(t, func() error {
		for _, requests := range o.NATS.Queued(t) {
			if requests >= 2 {
				return nil
			}
		}
		return errors.New("the other partitions are not queued")
	})
	run.Kill()
	trap.Release()
	// The worker finishes the step with no manager to hear of it.
	o.Await(`SELECT bool_and(status = 'COMPLETED') FROM windrow.windrow_partition`)
	equal(t, "published with no manager", o.published(), false)
	o.survived(o.run())
	equal(t, "most claims of a partition", rig.Value[int](o.Site, `SELECT max(attempts) FROM windrow.windrow_partition`), 1)
}

func TestManagerKilledWhilePublishing(t *testing.T) {
	t.Parallel()
	o := newOrdeal(t, rig.New(t))
	trap, run := o.proxy.Hold(rig.BeforeCommit, publishing, 0), o.run()
	trap.Await(run)
	run.Kill()
	trap.Cut()
	equal(t, "published without a commit", o.published(), false)
	o.survived(o.run())
}

func TestManagerFrozenWhilePublishing(t *testing.T) {
	t.Parallel()
	o := newOrdeal(t, rig.New(t))
	trap, sleeper := o.proxy.Hold(rig.BeforeCommit, publishing, 0), o.run()
	trap.Await(sleeper)
	sleeper.Signal(syscall.SIGSTOP)
	o.want.Check(o.Site, runArxiv(o.Site, o.path).Await("joining it"))
	trap.Release()
	sleeper.Signal(syscall.SIGCONT)
	o.survived(sleeper)
}

// With no proxy to be had, a reader's lock is what holds the run.
func TestKilledWithThePrivatePostgres(t *testing.T) {
	t.Parallel()
	s := rig.Bare(t)
	outside, db := keepPrivate(s)
	path, old := generate(t, s, 1, 60)
	old.Check(outside, runArxiv(s, path))
	reader := outside.Connect()
	defer reader.Close(t.Context())
	_, err := reader.Exec(t.Context(), `SET application_name = 'long report'; BEGIN; TABLE raw_arxiv_entry LIMIT 1`)
	rig.Must(t, err)

	path, want := generate(t, s, 2, 90)
	run := runArxiv(s, path).Await("long report")
	if _, differences := old.Compare(outside); len(differences) > 0 {
		t.Errorf("while the run waits, other readers see %q", differences)
	}
	run.Kill()
	db.Kill()
	rig.Eventually(t, func() error {
		if reader.Ping(t.Context()) == nil {
			return errors.New("the private Postgres has outlived its users")
		}
		return nil
	})

	run = runArxiv(s, path).Exits(0)
	outside, db = keepPrivate(s)
	equal(t, "the run that completed", want.Check(outside, run).ID, 2)
	outside.CheckClean()
	db.Signal(os.Interrupt)
	db.Exits(0)
}

func TestEverythingKilled(t *testing.T) {
	t.Parallel()
	t.Run("distributed", func(t *testing.T) {
		t.Parallel()
		s, server := onOwnServer(t)
		o := newOrdeal(t, s)
		trap, worker, run := o.holdIn(articleChunk, rig.MidCopy), o.proxied.Worker(), o.run()
		o.awaitMidRun(trap, run)
		run.Kill()
		worker.Kill()
		o.NATS.Kill()
		server.Crash(t)
		trap.Cut()

		server.Start(t)
		o.NATS.Start(t)
		o.Worker()
		o.survived(o.run())
	})
	t.Run("embedded, from a zip", func(t *testing.T) {
		t.Parallel()
		o := newOrdeal(t, rig.New(t))
		o.path = o.Write("archive.zip", zipped(t, o.want.Content))
		trap, run := o.holdIn(rawChunk, rig.AfterCommit), o.run()
		o.awaitMidRun(trap, run)
		run.Kill()
		trap.Cut()
		o.survived(o.run())
		o.retaken()
	})
}

func TestWorkerFrozenInMidCopy(t *testing.T) {
	t.Parallel()
	o := newOrdeal(t, rig.Distributed(t))
	trap, sleeper, run := o.holdIn(rawChunk, rig.MidCopy), o.proxied.Worker(), o.run()
	o.awaitMidRun(trap, run)
	sleeper.Signal(syscall.SIGSTOP)
	o.Await(`SELECT EXISTS (SELECT FROM pg_stat_progress_copy WHERE datname = current_database())`)

	// Its COPY holds a lock on the staging table, which could not be published unless that backend is ended.
	relief := o.Worker()
	o.survived(run)
	o.retaken()

	// Awake, it adds nothing, and is still good for the next run.
	trap.Release()
	sleeper.Signal(syscall.SIGCONT)
	sleeper.Await("going back to the checkpoint")
	o.survived(run)
	relief.Signal(syscall.SIGTERM)
	relief.Exits(0)
	o.want.Check(o.Site, o.run())
}

// onOwnServer returns a distributed site whose Postgres may be crashed.
func onOwnServer(t *testing.T) (rig.Site, *pgtest.Server) {
	t.Helper()
	s, server := rig.Bare(t), pgtest.NewServer(t)
	s.DatabaseURL, s.NATS = server.URL, rig.StartNATS(t)
	return s, server
}

func TestPostgresCrashes(t *testing.T) {
	t.Parallel()
	s, server := onOwnServer(t)
	o := newOrdeal(t, s)
	traps := []*rig.Trap{o.holdIn(rawChunk, rig.AfterCommit), o.holdIn(articleChunk, rig.MidCopy), o.proxy.Hold(rig.BeforeCommit, publishing, 0)}
	worker, run := o.proxied.Worker(), o.run()
	for _, trap := range traps {
		trap.Await(run)
		equal(t, "published before the crash", o.published(), false)
		server.Crash(t)
		trap.Release()
		server.Start(t)
	}
	o.survived(run)
	worker.Says("going back to the checkpoint")
}

func TestNATSKilledAndWiped(t *testing.T) {
	t.Parallel()
	o := newOrdeal(t, rig.Distributed(t))
	o.proxied.Worker("--slots=1") // so that requests are still queued
	trap, run := o.holdIn(rawChunk, rig.MidCopy), o.run()
	o.awaitMidRun(trap, run)
	o.NATS.Kill()
	rig.Must(t, os.RemoveAll(o.NATS.Store))
	o.NATS.Start(t)
	trap.Release()
	o.survived(run)
}

func TestConnectionCut(t *testing.T) {
	t.Parallel()
	for _, moment := range moments {
		t.Run(moment.name, func(t *testing.T) {
			t.Parallel()
			o := newOrdeal(t, rig.Distributed(t))
			o.proxied.Worker()
			trap, run := o.holdIn(moment.chunk, moment.point), o.run()
			o.awaitMidRun(trap, run)
			trap.Cut()
			o.survived(run)
			o.retaken()
		})
	}
}

func TestReplyToTheManagersCommitIsLost(t *testing.T) {
	t.Parallel()
	for name, statement := range map[string]string{
		"starting":   `INSERT INTO \S*windrow_execution\b`,
		"staging":    `CREATE TABLE .*text_json`,
		"planning":   `(?i)(INSERT INTO|COPY) \S*windrow_partition`,
		"publishing": publishing,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOrdeal(t, rig.New(t))
			trap, run := o.proxy.Hold(rig.AfterCommit, statement, 0), o.run()
			trap.Await(run)
			equal(t, "published", o.published(), statement == publishing)
			trap.Cut()
			if name == "starting" && run.Wait() == exitFailed { // until it has a run, a command does not wait for its database
				run = o.run()
			}
			o.survived(run)
		})
	}
}

func TestSignalStopsAndTheSameCommandResumes(t *testing.T) {
	t.Parallel()
	for signal, site := range map[syscall.Signal]func(testing.TB) rig.Site{syscall.SIGINT: rig.New, syscall.SIGTERM: rig.Distributed} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			o := newOrdeal(t, site(t))
			if o.NATS != nil {
				o.proxied.Worker()
			}
			trap, run := o.holdIn(rawChunk, rig.MidCopy), o.run()
			o.awaitMidRun(trap, run)
			run.Signal(signal)
			o.Await(`SELECT status = 'STOPPING' FROM windrow.windrow_execution`)
			trap.Release()
			report := rig.Decode[rig.Report](run.Exits(exitStopped).Says("to resume: ", "run arxiv file="+o.path))
			if step := report.Steps[0]; report.Status != "STOPPED" || step.Read == 0 || step.Read >= 400 || step.Read != step.Written+step.Filtered {
				t.Errorf("%+v, want a run that stopped part of the way", report)
			}
			equal(t, "published by a stopped run", o.published(), false)
			o.survived(o.run().Await("resuming run 1"))
			o.retaken()
		})
	}
}

func TestSecondSignalQuits(t *testing.T) {
	t.Parallel()
	o := newOrdeal(t, rig.New(t))
	trap, run := o.holdIn(articleChunk, rig.MidCopy), o.run()
	o.awaitMidRun(trap, run)
	run.Signal(os.Interrupt)
	run.Await("stopping").Signal(os.Interrupt)
	run.Exits(exitStopped).Says("quitting")
	trap.Cut()
	o.survived(o.run())
}

func TestWorkersJoinAndLeave(t *testing.T) {
	t.Parallel()
	o := newOrdeal(t, rig.Distributed(t))
	run := o.run().Await("no worker that knows the job arxiv is up")
	trap := o.holdIn(rawChunk, rig.MidCopy)
	first := o.proxied.Worker("--slots=1")
	o.awaitMidRun(trap, run)

	// A worker that joins takes the partitions that the first has no slot for.
	second := o.Worker("--slots=1")
	o.Await(`SELECT count(*) = 2 FROM windrow.windrow_partition WHERE status = 'COMPLETED'`)
	second.Signal(syscall.SIGTERM)
	second.Exits(0)
	first.Signal(syscall.SIGTERM)
	trap.Release()
	first.Exits(0)
	equal(t, "partitions that leavers still own", rig.Value[int](o.Site, `SELECT count(token) FROM windrow.windrow_partition`), 0)

	o.Worker()
	o.survived(run)
	if workers := rig.Value[int](o.Site, `SELECT count(DISTINCT worker) FROM windrow.windrow_partition`); workers < 2 {
		t.Errorf("%d workers finished partitions, want at least 2", workers)
	}
	equal(t, "a lease had to lapse", strings.Contains(run.Stderr(), "gone silent"), false)
}
