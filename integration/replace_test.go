package integration

import (
	"bytes"
	"os"
	"runtime"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestReplacingKeepsViewsAndGrants(t *testing.T) {
	t.Parallel()
	s, _, _ := loaded(t)
	role, reader := newRole(t, s)
	s.Exec(`CREATE VIEW titles AS SELECT title FROM arxiv_article_entry; GRANT SELECT ON raw_arxiv_entry TO ` + role)
	path, want := generate(t, s, 2, 200)
	rows := want.Check(s, runArxiv(s, path)).Steps[0].Written
	equal(t, "rows in the view", rig.Value[int64](s, `SELECT count(*) FROM titles`), rows)
	equal(t, "rows that the grantee sees", rig.Value[int64](reader, `SELECT count(*) FROM raw_arxiv_entry`), rows)
	s.CheckClean()
}

func TestReplacingRefusesForeignTables(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Exec(`CREATE TABLE arxiv_article_entry AS SELECT 'mine' AS note`)
	path, _ := generate(t, s, 1, 20)
	runArxiv(s, path).Exits(exitRefused).Says("arxiv_article_entry", "did not create it", "hint: ")
	equal(t, "the table", rig.Value[string](s, `SELECT note FROM arxiv_article_entry`), "mine")
	s.CheckClean()
}

func TestReplacingRefusesToShrink(t *testing.T) {
	t.Parallel()
	s, _, unchanged := loaded(t)
	path, want := generate(t, s, 2, 12)
	runArxiv(s, path).Exits(exitFailed).Says("less than half", "--allow-shrink")
	unchanged()
	want.Check(s, runArxiv(s, path, "--allow-shrink"))
	s.CheckClean()
}

// oneByteEdit changes a DOI that has been loaded by now, and keeps the file's size.
func (o *ordeal) oneByteEdit() {
	at := bytes.Index(o.want.Content, []byte(`"doi":"10.`)) + len(`"doi":"1`)
	o.want.Content[at] = '9'
	file, err := os.OpenFile(o.path, os.O_WRONLY, 0)
	rig.Must(o.t, err)
	_, err = file.WriteAt(o.want.Content[at:at+1], int64(at))
	rig.Must(o.t, err)
	rig.Must(o.t, file.Close())
}

func TestChangedInputIsNeverResumed(t *testing.T) {
	t.Parallel()
	t.Run("between attempts", func(t *testing.T) {
		t.Parallel()
		o := newOrdeal(t, rig.New(t))
		trap, run := o.holdIn(articleChunk, rig.MidCopy), o.run()
		o.awaitMidRun(trap, run)
		run.Kill()
		trap.Cut()
		o.oneByteEdit()
		o.want.Check(o.Site, o.run().Await("run 2: started"))
		o.CheckClean()
	})
	t.Run("before publishing", func(t *testing.T) {
		t.Parallel()
		o := newOrdeal(t, rig.New(t))
		trap, run := o.holdIn(articleChunk, rig.MidCopy), o.run()
		o.awaitMidRun(trap, run)
		o.oneByteEdit()
		trap.Release()
		run.Exits(exitFailed).Says(o.path, "changed")
		equal(t, "published", o.published(), false)
		o.Manager("restart", "1").Exits(exitRefused)
		o.want.Check(o.Site, o.run().Await("run 2: started"))
		o.CheckClean()
	})
}

func TestTwoRunsOnOneTarget(t *testing.T) {
	t.Parallel()
	o := newOrdeal(t, rig.New(t))
	trap, run := o.holdIn(rawChunk, rig.MidCopy), o.run()
	o.awaitMidRun(trap, run)
	runArxiv(o.Site, o.Write("other.jsonl", rig.Snapshot(t, 2, 300))).Exits(exitRefused).Says("run 1", "is writing", "stop 1")
	twin := o.run().Await("joining it")
	trap.Release()
	o.survived(run)
	equal(t, "the run that the same command reports", o.want.Check(o.Site, twin).ID, 1)
}

func TestWorkerThatCannotSeeTheFileIsNamed(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("needs a path that leads elsewhere in each process")
	}
	s := rig.Distributed(t)
	_, want := generate(t, s, 1, 50)
	elsewhere := s
	elsewhere.Dir = rig.Bare(t).Dir
	elsewhere.Worker()
	run := runArxiv(s, "/proc/self/cwd/snapshot.jsonl").Await("declined").Await("no such file")
	s.Worker()
	want.Check(s, run)
	s.CheckClean()
}

func TestRunWithNoWorkerFailsResumably(t *testing.T) {
	t.Parallel()
	s := rig.Distributed(t)
	path, want := generate(t, s, 1, 50)
	runArxiv(s, path, "--stall-timeout=2s").Exits(exitFailed).Says("no worker that knows the job arxiv", "to resume: ")
	s.Worker()
	want.Check(s, runArxiv(s, path, "--stall-timeout=1m").Await("resuming run 1"))
	s.CheckClean()
}
