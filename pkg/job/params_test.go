package job_test

import (
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/source"
	"github.com/windrow-batch/windrow/pkg/file"
)

type params struct {
	Common
	Name  string        `json:"name" param:"required"`
	Mode  string        `json:"mode" oneof:"doi,all" default:"doi"`
	Limit int8          `json:"limit" default:"10"`
	Ratio float64       `json:"ratio,omitzero"`
	Dry   bool          `json:"dry,omitzero"`
	Wait  time.Duration `json:"wait,omitzero" param:"tuning"`
	Day   time.Time     `json:"day,omitzero"`
	Tags  []string      `json:"tag,omitzero"`
	Big   big.Int       `json:"big,omitzero"`
	File  file.Input    `json:"file,omitzero"`
	Files []file.Input  `json:"files,omitzero"`
}

var withParams = taking[params]().Compile()

func parse(base flow.JSON, line string) (flow.JSON, error) {
	if withParams.Problem != nil {
		return nil, withParams.Problem
	}
	return withParams.Parse(base, strings.Fields(line))
}

func TestWordsBecomeTypedParameters(t *testing.T) {
	t.Parallel()
	const defaults = `{"site":"","name":"n","mode":"doi","limit":10`
	for line, want := range map[string]string{
		"name=n":                           defaults + `}`,
		"NAME=a=b Mode=ALL limit=0 site=s": `{"site":"s","name":"a=b","mode":"all","limit":0}`,
		"name=n limit=010 ratio=1.5":       defaults + `,"ratio":1.5}`,
		"name=n dry=true wait=2s":          defaults + `,"dry":true,"wait":2000000000}`,
		"name=n day=2024-03-31":            defaults + `,"day":"2024-03-31T00:00:00Z"}`,
		"tag=b name=n tag=a,c":             defaults + `,"tag":["b","a,c"]}`,
		"name=n big=36893488147419103232":  defaults + `,"big":36893488147419103232}`,
	} {
		if got, err := parse(nil, line); err != nil || string(got) != want {
			t.Errorf("%s:\n got %s, %v\nwant %s", line, got, err, want)
		}
	}
}

func TestBadWordsAreRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		"":                      "name is required",
		"name=":                 "name is required",
		"n":                     "not of the form name=value",
		"nome=n":                `no parameter "nome"`,
		"name=a name=b":         "given twice",
		"name=\xff":             "not UTF-8",
		"name=n mode=some":      "one of doi, all",
		"name=n mode=":          "one of doi, all",
		"name=n limit=128":      `limit: "128" is not a valid integer`,
		"name=n ratio=1,5":      "such as 1.5",
		"name=n ratio=NaN":      "finite number",
		"name=n dry=maybe":      "true or false",
		"name=n wait=5":         "such as 90s",
		"name=n day=31/03/2024": "such as 2024-03-31",
	} {
		_, err := parse(nil, line)
		mentions(t, err, want)
	}
}

func TestPasswordIsRefusedAndNeverQuoted(t *testing.T) {
	t.Parallel()
	const url = "postgres://me:hunter2@db/x"
	_, fromGo := withParams.Encode(params{Name: url})
	errs := []error{fromGo}
	for _, word := range []string{"name=" + url, "limit=" + url, "mode=" + url, "file=" + url, url, url + "?sslmode=require", "name=password=hunter2",
		"name=PGPASSWORD=hunter2", "name=postgres://u:x/hunter2@db/x"} {
		_, err := parse(nil, word)
		errs = append(errs, err)
	}
	for _, err := range errs {
		if mentions(t, err, "holds a password"); err != nil && strings.Contains(err.Error()+flow.HintOf(err), "hunter2") {
			t.Errorf("%v shows the password", err)
		}
	}
}

