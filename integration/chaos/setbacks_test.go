package chaos

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/windrow-batch/windrow/integration/rig"
)

func readsFile(p *plan) bool { return p.work.input != nil }

func appends(p *plan) bool { return !p.work.staged }

// setbacks are the faults that a command cannot outlast. Each must end in a clear failure with
// nothing lost; once its cause is mended, the round goes on into its storm.
var setbacks = []*fault{
	{name: "two runs on one target", when: afterCommit, strike: rival, alone: true, needs: func(p *plan) bool { return p.work.rival != "" }},
	{name: "input: changed", when: afterCommit, strike: spoilInput(changeInput), alone: true, needs: readsFile},
	{name: "input: truncated", when: afterCommit, strike: spoilInput(truncateInput), alone: true, needs: readsFile},
	{name: "input: removed", when: afterCommit, strike: spoilInput(removeInput), alone: true, needs: readsFile},
	{name: "target: dropped between attempts", when: afterCommit, strike: spoilTarget("DROP"), alone: true, needs: appends},
	{name: "target: truncated between attempts", when: afterCommit, strike: spoilTarget("TRUNCATE"), alone: true, needs: appends},
	{
		name: "staging: dropped between attempts", when: afterCommit, strike: spoilStaging("DROP"), alone: true,
		needs: func(p *plan) bool { return p.work.staged },
	},
	{
		name: "staging: truncated between attempts", when: afterCommit, strike: spoilStaging("TRUNCATE"), alone: true,
		needs: func(p *plan) bool { return p.work.staged && p.work.tables != nil },
	},
	fullDisk, fullDisk, fullDisk, // as it suits few rounds
}

var fullDisk = &fault{
	name: "disk full under an export", when: afterCommit, strike: fillDisk, alone: true,
	needs: func(p *plan) bool { return p.work.tables == nil && distributed(p) && runtime.GOOS == "linux" },
}

// rival expects a run with another input to be refused.
func rival(s *scene) {
	if s.work.input != nil {
		s.site.Write(rivalName, s.work.input(s.t, *seed+1))
	}
	s.hit()
	s.site.Manager(strings.Fields(s.work.rival)...).Exits(exitRefused).Says("run 1", "stop 1")
}

// fails lets the one command go on, and expects it to fail, to name the cause, and to leave staged output unpublished.
func (s *scene) fails(cause string) {
	before := s.published()
	s.trap.Release()
	command := s.cast(manager)[0]
	s.dismiss(command)
	command.Exits(exitFailed).Says(cause)
	if s.work.staged {
		s.compareOutput(s.published(), before)
	}
}

func (s *scene) published() map[string]string {
	output, _ := s.work.output(s.round, s.site)
	maps.DeleteFunc(output, func(name, _ string) bool { return strings.HasPrefix(name, ".windrow-") })
	return output
}

func (s *scene) repeat() {
	s.holdNext()
	s.repeats++
	s.start(manager)
}

// startAgain expects the same command to write nothing and to ask for --again. It then takes that advice.
func (s *scene) startAgain(exit int, cause string) {
	before := s.published()
	s.repeats++
	refused := s.site.Manager(s.command()...)
	refused.Wait()
	s.compareOutput(s.published(), before)
	refused.Exits(exit).Says(cause, "--again")
	s.site.Exec("DROP TABLE " + strings.Join(s.work.tables, ", ") + "; " + s.work.setup)
	// Only this one command may say --again, so no fault strikes until it has its run.
	chunks := s.proxy.Hold(rig.BeforeStatement, rig.Chunk, 0)
	s.repeats++
	s.freshStarts++
	s.start(manager, "--again").Await(": started")
	s.holdNext()
	chunks.Release()
}

// spoilInput writes the file anew once the run has failed. That is another version of it, so the
// command starts afresh, unless it has left rows in the user's tables.
func spoilInput(spoil func(path string, content []byte) error) func(*scene) {
	return func(s *scene) {
		path, content := filepath.Join(s.site.Dir, inputName), s.work.input(s.t, *seed)
		s.hit()
		rig.Must(s.t, spoil(path, content))
		s.fails(path)
		s.site.Write(inputName, content)
		if appends(s.plan) {
			s.startAgain(exitRefused, "remove those rows")
			return
		}
		s.freshStarts++
		s.repeat()
	}
}

// changeInput keeps the size, and every record valid.
func changeInput(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write(bytes.ReplaceAll(content, []byte("the "), []byte("THE ")))
	return err
}

func truncateInput(path string, content []byte) error {
	return os.Truncate(path, int64(len(content)/2))
}
func removeInput(path string, _ []byte) error { return os.Remove(path) }

// interrupt stops the one command between two attempts.
func (s *scene) interrupt() {
	command := s.cast(manager)[0]
	s.hit()
	command.Signal(syscall.SIGTERM)
	s.site.Await(`SELECT status = 'STOPPING' FROM windrow.windrow_execution`)
	s.trap.Release()
	s.dismiss(command)
	command.Exits(exitStopped)
}

// spoilTarget drops or truncates the tables that a stopped run has appended to.
func spoilTarget(verb string) func(*scene) {
	return func(s *scene) {
		s.interrupt()
		if s.site.Exec(verb + " TABLE " + strings.Join(s.work.tables, ", ")); verb == "DROP" {
			s.site.Exec(s.work.setup)
		}
		s.startAgain(exitFailed, "truncated")
	}
}

// spoilStaging drops or truncates what a stopped run has staged. The same instance then does its steps again.
func spoilStaging(verb string) func(*scene) {
	return func(s *scene) {
		s.interrupt()
		if s.work.tables == nil {
			rig.Must(s.t, os.RemoveAll(filepath.Join(s.site.Dir, "out")))
		} else {
			s.site.Exec(verb + " TABLE " + strings.Join(rig.Value[[]string](s.site, `SELECT ARRAY(`+rig.StagingTables+`)`), ", "))
		}
		s.repeat()
	}
}

// fillDisk hits the workers as they write, or the manager as it assembles the files.
func fillDisk(s *scene) {
	var lifts []func()
	for _, a := range s.cast(pick(s.dice, worker, worker, manager)) {
		lift, err := a.LimitFiles(300)
		rig.Must(s.t, err)
		lifts = append(lifts, lift)
	}
	s.hit()
	s.fails("file too large")
	for _, lift := range lifts {
		lift()
	}
	s.repeat()
}
