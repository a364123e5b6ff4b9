// Package jobfile makes jobs of load, export and SQL steps. A job file, or the flags of
// the load or export verb, is resolved into a definition. That is stored with the run,
// and any process can compile it into the job.
package jobfile

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"iter"
	"path/filepath"
	"strings"

	"github.com/windrow-batch/windrow/internal/export"
	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/load"
)

// definition is a job in which nothing depends on a parameter or a working folder any more.
type definition struct {
	Job        string           `json:"job"`
	Repeatable bool             `json:"repeatable,omitempty"`
	Values     []string         `json:"values,omitempty"` // name=value; with the files, they identify the instance
	Steps      []stepDefinition `json:"steps"`
}

// stepDefinition is one of SQL, Load, Export, Steps and Parallel.
type stepDefinition struct {
	Name     string           `json:"name,omitempty"`
	SQL      []statement      `json:"sql,omitempty"`
	Load     *load.Spec       `json:"load,omitempty"`
	Files    []string         `json:"-"` // the patterns of a load; the run stores what they match
	Export   *export.Spec     `json:"export,omitempty"`
	Steps    []stepDefinition `json:"steps,omitempty"`
	Parallel []stepDefinition `json:"parallel,omitempty"`
	tuning
}

// Load returns the job of the load verb, with its parameters.
func Load(spec load.Spec, files []string) (*flow.Job, flow.JSON, error) {
	if err := spec.Check(); err != nil {
		return nil, nil, flow.Refuse(err)
	}
	return definition{
		Job: "load", Repeatable: spec.Repeatable(), Values: []string{"table=" + spec.Identity()},
		Steps: []stepDefinition{{Name: "load", Load: &spec, Files: files}},
	}.start()
}

// Export returns the job of the export verb, with its parameters.
func Export(spec export.Spec) (*flow.Job, flow.JSON, error) {
	if err := spec.Check(); err != nil {
		return nil, nil, flow.Refuse(err)
	}
	if err := makeAbsolute(&spec.Out); err != nil {
		return nil, nil, err
	}
	return definition{
		Job: "export", Repeatable: true, Values: []string{"out=" + spec.Out},
		Steps: []stepDefinition{{Name: "export", Export: &spec}},
	}.start()
}

// start compiles d from its stored form, as workers will, and returns its first parameters.
func (d definition) start() (*flow.Job, flow.JSON, error) {
	stored, err := json.Marshal(d)
	if err != nil {
		return nil, nil, err
	}
	compiled, err := Compile(string(stored))
	if err != nil {
		return nil, nil, flow.Refuse(err)
	}
	params, err := compiled.Encode(d.params())
	return compiled, params, flow.Refuse(err)
}

func makeAbsolute(path *string) (err error) {
	if !strings.Contains(*path, "://") {
		*path, err = filepath.Abs(*path)
	}
	return err
}

// leaves yields the steps that do work, in the order in which they were written.
func leaves(steps []stepDefinition) iter.Seq[stepDefinition] {
	return func(yield func(stepDefinition) bool) {
		for _, s := range steps {
			if s.Steps == nil && s.Parallel == nil && !yield(s) {
				return
			}
			for inner := range leaves(append(s.Steps, s.Parallel...)) {
				if !yield(inner) {
					return
				}
			}
		}
	}
}

// revision covers what a resumed run relies on. SQL is left out, so that the step that
// failed can be mended; checkUnedited sees to those that completed.
func (d definition) revision() (string, error) {
	var fixed []string
	for s := range leaves(d.Steps) {
		fixed = append(fixed, s.Name)
		if s.Load != nil {
			fixed = append(fixed, s.Load.Revision())
		} else if s.Export != nil {
			text, err := json.Marshal(s.Export.Identity())
			if err != nil {
				return "", err
			}
			fixed = append(fixed, string(text))
		}
	}
	return digest(fixed), nil
}

func digest(parts []string) string {
	hash := sha256.New()
	var framed []byte
	for _, part := range parts {
		framed = append(binary.AppendUvarint(framed[:0], uint64(len(part))), part...)
		hash.Write(framed)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}
