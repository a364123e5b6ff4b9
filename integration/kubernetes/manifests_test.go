package kubernetes

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/windrow-batch/windrow/integration/rig"
)

func shipped(name string) string { return filepath.Join(rig.Root, "deploy", "kubernetes", name) }

// manifest decodes one document of a shipped file, refusing unknown fields.
func manifest[T any](t *testing.T, name string, document int) (object T) {
	t.Helper()
	text, err := os.ReadFile(shipped(name))
	rig.Must(t, err)
	rig.Must(t, yaml.UnmarshalStrict([]byte(strings.Split(string(text), "\n---\n")[document]), &object))
	return object
}

// validateJob holds those of the API server's rules that a launcher could break.
func validateJob(job *batchv1.Job) field.ErrorList {
	meta, path := job.ObjectMeta, field.NewPath("spec", "template")
	meta.Namespace = namespace
	faults := apivalidation.ValidateObjectMeta(&meta, true, apivalidation.NameIsDNSLabel, field.NewPath("metadata"))
	if job.APIVersion != "batch/v1" || job.Kind != "Job" {
		faults = append(faults, field.Invalid(field.NewPath("kind"), job.TypeMeta, "must be batch/v1 Job"))
	}
	if policy := job.Spec.Template.Spec.RestartPolicy; policy != corev1.RestartPolicyNever && policy != corev1.RestartPolicyOnFailure {
		faults = append(faults, field.Required(path.Child("spec", "restartPolicy"), `valid values: "OnFailure", "Never"`))
	}
	return append(faults, validateTemplate(job.Spec.Template, path)...)
}

func validateTemplate(template corev1.PodTemplateSpec, path *field.Path) field.ErrorList {
	faults := metavalidation.ValidateLabels(template.Labels, path.Child("labels"))
	path = path.Child("spec", "containers")
	if len(template.Spec.Containers) == 0 {
		faults = append(faults, field.Required(path, ""))
	}
	for i, container := range template.Spec.Containers {
		for _, fault := range validation.IsDNS1123Label(container.Name) {
			faults = append(faults, field.Invalid(path.Index(i).Child("name"), container.Name, fault))
		}
		if container.Image == "" {
			faults = append(faults, field.Required(path.Index(i).Child("image"), ""))
		}
		for _, v := range container.Env {
			if v.Value != "" && v.ValueFrom != nil {
				faults = append(faults, field.Forbidden(path.Index(i).Child("env"), "may not have both value and valueFrom"))
			}
		}
		for _, mount := range container.VolumeMounts {
			if !slices.ContainsFunc(template.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }) {
				faults = append(faults, field.NotFound(path.Index(i).Child("volumeMounts"), mount.Name))
			}
		}
	}
	return faults
}

func TestManagerJobRunsAsTheRolesAccount(t *testing.T) {
	t.Parallel()
	job, binding := manifest[batchv1.Job](t, "manager-job.yaml", 0), manifest[rbacv1.RoleBinding](t, "rbac.yaml", 2)
	rig.Must(t, validateJob(&job).ToAggregate())
	account := manifest[corev1.ServiceAccount](t, "rbac.yaml", 0).Name
	equal(t, "the Job's account", job.Spec.Template.Spec.ServiceAccountName, account)
	equal(t, "the bound account", binding.Subjects[0].Name, account)
	equal(t, "the bound role", binding.RoleRef.Name, manifest[rbacv1.Role](t, "rbac.yaml", 1).Name)
}

func TestResidentWorkersOfTheDeployment(t *testing.T) {
	t.Parallel()
	spec := manifest[appsv1.Deployment](t, "resident-workers.yaml", 0).Spec
	rig.Must(t, validateTemplate(spec.Template, field.NewPath("template")).ToAggregate())
	selector := labels.SelectorFromSet(spec.Selector.MatchLabels)
	equal(t, "selects its Pods", selector.Matches(labels.Set(spec.Template.Labels)), true)
	equal(t, "selects launched Pods", selector.Matches(labels.Set(manifest[corev1.Pod](t, "worker-pod.yaml", 0).Labels)), false)

	s, c := rig.Distributed(t), newCluster(t)
	c.secrets["windrow"] = map[string]string{"DATABASE_URL": s.DatabaseURL, "NATS_URL": s.NATS.URL}
	replica := &batchv1.Job{Spec: batchv1.JobSpec{Template: spec.Template, BackoffLimit: new(int32(0))}} // the stand-in runs only Jobs
	c.jobs[replica.Name] = replica
	c.routines.Go(func() { c.control(replica) })
	want := rig.Arxiv{Content: rig.Snapshot(t, 3, 100)}
	want.Check(s, s.Manager("run", "arxiv", "--json", "file="+s.Write("snapshot.jsonl", want.Content)))
}
