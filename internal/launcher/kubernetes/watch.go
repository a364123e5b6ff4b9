package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
)

// hopeless are the reasons for a container's waiting that time does not mend.
var hopeless = []string{
	"ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError", "CreateContainerError", "RunContainerError",
}

// overQuota reports whether a refusal may pass when other workers end. Only its text tells.
func overQuota(message string) bool {
	return strings.Contains(message, "exceeded quota") || strings.Contains(message, "status unknown for quota")
}

// A watch follows one Job until its worker has ended, or is given up.
type watch struct {
	*Platform
	job      objectMeta
	selector string
	deadline time.Time // for the worker to start

	inquiries   int
	nextInquiry time.Time
	obstacle    cause // the last that was logged
}

// await returns how the worker ended, or else an error that kept us from seeing it.
func (w *watch) await(ctx context.Context) (outcome, err error) {
	w.nextInquiry = time.Now().Add(pollInterval)
	for {
		v, err := w.survey.next(ctx, w.selector)
		if err != nil {
			return nil, err
		}
		if ended, outcome := w.judge(ctx, v); ended {
			return outcome, nil
		}
	}
}

func (w *watch) judge(ctx context.Context, v view) (ended bool, outcome error) {
	job, exists := v.jobs[w.job.UID]
	pod := v.pods[w.job.UID] // zero while there is none
	var worker containerStatus
	for _, container := range pod.Status.Containers {
		if container.Name == w.template.worker().Name {
			worker = container
		}
	}
	// The worker's container decides, since a sidecar may keep the Pod running for ever.
	exit := worker.State.Terminated
	_, complete := job.Status.Conditions.find("Complete", "True")
	failure, failed := job.Status.Conditions.find("Failed", "True")
	doom, doomed := job.Status.Conditions.find("FailureTarget", "True") // all there is while a Pod is stuck on a lost node
	switch {
	case complete, exit != nil && exit.ExitCode == 0:
		return true, nil
	case exit != nil, pod.Status.Phase == "Failed":
		return true, w.death(ctx, pod, worker)
	case !exists || job.Metadata.DeletionTimestamp != "":
		return true, fmt.Errorf("the Kubernetes Job %s was deleted", w.job.Name)
	case failed || doomed:
		disruption, _ := pod.Status.Conditions.find("DisruptionTarget", "True")
		why := cmp.Or(disruption, failure, doom)
		if why.Reason == "BackoffLimitExceeded" { // which says only that the one Pod is no more
			why = cause{Message: "its Pod was deleted"}
		}
		return true, fmt.Errorf("the Kubernetes Job %s failed: %s", w.job.Name, why)
	case worker.State.Running != nil:
		return false, nil
	}
	outcome = w.stuck(ctx, pod, v.begun.After(w.deadline))
	return outcome != nil, outcome
}

// death describes a Pod that has failed.
func (w *watch) death(ctx context.Context, pod pod, worker containerStatus) error {
	what := "the Pod " + pod.Metadata.Name + " failed"
	disruption, _ := pod.Status.Conditions.find("DisruptionTarget", "True")
	if why := cmp.Or(pod.Status.cause, disruption).String(); why != "" {
		what += ": " + why
	}
	for _, container := range append([]containerStatus{worker}, pod.Status.InitContainers...) {
		if exit := container.State.Terminated; exit != nil && exit.ExitCode != 0 {
			return fmt.Errorf("%s: the container %s exited with code %d (%s)%s",
				what, container.Name, exit.ExitCode, exit.cause, w.api.logTail(ctx, pod.Metadata.Name, container.Name))
		}
	}
	return errors.New(what)
}

// stuck returns an error if a worker that has not started is to be given up.
func (w *watch) stuck(ctx context.Context, pod pod, late bool) error {
	var waiting cause
	for _, container := range slices.Concat(pod.Status.InitContainers, pod.Status.Containers) {
		if slices.Contains(hopeless, container.State.Waiting.Reason) {
			return fmt.Errorf("the Pod %s cannot start: %s", pod.Metadata.Name, container.State.Waiting)
		}
		waiting = cmp.Or(waiting, container.State.Waiting)
	}
	if !late && time.Now().Before(w.nextInquiry) {
		return nil
	}
	w.inquiries++
	w.nextInquiry = time.Now().Add(flow.Backoff(w.inquiries, time.Second, 15*time.Second))
	obstacle, unscheduled := pod.Status.Conditions.find("PodScheduled", "False")
	if !unscheduled {
		// A Pod that is refused, or a volume that does not mount, shows only in events.
		obstacle = w.api.lastWarning(ctx, cmp.Or(pod.Metadata.UID, w.job.UID)).cause
	}
	refused := obstacle.Reason == "FailedCreate" && !overQuota(obstacle.Message) &&
		(strings.Contains(obstacle.Message, "forbidden") || strings.Contains(obstacle.Message, "denied") || strings.Contains(obstacle.Message, "is invalid"))
	switch {
	case refused:
		return fmt.Errorf("the Pod of the Kubernetes Job %s was refused: %s", w.job.Name, obstacle)
	case late:
		return fmt.Errorf("the worker of the Kubernetes Job %s did not start within %s (--kube-start-timeout): %s",
			w.job.Name, w.startTimeout, cmp.Or(obstacle, waiting, cause{Message: "Kubernetes gives no reason"}))
	case obstacle.Reason != "" && obstacle.Reason != w.obstacle.Reason:
		w.obstacle = obstacle
		w.log.WarnContext(ctx, "a worker is waiting to start", "name", w.job.Name, "reason", obstacle.String())
	}
	return nil
}
