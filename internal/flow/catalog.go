package flow

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// DefinedQueue is the queue of all jobs that carry their definition. No Go job can
// have this name.
const DefinedQueue = "_defined"

// Queue names the queue on which a job's partitions are offered.
func Queue(job, definition string) string {
	if definition != "" {
		return DefinedQueue
	}
	return job
}

// Catalog is the jobs that a process can run.
type Catalog struct {
	Jobs map[string]*Job
	// Compile, if set, makes a job from a stored definition.
	Compile func(definition string) (*Job, error)
}

// Find returns the job with the given definition or, if there is none, the given name.
func (c Catalog) Find(name, definition string) (*Job, error) {
	if definition != "" && c.Compile != nil {
		return c.Compile(definition)
	}
	if job := c.Jobs[name]; job != nil && definition == "" {
		return job, nil
	}
	return nil, Refuse(Hint(fmt.Errorf("this program has no job %q", name),
		"its jobs are "+strings.Join(slices.Sorted(maps.Keys(c.Jobs)), ", ")))
}

// Queues names the queues from which this process can take work, in order.
func (c Catalog) Queues() []string {
	queues := slices.Sorted(maps.Keys(c.Jobs))
	if c.Compile != nil {
		queues = append(queues, DefinedQueue)
	}
	return queues
}
