// Package kubernetes tests the Kubernetes launcher and the shipped manifests against a stand-in for a cluster.
package kubernetes

import (
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

const (
	rawChunk   = `(?i)COPY .*text_json`
	maxWorkers = 2
)

// A trial is the arXiv job as the shipped manager Job runs it. Workers reach the database through a proxy.
type trial struct {
	*cluster
	site  rig.Site
	proxy *rig.Proxy
	want  rig.Arxiv
	args  []string
}

func newTrial(t *testing.T) *trial {
	t.Helper()
	site := rig.New(t)
	proxied, proxy := site.Proxied()
	tr := &trial{cluster: newCluster(t), site: site, proxy: proxy, want: rig.Arxiv{Content: rig.Snapshot(t, 7, 300)}}
	tr.secrets["windrow"]["DATABASE_URL"] = proxied.DatabaseURL
	mounts := strings.NewReplacer("/data/snapshot.json", site.Write("snapshot.json", tr.want.Content), "/etc/windrow", shipped(""))
	for _, arg := range manifest[batchv1.Job](t, "manager-job.yaml", 0).Spec.Template.Spec.Containers[0].Args {
		tr.args = append(tr.args, mounts.Replace(arg))
	}
	tr.args = append(tr.args, "--kubeconfig="+tr.kubeconfig, "--json", "--max-workers=2", "--partitions=3", "--chunk-size=10")
	return tr
}

func (tr *trial) run(more ...string) *rig.Process {
	return tr.site.Manager(append(tr.args, more...)...)
}

// runHalfway returns once both workers own a partition and are held, with rows committed.
func (tr *trial) runHalfway() (*rig.Process, *rig.Trap) {
	trap, run := tr.proxy.Hold(rig.MidCopy, rawChunk, 2), tr.run()
	trap.Await(run)
	tr.site.Await(`SELECT count(*) = $1 AND sum(written) > 0 FROM windrow.windrow_partition WHERE status = 'STARTED'`, maxWorkers)
	return run, trap
}

func (tr *trial) completes(run *rig.Process) {
	tr.t.Helper()
	tr.want.Check(tr.site, run)
	tr.site.CheckClean()
	tr.awaitEmpty()
	equal(tr.t, "the most Jobs at once", read(tr.cluster, &tr.peak), maxWorkers)
}

func (tr *trial) count(aggregate string) int {
	return rig.Value[int](tr.site, `SELECT `+aggregate+` FROM windrow.windrow_partition`)
}

func TestArxiv(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.completes(tr.run())
	submitted := read(tr.cluster, &tr.submitted)
	equal(t, "Jobs", len(submitted), tr.count("count(*)"))
	database, err := url.Parse(tr.site.DatabaseURL)
	rig.Must(t, err)
	for _, job := range submitted {
		if strings.Contains(job, database.Host) || strings.Contains(job, database.Scheme+"://") || strings.Contains(job, token) {
			t.Errorf("a credential is in %s", job)
		}
	}
}

func TestWorkersKilled(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	run, trap := tr.runHalfway()
	tr.withRunning(maxWorkers, func(p *pod) { p.signal(os.Kill) })
	trap.Release()
	tr.completes(run)
	run.Says("exited with code 137")
	equal(t, "partitions that were claimed again", tr.count("count(*) FILTER (WHERE attempts > 1)"), maxWorkers)
}

func TestFrozenWorkersAreReplaced(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	run, trap := tr.runHalfway()
	tr.withRunning(maxWorkers, func(p *pod) { p.signal(syscall.SIGSTOP) })
	trap.Release()
	tr.completes(run)
}

func TestManagerKilled(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	run, trap := tr.runHalfway()
	run.Kill()
	run = tr.run().Await("found a Kubernetes Job")
	trap.Release()
	tr.completes(run)
	equal(t, "Jobs", len(read(tr.cluster, &tr.submitted)), tr.count("count(*)"))
	equal(t, "the most claims of a partition", tr.count("max(attempts)"), 1)
}

func TestWorkersOfAKilledManagerFreeze(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	run, trap := tr.runHalfway()
	run.Kill()
	run = tr.run().Await("found a Kubernetes Job")
	tr.withRunning(maxWorkers, func(p *pod) { p.signal(syscall.SIGSTOP) })
	trap.Release()
	tr.completes(run)
}

func TestStopLeavesNoPod(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	run, trap := tr.runHalfway()
	run.Signal(syscall.SIGTERM)
	tr.site.Await(`SELECT status = 'STOPPING' FROM windrow.windrow_execution`)
	trap.Release()
	run.Exits(3)
	tr.awaitEmpty()
	tr.completes(tr.run())
}

func TestWrongImageFailsTheRunAndTheRightOneResumes(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	tr.run("--kube-image=windrow:typo").Exits(1).Says(`ImagePullBackOff: Back-off pulling image "windrow:typo"`)
	tr.awaitEmpty()
	tr.completes(tr.run())
}

func TestBadFlagsAreRefusedBeforeStarting(t *testing.T) {
	t.Parallel()
	tr := newTrial(t)
	for flag, message := range map[string]string{
		"--kube-namespace=":           "--kube-namespace is empty",
		"--kube-namespace=My_Imports": "is not a Kubernetes namespace",
		"--kube-context=other":        `context "other" does not exist`,
		"--kubeconfig=missing":        "read the kubeconfig",
		"--kube-start-timeout=0":      "must be above zero",
		"--launcher=process":          "go with --launcher kubernetes",
	} {
		tr.run(flag).Exits(2).Says(message)
	}
	equal(t, "runs", rig.Value[int](tr.site, `SELECT count(*) FROM windrow.windrow_execution`), 0)
}
