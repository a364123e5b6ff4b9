package kubernetes

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/windrow-batch/windrow/internal/launcher"
)

// keepFinished is how long Kubernetes keeps a finished Job that no manager comes back for.
const keepFinished = time.Hour

type jobManifest struct {
	APIVersion string       `json:"apiVersion"`
	Kind       string       `json:"kind"`
	Metadata   templateMeta `json:"metadata"`
	Spec       struct {
		BackoffLimit int         `json:"backoffLimit"`
		TTLSeconds   int         `json:"ttlSecondsAfterFinished"`
		Template     podTemplate `json:"template"`
	} `json:"spec"`
}

// labels mark the Jobs and Pods of one execution.
func (p *Platform) labels(execution int64) labels.Set {
	return labels.Set{"windrow/deployment": p.deployment, "windrow/execution": strconv.FormatInt(execution, 10)}
}

func (p *Platform) selector(execution int64) string { return p.labels(execution).String() }

func (p *Platform) manifest(a launcher.Assignment) jobManifest {
	marks := labels.Merge(p.template.Metadata.Labels, p.labels(a.Execution))
	maps.Copy(marks, labels.Set{"app.kubernetes.io/managed-by": "windrow", "windrow/partition": strconv.FormatInt(a.Partition, 10)})

	template := p.template
	template.Metadata.Labels = marks
	template.Spec.Containers = slices.Clone(template.Spec.Containers)
	worker := template.worker()
	worker.Args = slices.Clone(worker.Args)
	for _, arg := range a.Args {
		worker.Args = append(worker.Args, strings.ReplaceAll(arg, "$", "$$")) // Kubernetes would expand $(NAME)
	}

	m := jobManifest{APIVersion: "batch/v1", Kind: "Job"}
	// A job's name need not be fit for a label.
	m.Metadata = templateMeta{Name: a.Name, Labels: marks, Annotations: map[string]string{"windrow/job": a.Job}}
	m.Spec.TTLSeconds, m.Spec.Template = int(keepFinished.Seconds()), template
	return m
}
