// Package launcher tests running a process for each partition.
package launcher

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/integration/rig/jobs"
)

func TestMain(m *testing.M) { rig.Main(m) }

func launch(s rig.Site, args ...string) *rig.Process {
	return s.Manager(append(args, "--launcher=process", "--worker-log-dir="+filepath.Join(s.Dir, "logs"), "--json")...)
}

var announced = regexp.MustCompile(`worker (\d+) logs to (\S+)`)

// children returns the pid of each worker that run has launched, and checks that its log is there.
func children(t *testing.T, run *rig.Process) (pids []int) {
	t.Helper()
	for _, match := range announced.FindAllStringSubmatch(run.Stderr(), -1) {
		pid, err := strconv.Atoi(match[1])
		rig.Must(t, err)
		_, err = os.Stat(match[2])
		rig.Must(t, err)
		pids = append(pids, pid)
	}
	return pids
}

func awaitGone(t *testing.T, pids []int) {
	t.Helper()
	rig.Eventually(t, func() error {
		for _, pid := range pids {
			// An orphan may stay a zombie, if nothing in this container reaps it.
			if stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ") {
				return fmt.Errorf("worker %d is still there", pid)
			}
		}
		return nil
	})
}

// wrapper writes a worker command that runs script, in which $manager is the manager's program.
func wrapper(t *testing.T, s rig.Site, script string) string {
	t.Helper()
	if _, err := os.Stat("/proc/self/exe"); err != nil {
		t.Skip("the script finds the manager's program through /proc")
	}
	return "--worker-command=" + s.WriteProgram("wrapper", []byte("#!/bin/sh\nPATH=/usr/bin:/bin\nmanager=/proc/$PPID/exe\n"+script))
}

func read(t *testing.T, s rig.Site, name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(s.Dir, name))
	rig.Must(t, err)
	return string(content)
}

func counting(t *testing.T) rig.Site {
	s := rig.New(t).Custom()
	s.Exec(jobs.CountTable)
	return s
}

func TestNoMoreThanMaxWorkersRunAtOnce(t *testing.T) {
	t.Parallel()
	s := counting(t)
	// The first waits for the second, so two do run at once.
	command := wrapper(t, s, `echo + >>events; until [ $(wc -l <events) -ge 2 ]; do sleep 0.02; done; $manager worker "$@"; echo - >>events`)
	run := launch(s, "run", "count", "parts=3", "--max-workers=2", command).Exits(0)
	now, most := 0, 0
	for _, event := range strings.Fields(read(t, s, "events")) {
		now += map[string]int{"+": 1, "-": -1}[event]
		most = max(most, now)
	}
	if launched := children(t, run); len(launched) != 3 || most != 2 {
		t.Errorf("%d launches and %d at once, want 3 and 2", len(launched), most)
	}
	if rows := rig.Value[int](s, `SELECT count(*) FROM numbers`); rows != 100 {
		t.Errorf("%d rows", rows)
	}
	if launched := children(t, launch(s, "run", "count", "rows=0").Exits(0)); len(launched) != 0 {
		t.Errorf("an empty plan launched %v", launched)
	}
}

func TestWorkerGetsTheConfiguredArgumentsAndEnvironment(t *testing.T) {
	t.Setenv("foo", "zoo")
	t.Setenv("task", "batch")
	for _, clean := range []bool{false, true} {
		s := counting(t)
		command := wrapper(t, s, `echo "$foo $baz ${task:-unset}" >seen; echo "$@" >args; exec $manager worker "$@"`)
		s.Manager("run", "count", "tag=mine", "--launcher=process", "--worker-log-dir=logs", command, "--database-url="+s.DatabaseURL,
			"--worker-env=foo=bar", "--worker-env=baz=qux", "--worker-arg=--verbose", fmt.Sprint("--worker-clean-env=", clean)).Exits(0)
		if got, want := read(t, s, "seen"), map[bool]string{false: "bar qux batch\n", true: "bar qux unset\n"}[clean]; got != want {
			t.Errorf("the worker saw %q, want %q", got, want)
		}
		if args := read(t, s, "args"); !strings.HasPrefix(args, "--verbose --execution 1 --partition 1 ") || strings.Contains(args, "postgres:") || strings.Contains(args, "mine") {
			t.Errorf("the worker's arguments were %q", args)
		}
	}
}

