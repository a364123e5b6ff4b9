// Package kubernetes starts each partition's worker as a Kubernetes Job.
//
// A Job has one Pod and is never retried by Kubernetes: the launcher decides on that,
// from what Postgres says. Its name is the assignment's, and the API server refuses a
// repeated name, so a manager that comes later finds the Job rather than doubling it.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/launcher"
)

const (
	// DefaultStartTimeout leaves time for a node to be added and an image to be pulled.
	DefaultStartTimeout = 5 * time.Minute
	// DefaultSecret names the Secret that holds DATABASE_URL, unless the template names a database.
	DefaultSecret = "windrow"

	// clearTimeout keeps an outage from holding up the end of a run. Jobs that are left expire.
	clearTimeout = 30 * time.Second
)

// Config says where workers run. Zero fields are defaults.
type Config struct {
	// Kubeconfig is a path. The default is what kubectl would use, or else the Pod's service account.
	Kubeconfig string
	// Context is one of the kubeconfig's, and Namespace overrides its namespace.
	Context, Namespace string
	// PodTemplate is the path of a YAML or JSON file.
	PodTemplate string
	// Image overrides that of the template's worker container.
	Image string
	// Secret names a Secret whose key DATABASE_URL the workers get.
	Secret string
	// StartTimeout is how long a worker may wait for quota, a node, its volumes and its image.
	StartTimeout time.Duration
	// Deployment sets these Jobs apart from those of another database in the same namespace.
	Deployment string
	Log        *slog.Logger
}

// Platform is a namespace of a cluster. It implements [launcher.Platform].
type Platform struct {
	api          *api
	survey       *survey
	template     podTemplate
	deployment   string
	startTimeout time.Duration
	log          *slog.Logger
}

// New reads and checks the configuration, without calling the cluster.
func New(c Config) (*Platform, error) {
	template, err := loadTemplate(c)
	if err != nil {
		return nil, flow.Refuse(err)
	}
	log := cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	api, err := connect(c, log)
	if err != nil {
		return nil, flow.Refuse(err)
	}
	return &Platform{
		api: api, survey: newSurvey(api), template: template, deployment: c.Deployment,
		startTimeout: cmp.Or(c.StartTimeout, DefaultStartTimeout), log: log,
	}, nil
}

// Run creates or finds the assignment's Job, waits for its worker to end, and deletes it.
// If ctx ends first the Job is left running for the next manager, unless it is dismissed.
func (p *Platform) Run(ctx context.Context, a launcher.Assignment) error {
	deadline := time.Now().Add(p.startTimeout)
	job, err := p.start(ctx, a, deadline)
	if err != nil {
		return err
	}
	w := watch{Platform: p, job: job, selector: p.selector(a.Execution), deadline: deadline}
	outcome, err := w.await(ctx)
	if err == nil {
		if err = p.api.deleteJob(ctx, job); err == nil {
			return outcome
		}
	}
	if errors.Is(context.Cause(ctx), launcher.ErrDismissed) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), clearTimeout)
		defer cancel()
		err = errors.Join(err, p.api.deleteJob(ctx, job))
	}
	return errors.Join(outcome, err)
}

// start returns the assignment's Job, new or found.
func (p *Platform) start(ctx context.Context, a launcher.Assignment, deadline time.Time) (objectMeta, error) {
	manifest := p.manifest(a)
	for try := 1; ; try++ {
		job, err := p.api.createJob(ctx, manifest)
		switch {
		case err == nil:
			p.log.InfoContext(ctx, "created a Kubernetes Job", "namespace", p.api.namespace, "name", a.Name)
			return job.Metadata, nil
		case apierrors.IsAlreadyExists(err):
			job, err = p.api.getJob(ctx, a.Name)
			switch {
			case apierrors.IsNotFound(err): // it has just been deleted
			case err != nil:
				return objectMeta{}, fmt.Errorf("read the Kubernetes Job %s: %w", a.Name, err)
			case !job.Metadata.hasLabels(p.labels(a.Execution)):
				return objectMeta{}, fmt.Errorf("the Kubernetes Job %s exists, and is not this run's; delete it or use another namespace", a.Name)
			case job.Metadata.DeletionTimestamp == "":
				p.log.InfoContext(ctx, "found a Kubernetes Job", "namespace", p.api.namespace, "name", a.Name)
				return job.Metadata, nil
			case time.Now().After(deadline):
				return objectMeta{}, fmt.Errorf("the earlier Kubernetes Job %s is still being deleted; look at its finalizers and its Pod's node", a.Name)
			}
		case time.Now().Before(deadline) && (apierrors.IsConflict(err) || overQuota(err.Error())):
			// A conflict is a lost race to count the Job against a quota.
			if try == 1 {
				p.log.WarnContext(ctx, "a worker is waiting to start", "name", a.Name, "reason", err)
			}
		default:
			return objectMeta{}, fmt.Errorf("create the Kubernetes Job %s: %w", a.Name, err)
		}
		if err := flow.Sleep(ctx, flow.Backoff(try, pollInterval, 5*time.Second)); err != nil {
			return objectMeta{}, err
		}
	}
}

// Clear deletes every Job of an execution, and so its Pods.
func (p *Platform) Clear(ctx context.Context, execution int64) error {
	ctx, cancel := context.WithTimeout(ctx, clearTimeout)
	defer cancel()
	jobs, err := p.api.listJobs(ctx, p.selector(execution))
	errs := []error{err}
	for _, job := range jobs {
		errs = append(errs, p.api.deleteJob(ctx, job.Metadata))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("%w; to remove what is left: kubectl delete jobs -n %s -l %s", err, p.api.namespace, p.selector(execution))
	}
	return nil
}
