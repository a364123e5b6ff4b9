package jobfile

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/sqlscript"
)

var (
	placeholder = regexp.MustCompile(`\$\$\{|\$\{([^{}]*)\}|\$\{`)

	word      = regexp.MustCompile(`^[\pL\pN_]+$`)
	wholeName = regexp.MustCompile(`^[\pL\pN_]+(?:\.[\pL\pN_]+)?$`)

	// The keys whose values become part of SQL or of a path.
	nameKeys = []string{"table", "key", "split_by", "columns", "types"}
	pathKeys = []string{"file", "files"}
)

// declare reads the params of a job file.
func (r *reader) declare(n *yaml.Node) []flow.Param {
	declared := []flow.Param{}
	if n == nil || n.ShortTag() == "!!null" {
		return declared
	}
	for _, entry := range r.pairs(n, "params") {
		p := flow.Param{Name: entry.key.Value, Type: "text", Required: true, Identifying: true}
		if !sqlscript.ParameterName.MatchString(p.Name) {
			r.mistake(entry.key, "%q is not a parameter name: use letters, digits and underscores, and begin with a letter", p.Name)
		}
		if entry.value.ShortTag() != "!!null" {
			r.describe(entry.value, &p)
		}
		declared = append(declared, p)
	}
	return declared
}

func (r *reader) describe(n *yaml.Node, p *flow.Param) {
	fields := r.fields(n, "a parameter", "required", "default", "one_of", "help")
	p.Help, p.Default = read[string](r, fields["help"], "help"), read[string](r, fields["default"], "default")
	p.OneOf, p.Required = read[[]string](r, fields["one_of"], "one_of"), fields["default"] == nil
	if required := fields["required"]; required != nil && read[bool](r, required, "required") != p.Required {
		r.mistake(required, "a parameter is either required or has a default")
	}
	if err := checkStorable([]string{p.Default}); err != nil {
		r.check(fields["default"], err)
	}
	if !p.Required && p.OneOf != nil && !slices.Contains(p.OneOf, p.Default) {
		r.mistake(fields["default"], "the default is not one of %s", strings.Join(p.OneOf, ", "))
	}
}

// assign gives each parameter its value from name=value words, or its default. It
// returns the first that is required and has none, apart from any other problem.
func (r *reader) assign(declared []flow.Param, words []string) (missing, err error) {
	for _, p := range declared {
		r.values[p.Name], r.unset[p.Name] = p.Default, p.Required
	}
	if err := checkStorable(words); err != nil {
		return nil, err
	}
	texts, err := flow.ReadWords(declared, words)
	if err != nil {
		return nil, flow.Refuse(err)
	}
	for i, p := range declared {
		if texts[i] != nil {
			if err := p.Allows(texts[i][0]); err != nil {
				return nil, flow.Refuse(err)
			}
			r.values[p.Name], r.unset[p.Name] = texts[i][0], false
		} else if p.Required && missing == nil {
			missing = flow.Refuse(flow.Missing(declared, p.Name))
		}
	}
	return missing, nil
}

// substitute replaces each ${x} in a value that has been parsed, once, so a parameter
// can add neither YAML nor another reference. It reports whether the result is known.
func (r *reader) substitute(n *yaml.Node, key string) (text string, known bool) {
	var out strings.Builder
	end, known := 0, true
	isName, isPath := slices.Contains(nameKeys, key), slices.Contains(pathKeys, key)
	for _, at := range placeholder.FindAllStringIndex(n.Value, -1) {
		out.WriteString(n.Value[end:at[0]])
		end = at[1]
		written := n.Value[at[0]:end]
		name := strings.TrimSuffix(written[2:], "}")
		value, declared := r.values[name]
		r.use(name, key)
		problem := ""
		switch {
		case written == "$${":
			value = "${"
		case !declared:
			problem = written + " does not name a parameter that is declared under params; for the text ${, write $${"
		case r.unset[name]:
			// Any word will do, except where the format is taken from it.
			value, known = name, known && (isName && key != "types" || key == "file" || isPath && end < len(n.Value))
		case isName && !word.MatchString(value) && (written != n.Value || !wholeName.MatchString(value)):
			problem = fmt.Sprintf("%s is %q, but in %s a parameter may hold only letters, digits and underscores", written, value, key)
		case isPath && at[0] > 0 && (strings.Contains(value, "/") || value != "" && strings.Trim(value, ".") == ""):
			problem = fmt.Sprintf("%s is %q, but only a parameter that begins a path may name a folder", written, value)
		case isPath && at[0] == 0 && value == "" && strings.HasPrefix(n.Value[end:], "/"):
			problem = written + " is empty, which would lead to the root folder"
		}
		if problem != "" {
			line, column := r.locate(n, at[0])
			r.mistakes.add(line, column, "%s", problem)
			known = false
		}
		out.WriteString(value)
	}
	r.open = r.open || !known
	return out.String() + n.Value[end:], known
}

func (r *reader) use(name, key string) { r.uses[name] = append(r.uses[name], key) }

// identifying returns the name=value words that tell one instance from another. An
// input counts by its content alone, and another spelling of a path is the same run.
// Defaults take no part, so a job can gain a parameter and still know its earlier runs.
func (r *reader) identifying(declared []flow.Param) []string {
	var words []string
	for _, p := range declared {
		value, keys := r.values[p.Name], slices.Compact(r.uses[p.Name])
		if slices.Equal(keys, []string{"files"}) {
			value, p.Default = filepath.Clean(value), filepath.Clean(p.Default)
		}
		if (p.Required || value != p.Default) && !slices.Equal(keys, []string{"file"}) {
			words = append(words, p.Name+"="+value)
		}
	}
	slices.Sort(words)
	return words
}
