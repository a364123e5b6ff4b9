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

// setbacks are the faults that a command cannot outlast. Each must end in a clear failure with
// nothing lost; once its cause is mended, the round goes on into its storm.
var setbacks = []*fault{
	{name: "two runs on one target", when: afterCommit, strike: rival, alone: true, needs: func(p *plan) bool { return p.work.rival != "" }},
	{name: "input: changed", when: afterCommit, strike: spoilInput(changeInput), alone: true, needs: readsFile},
	{name: "input: truncated", when: afterCommit, strike: spoilInput(truncateInput), alone: true, needs: readsFile},
	{name: "input: removed", when: afterCommit, strike: spoilInput(removeInput), alone: true, needs: readsFile},
	{name: "target: dropped between attempts", when: afterCommit, strike: spoilTarget("DROP"), alone: true},
	{
		name: "target: truncated between attempts", when: afterCommit, strike: spoilTarget("TRUNCATE"), alone: true,
		needs: func(p *plan) bool { return p.work.tables != nil },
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

// spoilInput puts the file back as it was once the run has failed. Had any chunk read the spoilt one, the result would differ.
func spoilInput(spoil func(path string, content []byte) error) func(*scene) {
	return func(s *scene) {
		path, content := filepath.Join(s.site.Dir, inputName), s.work.input(s.t, *seed)
		original, err := os.Stat(path)
		rig.Must(s.t, err)
		s.hit()
		rig.Must(s.t, spoil(path, content))
		s.fails(path)
		s.site.Write(inputName, content)
		rig.Must(s.t, os.Chtimes(path, original.ModTime(), original.ModTime()))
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

// spoilTarget stops the run, and drops or truncates what it has written to.
func spoilTarget(verb string) func(*scene) {
	return func(s *scene) {
		command := s.cast(manager)[0]
		s.hit()
		command.Signal(syscall.SIGTERM)
		s.site.Await(`SELECT status = 'STOPPING' FROM windrow.windrow_execution`)
		s.trap.Release()
		s.dismiss(command)
		command.Exits(exitStopped)
		if s.work.staged { // the same command starts over
			if s.work.tables == nil {
				rig.Must(s.t, os.RemoveAll(filepath.Join(s.site.Dir, "out")))
			} else {
				s.site.Exec(verb + " TABLE " + strings.Join(rig.Value[[]string](s.site, `SELECT ARRAY(`+rig.StagingTables+`)`), ", "))
			}
			s.repeat()
			return
		}
		tables := strings.Join(s.work.tables, ", ")
		if s.site.Exec(verb + " TABLE " + tables); verb == "DROP" {
			s.site.Exec(s.work.setup)
		}
		s.repeats++
		if refused := s.site.Manager(s.command()...); refused.Wait() == 0 {
			s.t.Fatalf("%s: the run went on from its checkpoint after %s TABLE", wrongResult, verb)
		} else {
			refused.Says("truncated", "--again")
		}
		s.site.Exec("DROP TABLE " + tables + "; " + s.work.setup)
		// Only this one command may say --again, so no fault strikes until it has its run.
		chunks := s.proxy.Hold(rig.BeforeStatement, rig.Chunk, 0)
		s.repeats++
		s.start(manager, "--again").Await(": started")
		s.holdNext()
		chunks.Release()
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
