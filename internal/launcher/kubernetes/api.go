package kubernetes

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/windrow-batch/windrow/internal/flow"
)

const (
	coreGroup  = "/api/v1"
	batchGroup = "/apis/batch/v1"

	requestTimeout = 30 * time.Second
	// glanceTimeout bounds a call that only adds detail to a message.
	glanceTimeout = 5 * time.Second
)

// api is every call that we make to the API server. deploy/kubernetes/rbac.yaml allows exactly these.
type api struct {
	client    *rest.RESTClient
	namespace string
	log       *slog.Logger
	down      atomic.Bool
	warned    sync.Map
}

func connect(c Config, log *slog.Logger) (*api, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = c.Kubeconfig, nil
	overrides := &clientcmd.ConfigOverrides{CurrentContext: c.Context}
	overrides.Context.Namespace = c.Namespace
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, flow.Hint(errors.New("no Kubernetes cluster is configured"),
			"give --kubeconfig or KUBECONFIG, or run the manager in a Pod with a service account")
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	a := &api{log: log}
	if a.namespace, _, err = loader.Namespace(); err != nil {
		return nil, fmt.Errorf("find the Kubernetes namespace: %w", err)
	}
	if faults := validation.IsDNS1123Label(a.namespace); len(faults) > 0 {
		return nil, fmt.Errorf("%q is not a Kubernetes namespace: %s", a.namespace, faults[0])
	}
	// The client decodes only failures, so that none of Kubernetes's generated types is linked in.
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.WarningHandler, config.Timeout = "windrow", a, requestTimeout
	config.QPS, config.Burst = 50, 100
	if a.client, err = rest.UnversionedRESTClientFor(config); err != nil {
		return nil, fmt.Errorf("use the kubeconfig: %w", err)
	}
	return a, nil
}

// HandleWarningHeader logs each of the server's warnings once, though every Job draws the same.
func (a *api) HandleWarningHeader(_ int, _, text string) {
	if _, seen := a.warned.LoadOrStore(text, true); !seen {
		a.log.Warn("Kubernetes warns", "warning", text)
	}
}

func (a *api) request(verb, group, resource string) *rest.Request {
	return a.client.Verb(verb).AbsPath(group).Namespace(a.namespace).Resource(resource).MaxRetries(0)
}

func (a *api) createJob(ctx context.Context, manifest jobManifest) (job, error) {
	body, err := json.Marshal(manifest)
	if err != nil {
		return job{}, err
	}
	// Without strict validation, a misspelt field of the template would be dropped.
	return persist[job](ctx, a, a.request(http.MethodPost, batchGroup, "jobs").Param("fieldValidation", "Strict").
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
}

func (a *api) getJob(ctx context.Context, name string) (job, error) {
	return persist[job](ctx, a, a.request(http.MethodGet, batchGroup, "jobs").Name(name))
}

// deleteJob deletes a Job with its Pods, but not a later Job of the same name.
func (a *api) deleteJob(ctx context.Context, job objectMeta) error {
	body, err := json.Marshal(metav1.DeleteOptions{
		PropagationPolicy: new(metav1.DeletePropagationBackground), Preconditions: metav1.NewUIDPreconditions(job.UID),
	})
	if err == nil {
		_, err = persist[struct{}](ctx, a, a.request(http.MethodDelete, batchGroup, "jobs").Name(job.Name).
			SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body))
	}
	if err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return fmt.Errorf("delete the Kubernetes Job %s: %w", job.Name, err)
}

func (a *api) listJobs(ctx context.Context, selector string) ([]job, error) {
	return listOf[job](ctx, a, batchGroup, "jobs", selector)
}

func (a *api) listPods(ctx context.Context, selector string) ([]pod, error) {
	return listOf[pod](ctx, a, coreGroup, "pods", selector)
}

func listOf[T any](ctx context.Context, a *api, group, resource, selector string) ([]T, error) {
	found, err := persist[list[T]](ctx, a, a.request(http.MethodGet, group, resource).Param("labelSelector", selector))
	if err != nil {
		return nil, fmt.Errorf("list Kubernetes %s: %w", resource, err)
	}
	return found.Items, nil
}

// lastWarning returns the latest warning about an object. It is empty if there is none to be had.
func (a *api) lastWarning(ctx context.Context, uid string) (last event) {
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	events, err := send[list[event]](ctx, a.request(http.MethodGet, coreGroup, "events").
		Param("fieldSelector", "type=Warning,involvedObject.uid="+uid))
	if err != nil {
		a.log.DebugContext(ctx, "cannot list Kubernetes events", "error", err)
	}
	for _, e := range events.Items {
		if e.LastTimestamp >= last.LastTimestamp {
			last = e
		}
	}
	return last
}

// logTail returns the last lines that a container printed, as the end of a message.
func (a *api) logTail(ctx context.Context, pod, container string) string {
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	result := a.request(http.MethodGet, coreGroup, "pods").Name(pod).SubResource("log").
		Param("container", container).Param("tailLines", "20").Param("limitBytes", "16384").Do(ctx)
	if err := result.Error(); err != nil {
		return fmt.Sprintf("; its log cannot be read: %v", err)
	}
	body, _ := result.Raw()
	// The message is stored in Postgres, which takes only text.
	text := strings.TrimSpace(strings.ToValidUTF8(strings.ReplaceAll(string(body), "\x00", ""), "\uFFFD"))
	if text == "" {
		return ""
	}
	return "; its log ends:\n" + text
}

func send[T any](ctx context.Context, request *rest.Request) (reply T, err error) {
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return reply, err
	}
	body, _ := result.Raw()
	err = json.Unmarshal(body, &reply)
	return reply, err
}

// persist sends a request until the server gives an answer that stands. All of ours may be repeated.
func persist[T any](ctx context.Context, a *api, request *rest.Request) (T, error) {
	for try := 1; ; try++ {
		reply, err := send[T](ctx, request)
		switch {
		case ctx.Err() != nil && err != nil:
			return reply, context.Cause(ctx)
		case apierrors.IsUnauthorized(err) && try == 1: // the refusal has made the client renew its token
		case !isOutage(err):
			if err == nil && a.down.Swap(false) {
				a.log.InfoContext(ctx, "the Kubernetes API server is back")
			}
			return reply, err
		case !a.down.Swap(true):
			a.log.WarnContext(ctx, "the Kubernetes API server is unavailable; trying again", "error", err)
		}
		if flow.Sleep(ctx, flow.Backoff(try, 100*time.Millisecond, 5*time.Second)) != nil {
			return reply, err
		}
	}
}

// isOutage tells a server that is away or busy from one that says no, or that is not the one we expect.
func isOutage(err error) bool {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		code := status.Status().Code
		return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, garbled := errors.AsType[*json.SemanticError](err)
	return err != nil && !untrusted && !garbled
}