func TestWorkerThatCannotWorkFailsItsPartitionWithTheReason(t *testing.T) {
	t.Parallel()
	s := counting(t)
	for i, c := range []struct{ command, reason string }{
		{"--worker-command=./absent", "no such file"},
		{"--worker-command=true", "exited without finishing"},
		{wrapper(t, s, `echo out of luck >&2; exit 7`), "exit status 7; its log"},
	} {
		run := launch(s, "run", "count", fmt.Sprint("tag=", i), c.command).Exits(1).Says("partition 0 lost its worker 3 times", c.reason)
		if strings.Contains(run.Stderr(), "gone silent") {
			t.Error("the manager waited for a lease")
		}
	}
	launch(s, "run", "count", "quirk=die", "at=5").Exits(1).Says("partition 0 lost its worker 3 times")
}

func TestWorkerThatDeclinesAndExitsLateIsNotLaunchedForEver(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	path := s.Write("snapshot.jsonl", rig.Snapshot(t, 1, 10))
	// The file is away for as long as the worker looks for it.
	command := wrapper(t, s, `mv snapshot.jsonl away; $manager worker "$@"; status=$?; mv away snapshot.jsonl; sleep 0.6; exit $status`)
	run := launch(s, "run", "arxiv", "file="+path, command, "--worker-env=API_TOKEN=hunter2").Exits(1).Says("lost its worker 3 times", "no such file")
	if launched := children(t, run); len(launched) != 3 || strings.Contains(run.Stderr(), "hunter2") {
		t.Errorf("%d launches, and the output:\n%s", len(launched), run.Stderr())
	}
}

func TestWhatAWorkerHasStartedEndsWithIt(t *testing.T) {
	t.Parallel()
	s := counting(t)
	launch(s, "run", "count", wrapper(t, s, `sleep 600 & echo $! >left; exec $manager worker "$@"`)).Exits(0)
	pid, err := strconv.Atoi(strings.TrimSpace(read(t, s, "left")))
	rig.Must(t, err)
	awaitGone(t, []int{pid})
}

// held starts the arXiv job, and returns once its only worker is held up in mid-run.
func held(t *testing.T) (s rig.Site, want rig.Arxiv, start func() *rig.Process, run *rig.Process, release func()) {
	s = rig.New(t)
	want.Content = rig.Snapshot(t, 3, 400)
	path := s.Write("snapshot.jsonl", want.Content)
	proxied, proxy := s.Proxied()
	trap := proxy.Hold(rig.BeforeCommit, `COPY .*text_json`, 2)
	start = func() *rig.Process {
		return launch(proxied, "run", "arxiv", "file="+path, "--partitions=3", "--chunk-size=10", "--max-workers=1")
	}
	run = start()
	trap.Await(run)
	run.Await("logs to")
	return s, want, start, run, trap.Cut
}

func TestArxivSurvivesAWorkerThatIsKilledOrFrozen(t *testing.T) {
	t.Parallel()
	for signal, says := range map[syscall.Signal]string{syscall.SIGKILL: "signal: killed", syscall.SIGSTOP: "gone silent"} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			s, want, _, run, release := held(t)
			if holds := s.Manager("workers").Exits(0).Stdout(); !strings.Contains(holds, "run 1 import-raw #0") {
				t.Errorf("the workers are:\n%s", holds)
			}
			rig.Must(t, syscall.Kill(children(t, run)[0], signal))
			release()
			want.Check(s, run)
			run.Says(says)
			if signal == syscall.SIGKILL && strings.Contains(run.Stderr(), "gone silent") {
				t.Error("the manager waited for the dead worker's lease")
			}
			for _, pid := range children(t, run) {
				if syscall.Kill(pid, 0) == nil {
					t.Errorf("worker %d outlived the run", pid)
				}
			}
			s.CheckClean()
		})
	}
}

func TestNoWorkerOutlivesAKilledManager(t *testing.T) {
	t.Parallel()
	s, want, start, run, release := held(t)
	pids := children(t, run)
	run.Signal(syscall.SIGKILL) // the manager alone, not its group
	run.Wait()
	release()
	awaitGone(t, pids)
	again := start()
	want.Check(s, again)
	awaitGone(t, slices.Concat(pids, children(t, again)))
}
