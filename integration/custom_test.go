package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

const refuse55 = `ALTER TABLE numbers ADD CONSTRAINT not_55 CHECK (n <> 55) NOT VALID`

func TestJobsListsAProgramsOwnJobs(t *testing.T) {
	t.Parallel()
	s := rig.Bare(t).Custom()
	type job struct {
		Name  string
		Steps []string
	}
	listed := rig.Decode[struct{ Jobs []job }](s.Manager("jobs", "--json").Exits(0)).Jobs
	if !slices.ContainsFunc(listed, func(j job) bool {
		return j.Name == "split" && slices.Equal(j.Steps, []string{"evens", "odds", "total"})
	}) {
		t.Errorf("the jobs are %v", listed)
	}
	s.Manager("jobs").Exits(0).Await("stored with each number")
}

func TestCompletedJobIsNotRepeatedEvenAfterPruning(t *testing.T) {
	t.Parallel()
	c := newCounting(t, rig.New(t))
	c.completes(count(c.Site))
	count(c.Site).Exits(exitDone).Says("run 1", "--again")
	count(c.Site, "--ok-if-done").Exits(0)
	c.Exec(refuse55)
	count(c.Site, "tag=old").Exits(exitFailed)

	equal(t, "pruned too soon", rig.Decode[struct{ Pruned int }](c.Manager("prune", "--json").Exits(0)).Pruned, 0)
	equal(t, "pruned", rig.Decode[struct{ Pruned int }](c.Manager("prune", "--older-than=0s", "--json").Exits(0)).Pruned, 1)
	count(c.Site).Exits(exitDone)
	c.holds("", 100)
	c.holds("old", 50)
	c.Exec(`ALTER TABLE numbers DROP CONSTRAINT not_55`)
	c.Manager("restart", "2").Exits(0)
	c.holds("old", 100)

	count(c.Site, "--again").Exits(0)
	equal(t, "rows after --again", c.rows(), 300)
}

func TestAbandonRemovesPrivateFilesAndRemembersRows(t *testing.T) {
	t.Parallel()
	c := newCounting(t, rig.New(t))
	c.Exec(refuse55)
	count(c.Site).Exits(exitFailed).Says("not_55")
	c.Manager("abandon", "1").Exits(0).Await("run 1 is ABANDONED")
	c.Manager("restart", "1").Exits(exitRefused)
	count(c.Site).Exits(exitRefused).Says("abandoned", "--again")
	c.holds("", 50)

	entries := func() int {
		found, err := os.ReadDir(filepath.Join(c.Dir, "out"))
		rig.Must(t, err)
		return len(found)
	}
	input := c.Write("items.jsonl", []byte(strings.Repeat(`{"id":1}`+"\n", 50)+"oops\n"))
	c.Manager("run", "roll", "file="+input, "--chunk-size=10").Exits(exitFailed)
	equal(t, "private folders of a failed run", entries(), 1)
	c.Manager("abandon", "2").Exits(0)
	equal(t, "private folders of an abandoned run", entries(), 0)
	c.CheckClean()
}

func TestServeDrivesDetachedRunsAndAdoptsOrphans(t *testing.T) {
	t.Parallel()
	const completed = `SELECT status = 'COMPLETED' FROM windrow.windrow_execution WHERE id = $1`
	c := newCounting(t, rig.Distributed(t))
	count(c.Site, "--detach").Exits(exitRefused).Says("serve")

	// With no worker yet, a run lasts while its managers come and go.
	first := c.Manager("serve", "--listen=127.0.0.1:0").Await("manager ready")
	equal(t, "the detached run", rig.Decode[rig.Report](count(c.Site, "tag=detached", "--detach").Exits(0)).ID, 1)
	first.Await("run taken up").Signal(syscall.SIGTERM)
	first.Exits(0).Says("run handed over")
	count(c.Site, "tag=orphan").Await("run 2: started").Kill()

	c.Manager("serve", "--listen=127.0.0.1:0")
	c.Worker()
	c.Await(completed, 1)
	c.Await(completed, 2)
	c.holds("detached", 100)
	c.holds("orphan", 100)
	c.CheckClean()
}
