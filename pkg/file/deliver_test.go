package file

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
)

func putFiles(t testing.TB, folder string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		noError(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	}
}

// prepared returns a manager's delivery of the numbers 1 to 5, ready to be moved.
func (s *staged) prepared() delivery {
	noError(s.t, s.run(5, steptest.Options{}).Err)
	ends, err := endingsOf("test").All(s.t.Context(), s.env)
	noError(s.t, err)
	d := delivery{Output: s.Output, stage: s.stage.Location, token: "former", owned: func() error { return nil }}
	noError(s.t, d.prepare(s.t.Context(), ends))
	return d
}

func TestPublishIsRepeatableAfterEveryMove(t *testing.T) {
	t.Parallel()
	names := []string{"out-00001.txt", "out-00002.txt", "out-00003.txt", "out.txt.manifest.json"}
	var want map[string]string
	for _, overwrite := range []bool{false, true} {
		for moved := range len(names) + 1 {
			s := stageOutput(t, Output{Path: "out.txt", ItemLimit: 2, Manifest: true, Overwrite: overwrite})
			former := s.prepared()
			for _, name := range names[:moved] {
				noError(t, os.Rename(former.ready(newFiles, name), filepath.Join(s.folder(), name)))
			}
			noError(t, errors.Join(s.publish(), s.publish()))
			if want == nil {
				want = series("12", "34", "5")
				want[names[3]] = filesIn(t, s.folder())[names[3]]
			}
			if former.move() == nil || overwrite && former.clear(3, nil) == nil {
				t.Error("the former manager could go on")
			}
			folderHolds(t, s.folder(), want)
		}
	}
}

func TestReplacedManagerPublishesNothing(t *testing.T) {
	t.Parallel()
	s := stageOutput(t, Output{Path: "out.txt"})
	noError(t, s.run(5, steptest.Options{}).Err)
	ends, _ := endingsOf("test").All(t.Context(), s.env)
	answers := []error{nil, flow.ErrClaimLost} // replaced while it assembles
	d := delivery{Output: s.Output, stage: s.stage.Location, token: "former", owned: func() (err error) {
		err, answers = answers[0], answers[1:]
		return err
	}}
	if err := d.run(t.Context(), ends); !errors.Is(err, flow.ErrClaimLost) {
		t.Fatalf("run = %v", err)
	}
	folderHolds(t, s.folder(), nil)
}

func TestFileRemovedHalfWayIsNoticed(t *testing.T) {
	t.Parallel()
	s := stageOutput(t, Output{Path: "out.txt", ItemLimit: 2})
	noError(t, os.Remove(s.prepared().ready(newFiles, "out-00001.txt")))
	if err := s.publish(); err == nil || !strings.Contains(err.Error(), "out-00001.txt was removed") {
		t.Fatalf("Publish = %v", err)
	}
	noError(t, s.publish())
	folderHolds(t, s.folder(), series("12", "34", "5"))
}

func TestExistingFiles(t *testing.T) {
	t.Parallel()
	strangers := map[string]string{"out.txt": "a", "out-20240131.txt": "b", "out-7.txt": "c", "out-00001.csv": "d", "about-00001.txt": "e"}
	for _, old := range []map[string]string{
		series("old", "old", "old", "old", "old"), {"out-00002.txt": "old"}, {"out-00009.txt": "old"}, {"out.txt.manifest.json": "old"},
	} {
		for _, overwrite := range []bool{false, true} {
			s := stageOutput(t, Output{Path: "out.txt", ItemLimit: 2, Overwrite: overwrite})
			admit := func() error { return s.node.Output.Admit(t.Context(), (*flow.Env)(s.env), nil) }
			putFiles(t, s.folder(), strangers)
			noError(t, errors.Join(admit(), s.run(5, steptest.Options{}).Err))
			putFiles(t, s.folder(), old) // they come while the run is under way
			for _, err := range []error{admit(), s.publish()} {
				if overwrite != (err == nil) || err != nil && !strings.Contains(err.Error(), "already exists") {
					t.Errorf("overwrite %v with %v: %v", overwrite, old, err)
				}
			}
			want := maps.Clone(old)
			if overwrite {
				want = series("12", "34", "5")
			}
			maps.Copy(want, strangers)
			folderHolds(t, s.folder(), want)
		}
	}
}

func TestOverwritingOneFile(t *testing.T) {
	t.Parallel()
	for last, want := range []map[string]string{{"out-00001.txt": "other"}, {"out-00001.txt": "other", "out.txt": "1"}} {
		s := stageOutput(t, Output{Path: "out.txt", Overwrite: true})
		putFiles(t, s.folder(), map[string]string{"out.txt": "old", "out-00001.txt": "other"})
		noError(t, errors.Join(s.run(last, steptest.Options{}).Err, s.publish()))
		folderHolds(t, s.folder(), want)
	}
	s := stageOutput(t, Output{Path: "out", Overwrite: true})
	noError(t, os.Mkdir(s.Path, 0o700))
	if err := s.publish(); err == nil || !strings.Contains(err.Error(), "not a plain file") {
		t.Errorf("over a folder: %v", err)
	}
}