func TestRestartAmendsStoredParameters(t *testing.T) {
	t.Parallel()
	base := flow.JSON(`{"name":"n","mode":"all","limit":0,"tag":["old"]}`)
	const want = `{"site":"","name":"n","mode":"all","limit":0,"wait":1,"tag":["new"]}`
	if got, err := parse(base, "wait=1ns tag=new"); err != nil || string(got) != want {
		t.Errorf("got %s, %v\nwant %s", got, err, want)
	}
	_, err := parse(base, "name=")
	mentions(t, err, "name is required")
}

func TestGoValuesGetTheSameDefaultsAndChecks(t *testing.T) {
	t.Parallel()
	want, _ := parse(nil, "name=n")
	if got, err := withParams.Encode(params{Name: "n", Limit: 10}); err != nil || string(got) != string(want) {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	for want, value := range map[string]any{"name is required": params{}, "one of": params{Name: "n", Mode: "x"}, "are a string": "n"} {
		_, err := withParams.Encode(value)
		mentions(t, err, want)
	}
}

func bind(t *testing.T, j *flow.Job, words ...string) flow.Binding {
	t.Helper()
	raw, err := j.Parse(nil, words)
	if err != nil {
		t.Fatal(err)
	}
	binding, err := j.Bind(t.Context(), source.Files{}, raw)
	if err != nil {
		t.Fatal(err)
	}
	return binding
}

func TestIdentityIsTheIdentifyingValues(t *testing.T) {
	t.Parallel()
	instances := map[string]int{}
	for instance, spellings := range [][]string{
		{"name=a site=b", "site=b name=a", "name=a site=b wait=1h", "name=a site=b mode=DOI limit=10 dry=false"},
		{"name=b site=a"},
		{"name=a site=b limit=0"},
		{"name=a day=2024-03-31", "name=a day=2024-03-31T02:00:00+02:00"},
		{"name=a tag=x tag=y"},
		{"name=a tag=x,y"},
		{"name=a big=1"},
		{"name=a big=2"},
	} {
		for _, line := range spellings {
			key := bind(t, withParams, strings.Fields(line)...).Key
			if known, seen := instances[key]; seen && known != instance {
				t.Errorf("%q shares the key of other parameters", line)
			}
			if instances[key] = instance; len(instances) != instance+1 {
				t.Fatalf("%q is not the instance that %q is", line, spellings[0])
			}
		}
	}
}

func TestNewOptionalParameterKeepsEarlierIdentities(t *testing.T) {
	t.Parallel()
	type later struct {
		Common
		Extra int
	}
	if bind(t, taking[Common]().Compile(), "site=s").Key != bind(t, taking[later]().Compile(), "site=s").Key {
		t.Error("the key changed")
	}
}

func TestFilesIdentifyByContent(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	save := func(name, content string) flow.Binding {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return bind(t, withParams, "name=n", "file="+path)
	}
	first, moved, edited := save("a.txt", "one\n"), save("b.txt", "one\n"), save("a.txt", "two\n")
	if moved.Key != first.Key || moved.Locator == first.Locator {
		t.Error("a copy must have the same key and another locator")
	}
	if edited.Key == first.Key || edited.Locator != first.Locator {
		t.Error("an edited file must have another key and the same locator")
	}
	if got := bind(t, withParams, "name=n", "files="+filepath.Join(dir, "*.txt"), "files="+filepath.Join(dir, "a.txt")).Inputs; len(got) != 2 {
		t.Errorf("two patterns over two files gave %v", got)
	}
	_, err := withParams.Bind(t.Context(), source.Files{}, flow.JSON(`{"file":{"location":"missing.txt"}}`))
	mentions(t, err, "missing.txt")
}

func TestZeroAndFalseFromGoAreLiteral(t *testing.T) {
	t.Parallel()
	type purge struct {
		Purge bool          `default:"true"`
		Keep  int           `default:"10"`
		Age   time.Duration `default:"1h"`
		Shard uint          `param:"required"`
		Mode  string        `default:"soft"`
	}
	const want = `{"Purge":false,"Keep":0,"Age":0,"Shard":0,"Mode":"soft"}`
	if got, err := taking[purge]().Compile().Encode(purge{}); err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}
