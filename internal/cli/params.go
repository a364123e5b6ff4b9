package cli

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/jobfile"
	"github.com/windrow-batch/windrow/pkg/repo"
)

var yamlEndings = []string{"yaml", "yml"}

func isYAML(path string) bool {
	return slices.Contains(yamlEndings, strings.TrimPrefix(filepath.Ext(path), "."))
}

// paramsOf returns the parameters of a job or a job file, as far as they can be found.
func (a *app) paramsOf(name string) []flow.Param {
	if job := a.jobs.Jobs[name]; job != nil {
		return job.Params
	}
	if !isYAML(name) {
		return nil
	}
	outline, _ := jobfile.Check(name, nil) // one with mistakes may still declare some
	return outline.Params
}

// expandHome does for file=~/x what bash does, and zsh and fish do not. Other parameters may be
// text, so they stay as they are.
func (a *app) expandHome(params []flow.Param, words []string) []string {
	words = slices.Clone(words)
	for i, word := range words {
		name, value, _ := strings.Cut(word, "=")
		rest, underHome := strings.CutPrefix(value, "~/")
		if !underHome {
			continue
		}
		home, err := os.UserHomeDir()
		if err == nil && slices.ContainsFunc(params, func(p flow.Param) bool {
			return strings.EqualFold(p.Name, name) && strings.TrimSuffix(p.Type, flow.ListMark) == "file"
		}) {
			words[i] = name + "=" + home + "/" + rest
		} else {
			a.notes = append(a.notes, "the ~ in "+name+" is taken as it stands; for your home folder, write $HOME")
		}
	}
	return words
}

// paramWords shows a run's stored parameters as they are typed.
func (a *app) paramWords(run *repo.Execution) string {
	var byName map[string]flow.JSON
	if json.Unmarshal(run.Params, &byName) != nil {
		return string(run.Params)
	}
	var words []string
	if run.Definition != "" { // its values are name=value already, and its inputs have no names
		words = slices.Concat(paramTexts(byName["values"]), paramTexts(byName["files"]))
	} else {
		declared := a.paramsOf(run.Job)
		for _, key := range slices.Sorted(maps.Keys(byName)) {
			name := key // which is the Go field's, if that has no tag
			if i := slices.IndexFunc(declared, func(p flow.Param) bool { return strings.EqualFold(p.Name, key) }); i >= 0 {
				name = declared[i].Name
			}
			for _, text := range paramTexts(byName[key]) {
				words = append(words, name+"="+text)
			}
		}
	}
	for i, word := range words {
		words[i] = shellWord(word)
	}
	return strings.Join(words, " ")
}

// paramTexts spells a value, or each in a list, and leaves out the empty ones.
func paramTexts(stored flow.JSON) (texts []string) {
	var values []flow.JSON
	if json.Unmarshal(stored, &values) != nil {
		values = []flow.JSON{stored}
	}
	for _, value := range values {
		var in flow.Input
		text := string(value)
		if json.Unmarshal(value, &text) != nil && json.Unmarshal(value, &in) == nil {
			text = in.Location
		}
		if text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}
