package kubernetes

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kubejson "sigs.k8s.io/json"

	"github.com/windrow-batch/windrow/integration/rig"
)

const (
	namespace = "imports"
	token     = "the-managers-token"
)

var jobs = schema.GroupResource{Group: "batch", Resource: "jobs"}

// A cluster stands in for Kubernetes on loopback. It speaks in Kubernetes's own types,
// and allows only what the shipped Role does.
type cluster struct {
	t          *testing.T
	dir        string
	kubeconfig string
	routines   sync.WaitGroup

	mu      sync.Mutex
	rules   []rbacv1.PolicyRule
	secrets map[string]map[string]string
	jobs    map[string]*batchv1.Job
	pods    []*pod
	events  []corev1.Event
	serial  int

	// Faults, and switches that make them.
	refuseJobs, refusePods error
	unschedulable          string
	outage                 func(w http.ResponseWriter, r *http.Request, serve http.Handler)

	// What has happened.
	submitted []string // the bodies of the Jobs that were created
	used      map[string]bool
	peak      int // the most Jobs that were unfinished at once
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{
		t: t, dir: t.TempDir(), rules: manifest[rbacv1.Role](t, "rbac.yaml", 1).Rules,
		secrets: map[string]map[string]string{"windrow": {"DATABASE_URL": "postgres://unused"}},
		jobs:    map[string]*batchv1.Job{}, used: map[string]bool{},
	}
	mux := http.NewServeMux()
	const batch, core = "/apis/batch/v1/namespaces/{namespace}", "/api/v1/namespaces/{namespace}"
	mux.Handle("POST "+batch+"/jobs", c.guard("create", "batch", "jobs", c.createJob))
	mux.Handle("GET "+batch+"/jobs", c.guard("list", "batch", "jobs", c.listJobs))
	mux.Handle("GET "+batch+"/jobs/{name}", c.guard("get", "batch", "jobs", c.getJob))
	mux.Handle("DELETE "+batch+"/jobs/{name}", c.guard("delete", "batch", "jobs", c.deleteJob))
	mux.Handle("GET "+core+"/pods", c.guard("list", "", "pods", c.listPods))
	mux.Handle("GET "+core+"/pods/{name}/log", c.guard("get", "", "pods/log", c.podLog))
	mux.Handle("GET "+core+"/events", c.guard("list", "", "events", c.listEvents))
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if outage := read(c, &c.outage); outage != nil {
			outage(w, r, mux)
		} else {
			mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(func() {
		server.Close()
		c.do(func() {
			c.jobs = nil
			for _, p := range c.pods {
				p.signal(os.Kill)
			}
		})
		c.routines.Wait()
	})
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	c.kubeconfig = c.write("kubeconfig", fmt.Sprintf(`
current-context: test
clusters: [{name: test, cluster: {server: %q, certificate-authority-data: %q}}]
users: [{name: test, user: {token: %s}}]
contexts: [{name: test, context: {cluster: test, user: test, namespace: %s}}]
`, server.URL, base64.StdEncoding.EncodeToString(authority), token, namespace))
	return c
}

func (c *cluster) write(name, content string) string {
	path := filepath.Join(c.dir, name)
	rig.Must(c.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (c *cluster) do(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func read[T any](c *cluster, field *T) (value T) {
	c.do(func() { value = *field })
	return value
}

func (c *cluster) newUID() types.UID {
	c.serial++
	return types.UID(fmt.Sprintf("uid-%d", c.serial))
}

// guard authenticates and authorizes a request, and writes its reply or its Status.
func (c *cluster) guard(verb, group, resource string, handle func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		defer c.mu.Unlock()
		var reply any
		var err error
		switch {
		case r.Header.Get("Authorization") != "Bearer "+token:
			err = apierrors.NewUnauthorized("Unauthorized")
		case r.PathValue("namespace") != namespace || !slices.ContainsFunc(c.rules, func(rule rbacv1.PolicyRule) bool {
			return slices.Contains(rule.Verbs, verb) && slices.Contains(rule.APIGroups, group) && slices.Contains(rule.Resources, resource)
		}):
			err = apierrors.NewForbidden(schema.GroupResource{Group: group, Resource: resource}, "",
				fmt.Errorf("User cannot %s resource %q in the namespace %q", verb, resource, r.PathValue("namespace")))
		default:
			c.used[verb+" "+resource] = true
			reply, err = handle(r)
		}
		if text, ok := reply.(string); ok {
			_, _ = io.WriteString(w, text)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			failure, ok := errors.AsType[*apierrors.StatusError](err)
			if !ok {
				failure = apierrors.NewBadRequest(err.Error())
			}
			status := failure.Status()
			status.Kind, status.APIVersion = "Status", "v1"
			w.WriteHeader(int(status.Code))
			reply = status
		} else if verb == "create" {
			w.WriteHeader(http.StatusCreated)
		}
		if err := json.NewEncoder(w).Encode(reply); err != nil {
			c.t.Log("the client has gone:", err)
		}
	}
}

func (c *cluster) createJob(r *http.Request) (any, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil || r.Header.Get("Content-Type") != "application/json" {
		return nil, errors.Join(err, errors.New("the body is not JSON"))
	}
	job := &batchv1.Job{}
	unknown, err := kubejson.UnmarshalStrict(body, job)
	if r.FormValue("fieldValidation") == "Strict" {
		err = errors.Join(append(unknown, err)...)
	}
	if err != nil {
		return nil, err
	}
	if faults := validateJob(job); len(faults) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: "batch", Kind: "Job"}, job.Name, faults)
	}
	if c.refuseJobs != nil {
		return nil, apierrors.NewForbidden(jobs, job.Name, c.refuseJobs)
	}
	if c.jobs[job.Name] != nil {
		return nil, apierrors.NewAlreadyExists(jobs, job.Name)
	}
	job.UID, c.jobs[job.Name], c.submitted = c.newUID(), job, append(c.submitted, string(body))
	unfinished := 0
	for _, other := range c.jobs {
		if len(other.Status.Conditions) == 0 {
			unfinished++
		}
	}
	c.peak = max(c.peak, unfinished)
	c.routines.Go(func() { c.control(job) })
	return job, nil
}

