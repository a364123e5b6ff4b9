package kubernetes

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

// load returns a template as it goes to Kubernetes.
func load(t *testing.T, c Config, text string) (string, error) {
	t.Helper()
	if text != "" {
		c.PodTemplate = filepath.Join(t.TempDir(), "pod.yaml")
		if err := os.WriteFile(c.PodTemplate, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	template, err := loadTemplate(c)
	if err != nil {
		return "", err
	}
	out, err := json.Marshal(template, json.Deterministic(true))
	return string(out), err
}

func withContainer(fields string) string { return `spec: {containers: [{image: i, ` + fields + `}]}` }

func TestEveryFormOfATemplateGivesTheSamePod(t *testing.T) {
	t.Parallel()
	const spec = "spec:\n  nodeName: n1\n  containers:\n    - {image: i, tty: yes}\n"
	const want = `{"metadata":{},"spec":{"containers":[{"name":"worker","image":"i","command":["/usr/local/bin/worker"],` +
		`"env":[{"name":"DATABASE_URL","valueFrom":{"secretKeyRef":{"key":"DATABASE_URL","name":"windrow"}}}],"tty":true}],` +
		`"restartPolicy":"Never","automountServiceAccountToken":false,"nodeName":"n1"}}`
	for _, text := range []string{
		spec,
		"# ours\n---\n" + spec + "---\n",
		"\ufeff" + strings.ReplaceAll(spec, "\n", "\r\n"),
		"apiVersion: v1\nkind: Pod\nmetadata: {name: example}\nstatus: {}\n" + spec,
		"kind: PodTemplate\nmetadata: {name: example}\ntemplate:\n  " + strings.ReplaceAll(spec, "\n", "\n  "),
		`{"spec": {"nodeName": "n1", "containers": [{"image": "i", "tty": true}]}}`,
	} {
		if got, err := load(t, Config{}, text); got != want {
			t.Errorf("%q gives %s, %v", text, got, err)
		}
	}
}

func TestWhereTheDatabaseComesFrom(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ secret, template, has, lacks string }{
		{"", "", `"name":"windrow"`, `"value"`},
		{"", withContainer(`envFrom: [{secretRef: {name: ours}}]`), `"ours"`, databaseURL},
		{"", withContainer(`env: [{name: PGHOST, value: db}]`), "PGHOST", databaseURL},
		{"", withContainer(`env: [{name: DATABASE_URL, value: "postgres://me:$(PASS)@db/x"}]`), "$(PASS)", "secretKeyRef"},
		{"other", withContainer(`env: [{name: DATABASE_URL, value: "postgres://db/x"}]`), `"name":"other"`, "postgres://"},
	} {
		got, err := load(t, Config{Image: "i", Secret: test.secret}, test.template)
		if !strings.Contains(got, test.has) || strings.Contains(got, test.lacks) {
			t.Errorf("%+v gives %s, %v", test, got, err)
		}
	}
}

func TestRefusedTemplates(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ secret, template, want string }{
		{"", "", "no image"},
		{"", "# nothing", "0 YAML documents"},
		{"", "spec: {}\n---\nspec: {}", "2 YAML documents"},
		{"", "spec: {}\nspec: {}", "already set"},
		{"", "containers: []", `"containers"`},
		{"", "kind: Job\nspec: {template: {}}", "it is a Job"},
		{"", "spec: {containers: [{name: a}, {name: b}]}", "named worker"},
		{"", "spec: {restartPolicy: OnFailure, containers: [{}]}", "restartPolicy"},
		{"", withContainer(`env: [{name: DATABASE_URL, value: "postgres://me:hunter2@db/x"}]`), "DATABASE_URL holds a password"},
		{"", withContainer(`env: [{name: SOURCE, value: "host=db password=hunter2"}]`), "SOURCE holds a password"},
		{"", withContainer(`env: [{name: PGPASSWORD, value: hunter2}]`), "PGPASSWORD holds a password"},
		{"", withContainer(`args: ["--database-url=postgres://me:hunter2@db/x"]`), "an argument"},
		{"postgres://me:hunter2@db/x", withContainer(""), "the name of a Secret"},
	} {
		_, err := load(t, Config{Secret: test.secret}, test.template)
		if err == nil || !strings.Contains(err.Error(), test.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%+v gives %v", test, err)
		}
	}
}
