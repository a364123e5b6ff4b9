package load

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

// partOf returns one part for all of the files, and the Env of a run that has them as its inputs.
func partOf(t *testing.T, l *loader, env *step.Env, paths ...string) (_ *step.Env, whole part) {
	t.Helper()
	own, e := *env, env.Engine
	own.Engine = &flow.Engine{Records: e.Records, Source: e.Source, Settings: e.Settings, Stages: e.Stages, Stamp: e.Stamp}
	for _, path := range paths {
		in, err := e.Source.Describe(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		own.Engine.Inputs = append(own.Engine.Inputs, in)
	}
	sources, err := l.survey(t.Context(), &own, Inputs{Count: len(paths)})
	if err != nil {
		t.Fatal(err)
	}
	for i := range sources {
		whole.add(&sources[i])
	}
	return &own, whole
}

func TestEachOfManyFilesKeepsItsOwnStyle(t *testing.T) {
	kinds := []string{
		"id,n\n1,2.5\n",
		"id,n\r\n1,2.5\r\n",
		"n,id\n2.5,1\n",
		"id|n\n1|2.5\n",
		"id|n\n1|2\n2|3\n3|2,5\n",
		"id,n\n1,2\n2,3\n3,\"2,5\"\n",
		"Sales by month\n\nid,n\n1,2.5\n",
		`{"id":1,"n":2.5}`,
	}
	const files = 1200 // so many that each is sampled as little as can be
	dir, paths := t.TempDir(), make([]string, files)
	kindOf := func(i int) int { return i / 3 % len(kinds) }
	for i := range paths {
		paths[i] = filepath.Join(dir, fmt.Sprint(i))
		if err := os.WriteFile(paths[i], []byte(kinds[kindOf(i)]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	env, whole := partOf(t, &loader{}, steptest.Env(t), paths...)
	if len(whole.Styles) != len(kinds) {
		t.Fatalf("%d styles for %d kinds of file", len(whole.Styles), len(kinds))
	}
	for i, s := range whole.sources(env) {
		_, alone := partOf(t, &loader{}, env, paths[i])
		if got := (style{s.Format, s.Dialect, s.Commas}); s.Input.Location != paths[i] || !reflect.DeepEqual(got, alone.Styles[0]) {
			t.Fatalf("file %d is %s with %+v, and alone has %+v", i, s.Input.Location, got, alone.Styles[0])
		}
	}
}
