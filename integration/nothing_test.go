package integration

import (
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestLoadWithNothingToReadEndsAtOnce(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Exec(`CREATE TABLE items (id int, note text)`)
	for name, content := range map[string]string{"empty.csv": "", "empty.jsonl": "", "header.csv": "id,note\n"} {
		report := rig.Decode[rig.Report](s.Manager("load", s.Write(name, []byte(content)), "--table=items", "--again", "--json").Exits(0))
		equal(t, name, report.Steps[0], rig.Step{Name: "load", Status: "COMPLETED"})
	}
	s.Manager("load", "absent-*.csv", "--table=items").Exits(exitRefused).Says("no file matches", "absent-*.csv")
	s.CheckClean()
}
