package kubernetes

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windrow-batch/windrow/integration/rig"
)

const (
	// image is the only one that can be pulled.
	image = "registry.example.com/windrow:latest"
	grace = time.Second
)

// A pod runs its first container's command as a process. Any others are sidecars that never end.
type pod struct {
	corev1.Pod
	job     *batchv1.Job
	process *os.Process // nil unless it is running
}

func (p *pod) signal(signal os.Signal) {
	if p.process != nil {
		_ = p.process.Signal(signal) // it may be ending
	}
}

// control plays the Job controller, the scheduler and the kubelet for one Job.
func (c *cluster) control(job *batchv1.Job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.jobs[job.Name] == job && c.refusePods != nil {
		c.events = append(c.events, corev1.Event{
			Type: corev1.EventTypeWarning, Reason: "FailedCreate", InvolvedObject: corev1.ObjectReference{UID: job.UID}, LastTimestamp: metav1.Now(),
			Message: fmt.Sprintf("Error creating: pods %q is forbidden: %v", job.Name+"-", c.refusePods),
		})
		c.mu.Unlock()
		time.Sleep(100 * time.Millisecond)
		c.mu.Lock()
	}
	if c.jobs[job.Name] != job {
		return
	}
	p := &pod{job: job, Pod: corev1.Pod{ObjectMeta: job.Spec.Template.ObjectMeta, Spec: job.Spec.Template.Spec}}
	p.UID = c.newUID()
	p.Name, p.Status.Phase = job.Name+"-"+string(p.UID), corev1.PodPending
	p.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(job, batchv1.SchemeGroupVersion.WithKind("Job"))}
	c.pods = append(c.pods, p)
	if c.unschedulable != "" {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: c.unschedulable}}
		return
	}
	for _, container := range p.Spec.Containers {
		p.Status.ContainerStatuses = append(p.Status.ContainerStatuses,
			corev1.ContainerStatus{Name: container.Name, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}})
	}
	state := &p.Status.ContainerStatuses[0].State
	cmd, waiting := c.command(p.Spec.Containers[0])
	if waiting != nil {
		*state = corev1.ContainerState{Waiting: waiting}
		return
	}
	p.Status.Phase = corev1.PodRunning
	exit := c.execute(p, cmd)
	*state = corev1.ContainerState{Terminated: exit}
	switch {
	case p.DeletionTimestamp != nil:
		c.deletePod(p)
	case len(p.Spec.Containers) > 1:
	case exit.ExitCode == 0:
		p.Status.Phase = corev1.PodSucceeded
		job.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobComplete, Status: corev1.ConditionTrue}}
	default:
		p.Status.Phase = corev1.PodFailed
		c.fail(job)
	}
}

func (c *cluster) fail(job *batchv1.Job) {
	if job.Spec.BackoffLimit == nil || *job.Spec.BackoffLimit != 0 {
		c.t.Errorf("Kubernetes would start another Pod for %s, unknown to the launcher", job.Name)
	}
	job.Status.Conditions = []batchv1.JobCondition{{
		Type: batchv1.JobFailed, Status: corev1.ConditionTrue, Reason: batchv1.JobReasonBackoffLimitExceeded, Message: "Job has reached the specified backoff limit",
	}}
}

// execute lets go of the cluster's lock while the process runs.
func (c *cluster) execute(p *pod, cmd *exec.Cmd) *corev1.ContainerStateTerminated {
	log, err := os.Create(filepath.Join(c.dir, p.Name))
	if err == nil {
		defer log.Close()
		cmd.Stdout, cmd.Stderr = log, log
		err = cmd.Start()
	}
	if err != nil {
		return &corev1.ContainerStateTerminated{ExitCode: 128, Reason: "StartError", Message: err.Error()}
	}
	p.process = cmd.Process
	c.mu.Unlock()
	err = cmd.Wait()
	c.mu.Lock()
	p.process = nil
	if err == nil {
		return &corev1.ContainerStateTerminated{Reason: "Completed"}
	}
	code := cmd.ProcessState.ExitCode()
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		code = 128 + int(status.Signal())
	}
	return &corev1.ContainerStateTerminated{ExitCode: int32(code), Reason: "Error"}
}

var expansion = regexp.MustCompile(`\$\$|\$\(\w+\)`)

// command prepares a container, whose environment is only what its Pod and the Secrets give it.
func (c *cluster) command(container corev1.Container) (*exec.Cmd, *corev1.ContainerStateWaiting) {
	if container.Image != image {
		return nil, &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: fmt.Sprintf("Back-off pulling image %q", container.Image)}
	}
	env := map[string]string{}
	for _, v := range container.Env {
		env[v.Name] = v.Value
		if v.ValueFrom != nil {
			from := v.ValueFrom.SecretKeyRef
			if env[v.Name] = c.secrets[from.Name][from.Key]; env[v.Name] == "" {
				return nil, &corev1.ContainerStateWaiting{Reason: "CreateContainerConfigError", Message: fmt.Sprintf("secret %q not found", from.Name)}
			}
		}
	}
	args := slices.Concat(container.Command, container.Args)
	for i, arg := range args {
		args[i] = expansion.ReplaceAllStringFunc(arg, func(match string) string {
			if match == "$$" {
				return "$"
			}
			return cmp.Or(env[strings.Trim(match, "$()")], match)
		})
	}
	if program, inImage := strings.CutPrefix(args[0], "/usr/local/bin/"); inImage {
		args[0] = filepath.Join(rig.BinFolder(), program)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir, cmd.Env = c.dir, []string{"HOME=" + c.dir, "TMPDIR=" + c.dir}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, nil
}

// deletePod ends a Pod as the kubelet does: SIGTERM, and SIGKILL after a grace period.
func (c *cluster) deletePod(p *pod) {
	if p.process != nil {
		p.DeletionTimestamp = new(metav1.Now())
		p.signal(syscall.SIGTERM)
		time.AfterFunc(grace, func() { c.do(func() { p.signal(os.Kill) }) })
		return
	}
	c.pods = slices.DeleteFunc(c.pods, func(other *pod) bool { return other == p })
	if len(p.job.Status.Conditions) == 0 {
		c.fail(p.job)
	}
}

// withRunning waits until exactly count Pods are running, and calls act on each.
func (c *cluster) withRunning(count int, act func(*pod)) {
	c.t.Helper()
	rig.Eventually(c.t, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		running := slices.DeleteFunc(slices.Clone(c.pods), func(p *pod) bool { return p.process == nil })
		if len(running) != count {
			return errors.New("another number of Pods is running")
		}
		for _, p := range running {
			act(p)
		}
		return nil
	})
}
