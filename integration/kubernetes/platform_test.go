package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/internal/launcher"
	"github.com/windrow-batch/windrow/internal/launcher/kubernetes"
)

// script is a pod template whose worker is a shell script.
func script(text string) string {
	return fmt.Sprintf(`spec: {containers: [{name: worker, command: [/bin/sh, -c, %q, sh]}]}`, text)
}

var endless = script("exec /bin/sleep 600")

func (c *cluster) platform(config kubernetes.Config, template string) *kubernetes.Platform {
	c.t.Helper()
	config.Kubeconfig, config.PodTemplate = c.kubeconfig, c.write("pod.yaml", template)
	config.Image, config.Deployment = cmp.Or(config.Image, image), cmp.Or(config.Deployment, "0a1b2c3d")
	platform, err := kubernetes.New(config)
	rig.Must(c.t, err)
	return platform
}

// launch runs a worker in the background, and returns the way to wait for it.
func launch(ctx context.Context, platform *kubernetes.Platform, execution int64, name string, args ...string) (wait func() error) {
	done := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, rig.Patience)
		defer cancel()
		done <- platform.Run(ctx, launcher.Assignment{Job: "any job", Execution: execution, Partition: 1, Name: name, Args: args})
	}()
	return func() error { return <-done }
}

func failsWith(t *testing.T, err error, pattern string) {
	t.Helper()
	if err == nil || !regexp.MustCompile(`(?s)`+pattern).MatchString(err.Error()) {
		t.Errorf("got %v, want an error like %s", err, pattern)
	}
}

func TestFailuresCarryKubernetessReason(t *testing.T) {
	t.Parallel()
	quota, soon := errors.New("exceeded quota: compute, requested: cpu=1"), kubernetes.Config{StartTimeout: time.Second}
	for name, test := range map[string]struct {
		config   kubernetes.Config
		template string
		before   func(*cluster)
		during   func(*cluster, *pod)
		want     string
	}{
		"secret":          {config: kubernetes.Config{Secret: "gone"}, want: `CreateContainerConfigError: secret "gone" not found`},
		"namespace":       {config: kubernetes.Config{Namespace: "other"}, want: `cannot create resource "jobs" in the namespace "other"`},
		"misspelt field":  {template: `spec: {containers: [{name: worker, resorces: {}}]}`, want: `unknown field .*resorces`},
		"missing volume":  {template: `spec: {containers: [{volumeMounts: [{name: data, mountPath: /data}]}]}`, want: `volumeMounts: Not found: "data"`},
		"missing program": {template: `spec: {containers: [{command: [/no/worker]}]}`, want: `code 128 \(StartError: .*/no/worker`},
		"crash":           {template: script(`i=0; while [ $i -lt 30 ]; do i=$((i+1)); echo line $i; done; exit 7`), want: `code 7 \(Error\); its log ends:\nline 11\n.*line 30$`},
		"no node":         {config: soon, before: func(c *cluster) { c.unschedulable = "0/3 nodes are available" }, want: `within 1s .*Unschedulable: 0/3 nodes`},
		"quota of Pods":   {config: soon, before: func(c *cluster) { c.refusePods = quota }, want: `within 1s .*exceeded quota: compute`},
		"quota of Jobs":   {config: soon, before: func(c *cluster) { c.refuseJobs = quota }, want: `exceeded quota: compute`},
		"admission":       {before: func(c *cluster) { c.refusePods = errors.New("violates PodSecurity") }, want: `was refused: .*violates PodSecurity`},
		"evicted": {want: `Evicted: The node was low on memory`, during: func(_ *cluster, p *pod) {
			p.Status.Phase, p.Status.Reason, p.Status.Message = corev1.PodFailed, "Evicted", "The node was low on memory"
		}},
		"Pod deleted": {during: (*cluster).deletePod, want: `its Pod was deleted`},
		"Job deleted": {during: func(c *cluster, p *pod) { delete(c.jobs, p.job.Name); c.deletePod(p) }, want: `Job one was deleted`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t)
			if test.before != nil {
				c.do(func() { test.before(c) })
			}
			wait := launch(t.Context(), c.platform(test.config, cmp.Or(test.template, endless)), 1, "one")
			if test.during != nil {
				c.withRunning(1, func(p *pod) { test.during(c, p) })
			}
			failsWith(t, wait(), test.want)
			c.awaitEmpty()
		})
	}
}

func TestQuotaThatFreesUpIsWaitedFor(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.do(func() { c.refusePods = errors.New("exceeded quota: pods") })
	wait := launch(t.Context(), c.platform(kubernetes.Config{}, script("true")), 1, "one")
	c.awaitCall("list events")
	c.do(func() { c.refusePods = nil })
	rig.Must(t, wait())
}

