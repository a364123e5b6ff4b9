package kubernetes

import (
	"context"
	"maps"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
)

const pollInterval = 500 * time.Millisecond

// A survey lists an execution's Jobs and Pods once for all who wait on them, so
// that the load on the API server is the same few calls for any number of workers.
type survey struct {
	api   *api
	turn  chan struct{} // a lock on views, which can be waited for with a context
	views map[string]view
}

// A view is an execution's Jobs, and their Pods, by the Job's UID.
type view struct {
	begun time.Time
	jobs  map[string]job
	pods  map[string]pod
}

func newSurvey(api *api) *survey {
	return &survey{api: api, turn: make(chan struct{}, 1), views: map[string]view{}}
}

// next returns a view that was begun after the call.
func (s *survey) next(ctx context.Context, selector string) (view, error) {
	asked := time.Now()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return view{}, context.Cause(ctx)
	}
	last := s.views[selector]
	if last.begun.After(asked) {
		return last, nil
	}
	if err := flow.Sleep(ctx, time.Until(last.begun.Add(pollInterval))); err != nil {
		return view{}, err
	}
	v := view{begun: time.Now(), jobs: map[string]job{}, pods: map[string]pod{}}
	// Jobs come first, so that the Pod that explains a Job's failure is no older than it.
	jobs, err := s.api.listJobs(ctx, selector)
	if err != nil {
		return view{}, err
	}
	pods, err := s.api.listPods(ctx, selector)
	if err != nil {
		return view{}, err
	}
	for _, job := range jobs {
		v.jobs[job.Metadata.UID] = job
	}
	for _, pod := range pods {
		for _, owner := range pod.Metadata.OwnerReferences {
			v.pods[owner.UID] = pod
		}
	}
	maps.DeleteFunc(s.views, func(_ string, old view) bool { return time.Since(old.begun) > time.Minute })
	s.views[selector] = v
	return v, nil
}
