// Package windrow runs batch jobs for Postgres that survive anything.
//
// A program defines its jobs with the packages under pkg, and hands them to [Main],
// which makes it a manager, a worker and a command line. A program with a life of
// its own embeds a [Client] instead. Either way, jobs run in that one process until
// a NATS URL is given, and on any number of workers from then on.
package windrow

import (
	"os"

	"github.com/windrow-batch/windrow/internal/cli"
	"github.com/windrow-batch/windrow/internal/embedded"
	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/job"
)

// Main gives a program the whole command line for jobs, then exits. Call it before
// anything that has side effects: the program is also run as the keeper of the
// private Postgres.
func Main(jobs ...job.Any) {
	embedded.Dispatch()
	os.Exit(cli.Manager(compile(jobs)...))
}

// WorkerMain is like [Main] for a program that is only ever a worker.
func WorkerMain(jobs ...job.Any) {
	embedded.Dispatch()
	os.Exit(cli.Worker(compile(jobs)...))
}

func compile(jobs []job.Any) []*flow.Job {
	compiled := make([]*flow.Job, len(jobs))
	for i, j := range jobs {
		compiled[i] = j.Compile()
	}
	return compiled
}
