package windrow

import (
	"time"

	"github.com/windrow-batch/windrow/internal/manager"
	"github.com/windrow-batch/windrow/pkg/repo"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Status is the state of a run or a step.
type Status string

// The statuses. Only a step is ever Pending, and only a run Starting, Stopping or Abandoned.
const (
	Pending   = Status(repo.Pending)
	Starting  = Status(repo.Starting)
	Started   = Status(repo.Started)
	Stopping  = Status(repo.Stopping)
	Stopped   = Status(repo.Stopped)
	Failed    = Status(repo.Failed)
	Completed = Status(repo.Completed)
	Abandoned = Status(repo.Abandoned)
)

// Report is a run and its steps.
type Report struct {
	ID     int64
	Job    string
	Status Status
	Error  string // of a failure
	Hint   string // what to do about it
	Steps  []StepReport
}

// StepReport is a step, with sums over all its partitions and all executions so far.
type StepReport struct {
	Name   string
	Status Status
	step.Counts
	Commits    int64
	Rollbacks  int64
	Partitions int
	Progress   float64 // from 0 to 1
	Duration   time.Duration
	RanIn      int64 // the run that last took it up, which a restart may have left behind; 0 for none
}

// Step returns the step of the given name, or the zero StepReport.
func (r Report) Step(name string) StepReport {
	for _, s := range r.Steps {
		if s.Name == name {
			return s
		}
	}
	return StepReport{}
}

func reportOf(stored *repo.Report) Report {
	report := Report{ID: stored.ID, Job: stored.Job, Status: Status(stored.Status), Error: stored.Error, Hint: stored.Hint}
	for _, s := range stored.Steps {
		report.Steps = append(report.Steps, StepReport{
			Name: s.Name, Status: Status(s.Status), Counts: step.Counts(s.Counts), Commits: s.Commits, Rollbacks: s.Rollbacks,
			Partitions: s.Partitions, Progress: s.Progress, Duration: time.Duration(s.Seconds * float64(time.Second)), RanIn: s.Execution,
		})
	}
	return report
}

// Reject is a record that was set aside. Its Raw bytes are the caller's to keep.
type Reject struct {
	Step string
	step.Origin
	Line   int64  // in a file that has not changed since; otherwise 0
	Phase  string // read, process or write
	Reason string
}

func rejectOf(r manager.Reject) Reject {
	return Reject{
		Step: r.Step, Origin: step.Origin{Input: r.Input, Unit: r.Unit, Position: r.Position, Raw: []byte(r.Raw)},
		Line: r.Line, Phase: r.Phase, Reason: r.Reason,
	}
}