func (c *cluster) awaitCall(call string) {
	c.t.Helper()
	rig.Eventually(c.t, func() (err error) {
		c.do(func() {
			if !c.used[call] {
				err = errors.New("no call to " + call)
			}
		})
		return err
	})
}

func TestArgumentsArriveUnchangedAndASidecarIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	template := `spec: {containers: [{name: worker, command: [/bin/sh, -c, 'echo "$@" > args', sh], args: [configured]}, {name: proxy, image: proxy}]}`
	rig.Must(t, launch(t.Context(), c.platform(kubernetes.Config{}, template), 1, "one", "$(DATABASE_URL)", "$$")())
	args, err := os.ReadFile(c.dir + "/args")
	rig.Must(t, err)
	equal(t, "the arguments", string(args), "configured $(DATABASE_URL) $$\n")
	c.awaitEmpty()
}

func TestOutagesAreRiddenOut(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	var calls atomic.Int32
	c.do(func() {
		// Every call fails three ways before it succeeds.
		c.outage = func(w http.ResponseWriter, r *http.Request, serve http.Handler) {
			switch calls.Add(1) % 4 {
			case 1:
				http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
			case 2:
				serve.ServeHTTP(httptest.NewRecorder(), r) // it is done, and the reply is lost
				panic(http.ErrAbortHandler)
			case 3:
				http.Error(w, "slow down", http.StatusTooManyRequests)
			default:
				serve.ServeHTTP(w, r)
			}
		}
	})
	rig.Must(t, launch(t.Context(), c.platform(kubernetes.Config{}, script("true")), 1, "one")())
	equal(t, "Jobs", len(read(c, &c.submitted)), 1)
	c.awaitEmpty()
}

func TestCredentialsThatDoNotWorkAreNoOutage(t *testing.T) {
	t.Parallel()
	for setting, want := range map[string]string{`token: `: "Unauthorized", `certificate-authority-data: "[^"]*"`: "certificate"} {
		c := newCluster(t)
		text, err := os.ReadFile(c.kubeconfig)
		rig.Must(t, err)
		c.write("kubeconfig", regexp.MustCompile(setting).ReplaceAllStringFunc(string(text), func(match string) string {
			if match == "token: " {
				return "token: stale-"
			}
			return ""
		}))
		failsWith(t, launch(t.Context(), c.platform(kubernetes.Config{}, endless), 1, "one")(), want)
	}
}

func TestJobsOutliveTheirManagerAndAreFoundAndCleared(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	first, stranger := c.platform(kubernetes.Config{}, endless), c.platform(kubernetes.Config{Deployment: "other"}, endless)
	ctx, quit := context.WithCancel(t.Context())
	waits := []func() error{launch(ctx, first, 1, "one"), launch(ctx, first, 1, "two"), launch(ctx, first, 2, "later"), launch(ctx, stranger, 1, "theirs")}
	c.withRunning(4, func(*pod) {})
	quit()
	for _, wait := range waits {
		failsWith(t, wait(), "canceled")
	}

	second := c.platform(kubernetes.Config{}, endless)
	failsWith(t, launch(t.Context(), second, 1, "theirs")(), "is not this run's")
	c.do(func() { clear(c.used) })
	ctx, dismiss := context.WithCancelCause(t.Context())
	wait := launch(ctx, second, 1, "one")
	c.awaitCall("list pods")
	dismiss(launcher.ErrDismissed)
	failsWith(t, wait(), "dismissed")
	c.withRunning(3, func(p *pod) { equal(t, "the dismissed one runs", p.job.Name == "one", false) })

	rig.Must(t, second.Clear(t.Context(), 1))
	c.withRunning(2, func(p *pod) { equal(t, p.job.Name+" is spared", p.job.Name == "later" || p.job.Name == "theirs", true) })
	equal(t, "Jobs", len(read(c, &c.submitted)), 4)
}

func TestTheRoleGrantsNothingUnused(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.do(func() { c.refusePods = errors.New("exceeded quota: pods") })
	platform := c.platform(kubernetes.Config{}, script("exit 1"))
	ctx, quit := context.WithCancel(t.Context())
	wait := launch(ctx, platform, 1, "one")
	c.awaitCall("list events")
	quit()
	failsWith(t, wait(), "canceled")
	c.do(func() { c.refusePods = nil })
	failsWith(t, launch(t.Context(), platform, 1, "one")(), "code 1")
	c.do(func() {
		for _, rule := range c.rules {
			for _, verb := range rule.Verbs {
				for _, resource := range rule.Resources {
					equal(t, strings.Join([]string{verb, resource, "is used"}, " "), c.used[verb+" "+resource], true)
				}
			}
		}
	})
}
