package kubernetes

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/yaml"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/windrow-batch/windrow/internal/flow"
)

const (
	workerContainer = "worker"
	workerProgram   = "/usr/local/bin/worker"
	databaseURL     = "DATABASE_URL"
)

// defaultTemplate meets the restricted Pod Security Standard, given an image with a numeric user.
const defaultTemplate = `
spec:
  securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: worker
      securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
`

// A podTemplate names the fields that we read or set. The others go to Kubernetes as they are.
type podTemplate struct {
	Metadata templateMeta `json:"metadata"`
	Spec     struct {
		Containers     []container    `json:"containers"`
		InitContainers []container    `json:"initContainers,omitempty"`
		RestartPolicy  string         `json:"restartPolicy"`
		MountToken     bool           `json:"automountServiceAccountToken"` // off unless asked for: a worker never calls the API
		Rest           jsontext.Value `json:",embed"`
	} `json:"spec"`
}

type templateMeta struct {
	Name        string            `json:"name,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	Rest        jsontext.Value    `json:",embed"`
}

type container struct {
	Name    string           `json:"name"`
	Image   string           `json:"image"`
	Command []string         `json:"command,omitempty"`
	Args    []string         `json:"args,omitempty"`
	Env     []variable       `json:"env,omitempty"`
	EnvFrom []jsontext.Value `json:"envFrom,omitempty"`
	Rest    jsontext.Value   `json:",embed"`
}

type variable struct {
	Name      string         `json:"name"`
	Value     string         `json:"value,omitempty"`
	ValueFrom jsontext.Value `json:"valueFrom,omitzero"`
	Rest      jsontext.Value `json:",embed"`
}

// worker returns the container that runs the partition, or nil if none stands out.
func (t podTemplate) worker() *container {
	for i, c := range t.Spec.Containers {
		if c.Name == workerContainer || len(t.Spec.Containers) == 1 {
			return &t.Spec.Containers[i]
		}
	}
	return nil
}

// loadTemplate returns the Pod that every worker gets, but for its labels and its assignment.
func loadTemplate(c Config) (t podTemplate, err error) {
	text := []byte(defaultTemplate)
	if c.PodTemplate != "" {
		if text, err = os.ReadFile(c.PodTemplate); err != nil {
			return t, fmt.Errorf("read the pod template: %w", err)
		}
	}
	if t, err = parseTemplate(text); err == nil {
		err = t.check()
	}
	if err != nil {
		return t, fmt.Errorf("the pod template %s: %w", c.PodTemplate, err)
	}
	t.Metadata.Name, t.Spec.RestartPolicy = "", "Never"
	worker := t.worker()
	worker.Name = cmp.Or(worker.Name, workerContainer)
	if worker.Image = cmp.Or(c.Image, worker.Image); worker.Image == "" {
		return t, flow.Hint(errors.New("the workers have no image"), "give --kube-image, or an image in --kube-pod-template")
	}
	if len(worker.Command) == 0 {
		worker.Command = []string{workerProgram}
	}
	if c.Secret != "" || !worker.namesDatabase() {
		err = worker.takeDatabaseFrom(cmp.Or(c.Secret, DefaultSecret))
	}
	return t, err
}

// parseTemplate reads a Pod, a PodTemplate, or just their metadata and spec.
func parseTemplate(text []byte) (podTemplate, error) {
	var documents [][]byte
	for reader := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(text))); ; {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			document, err = kubeyaml.YAMLToJSONStrict(document)
		}
		if err != nil {
			return podTemplate{}, err
		}
		if string(document) != "null" { // a comment before the first ---
			documents = append(documents, document)
		}
	}
	if len(documents) != 1 {
		return podTemplate{}, fmt.Errorf("it holds %d YAML documents, and must hold one Pod", len(documents))
	}
	var file struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		podTemplate
		Template podTemplate    `json:"template"`
		Status   jsontext.Value `json:"status"`
	}
	if err := json.Unmarshal(documents[0], &file, json.RejectUnknownMembers(true)); err != nil {
		return podTemplate{}, err
	}
	switch file.Kind {
	case "", "Pod":
		return file.podTemplate, nil
	case "PodTemplate":
		return file.Template, nil
	}
	return podTemplate{}, fmt.Errorf("it is a %s, and must be a Pod or a PodTemplate", file.Kind)
}

var (
	secretVariables = []string{"PGPASSWORD", "PGSSLPASSWORD", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "WINDROW_TOKEN"}
	reference       = regexp.MustCompile(`\$\(\w+\)`)
	password        = regexp.MustCompile(`://[^/:@\s]*:[^/@\s]+@|\bpassword=[^&\s]`)
)

func (t podTemplate) check() error {
	if t.worker() == nil {
		return errors.New("spec.containers must have one container, or one that is named worker")
	}
	if policy := t.Spec.RestartPolicy; policy != "" && policy != "Never" {
		return fmt.Errorf("restartPolicy is %s; leave it out, as the manager relaunches workers itself", policy)
	}
	// Whoever may list Jobs or Pods can read all that is written in them.
	const advice = "put it in a Secret, and refer to that with valueFrom.secretKeyRef"
	for _, c := range slices.Concat(t.Spec.InitContainers, t.Spec.Containers) {
		for _, v := range c.Env {
			literal := reference.ReplaceAllString(v.Value, "")
			if password.MatchString(literal) || literal != "" && slices.Contains(secretVariables, v.Name) {
				return fmt.Errorf("the variable %s holds a password; %s", v.Name, advice)
			}
		}
		for _, arg := range slices.Concat(c.Command, c.Args) {
			if password.MatchString(reference.ReplaceAllString(arg, "")) {
				return fmt.Errorf("an argument of the container %s holds a password; %s", c.Name, advice)
			}
		}
	}
	return nil
}

func (c *container) namesDatabase() bool {
	return len(c.EnvFrom) > 0 || slices.ContainsFunc(c.Env, func(v variable) bool {
		return v.Name == databaseURL || v.Name == "PGHOST" || v.Name == "PGSERVICE"
	})
}

func (c *container) takeDatabaseFrom(secret string) error {
	// The value is not quoted, as it may be the URL itself.
	if len(validation.IsDNS1123Subdomain(secret)) > 0 {
		return errors.New("--kube-secret must be the name of a Secret that has the key " + databaseURL)
	}
	from, err := json.Marshal(map[string]map[string]string{"secretKeyRef": {"name": secret, "key": databaseURL}}, json.Deterministic(true))
	others := slices.DeleteFunc(c.Env, func(v variable) bool { return v.Name == databaseURL })
	c.Env = slices.Insert(others, 0, variable{Name: databaseURL, ValueFrom: from})
	return err
}
