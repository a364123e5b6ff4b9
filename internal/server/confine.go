package server

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/manager"
)

// confined is a Source that sees only what is allowed. The engine looks up every
// file parameter through it, so the check and the use cannot read a path differently.
type confined struct {
	source  flow.Source
	allowed Allowed
	// stored are the inputs of the run that is being restarted. They were not given
	// over HTTP, so they may lie anywhere, for as long as they are unchanged.
	stored []flow.Input
}

// confinedManager returns a manager through which to submit a detached run.
func (s *server) confinedManager(stored []flow.Input) *manager.Manager {
	m := s.Manager
	return &manager.Manager{Store: m.Store, Source: confined{m.Source, s.Allowed, stored}, Jobs: m.Jobs, Log: m.Log, Crew: m.Crew}
}

func (c confined) isStored(location string) bool {
	return slices.ContainsFunc(c.stored, func(in flow.Input) bool { return in.Location == location })
}

func (c confined) Find(ctx context.Context, pattern string) ([]string, error) {
	if c.isStored(pattern) {
		return []string{pattern}, nil
	}
	if remote.MatchString(pattern) {
		if !c.allowed.holds(pattern) {
			return nil, c.allowed.refuse(pattern)
		}
		return c.source.Find(ctx, pattern)
	}
	path, err := filepath.Abs(pattern) // which also takes out the dots
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); err == nil && c.allowed.holds(path) {
		return []string{path}, nil // even if its name looks like a pattern
	}
	if !c.allowed.holdsPattern(path) {
		return nil, c.allowed.refuse(pattern)
	}
	return c.source.Find(ctx, path)
}

func (c confined) Describe(ctx context.Context, location string) (flow.Input, error) {
	if c.allowed.holds(location) {
		in, err := c.source.Describe(ctx, location)
		if c.allowed.holds(location) { // still, so that no link was put there meanwhile
			return in, err
		}
	} else if c.isStored(location) {
		if in, err := c.source.Describe(ctx, location); err == nil && slices.Contains(c.stored, in) {
			return in, nil
		}
		return flow.Input{}, refusal(http.StatusConflict, fmt.Sprintf("%s has changed or gone since the run began", location), "start a new run")
	}
	return flow.Input{}, c.allowed.refuse(location)
}

func (c confined) check(in flow.Input) error {
	if slices.Contains(c.stored, in) || c.allowed.holds(in.Location) {
		return nil
	}
	return c.allowed.refuse(in.Location)
}

func (c confined) Open(ctx context.Context, in flow.Input, offset int64) (io.ReadCloser, error) {
	if err := c.check(in); err != nil {
		return nil, err
	}
	return c.source.Open(ctx, in, offset)
}

func (c confined) Lines(ctx context.Context, in flow.Input, offsets []int64) ([]int64, error) {
	if err := c.check(in); err != nil {
		return nil, err
	}
	return c.source.Lines(ctx, in, offsets)
}

// checkOutputs refuses a job that would publish files where it is not allowed.
// Their paths usually come from parameters that are plain text.
func (a Allowed) checkOutputs(ctx context.Context, env *flow.Env, job *flow.Job, params flow.JSON) error {
	for node := range job.Root.All() {
		if node.Kind != flow.Staged {
			continue
		}
		targets, err := node.Output.Targets(ctx, env, params)
		if err != nil {
			return err
		}
		for _, target := range targets {
			// Numbered files and the staging folder go beside the path.
			if path, ok := strings.CutPrefix(target, flow.FileTarget); ok && (!a.holds(path) || !a.holds(filepath.Dir(path))) {
				return a.refuse(path)
			}
		}
	}
	return nil
}