func (c *cluster) getJob(r *http.Request) (any, error) {
	if job := c.jobs[r.PathValue("name")]; job != nil {
		return job, nil
	}
	return nil, apierrors.NewNotFound(jobs, r.PathValue("name"))
}

func (c *cluster) deleteJob(r *http.Request) (any, error) {
	var options metav1.DeleteOptions
	if err := json.NewDecoder(r.Body).Decode(&options); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	job := c.jobs[r.PathValue("name")]
	if job == nil {
		return c.getJob(r)
	}
	if p := options.Preconditions; p != nil && p.UID != nil && *p.UID != job.UID {
		return nil, apierrors.NewConflict(jobs, job.Name, errors.New("the UID in the precondition does not match"))
	}
	delete(c.jobs, job.Name)
	// By default a Job's Pods are orphaned.
	if policy := options.PropagationPolicy; policy != nil && *policy != metav1.DeletePropagationOrphan {
		for _, p := range slices.Clone(c.pods) {
			if p.job == job {
				c.deletePod(p)
			}
		}
	}
	return metav1.Status{TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}, Status: metav1.StatusSuccess}, nil
}

func (c *cluster) listJobs(r *http.Request) (any, error) {
	selector, err := labels.Parse(r.FormValue("labelSelector"))
	var list batchv1.JobList
	for _, job := range c.jobs {
		if err == nil && selector.Matches(labels.Set(job.Labels)) {
			list.Items = append(list.Items, *job)
		}
	}
	return list, err
}

func (c *cluster) listPods(r *http.Request) (any, error) {
	selector, err := labels.Parse(r.FormValue("labelSelector"))
	var list corev1.PodList
	for _, p := range c.pods {
		if err == nil && selector.Matches(labels.Set(p.Labels)) {
			list.Items = append(list.Items, p.Pod)
		}
	}
	return list, err
}

func (c *cluster) listEvents(r *http.Request) (any, error) {
	selector, err := fields.ParseSelector(r.FormValue("fieldSelector"))
	var list corev1.EventList
	for _, e := range c.events {
		if err == nil && selector.Matches(fields.Set{"type": e.Type, "involvedObject.uid": string(e.InvolvedObject.UID)}) {
			list.Items = append(list.Items, e)
		}
	}
	return list, err
}

func (c *cluster) podLog(r *http.Request) (any, error) {
	for _, p := range c.pods {
		if p.Name == r.PathValue("name") && p.Spec.Containers[0].Name == r.FormValue("container") {
			text, err := os.ReadFile(filepath.Join(c.dir, p.Name))
			lines := slices.Collect(strings.Lines(string(text)))
			if tail, err := strconv.Atoi(r.FormValue("tailLines")); err == nil {
				lines = lines[max(0, len(lines)-tail):]
			}
			return strings.Join(lines, ""), err
		}
	}
	return nil, apierrors.NewNotFound(schema.GroupResource{Resource: "pods"}, r.PathValue("name"))
}

// awaitEmpty expects that no Job and no Pod is left.
func (c *cluster) awaitEmpty() {
	c.t.Helper()
	rig.Eventually(c.t, func() (err error) {
		c.do(func() {
			if len(c.jobs)+len(c.pods) > 0 {
				err = fmt.Errorf("%d Jobs and %d Pods are left", len(c.jobs), len(c.pods))
			}
		})
		return err
	})
}
