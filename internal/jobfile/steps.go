package jobfile

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/windrow-batch/windrow/internal/export"
	"github.com/windrow-batch/windrow/internal/load"
	"github.com/windrow-batch/windrow/internal/sqlscript"
	"github.com/windrow-batch/windrow/pkg/partition"
)

func (r *reader) steps(n *yaml.Node, key string) []stepDefinition {
	steps := []stepDefinition{}
	if !r.is(yaml.SequenceNode, n, key) {
		return steps
	}
	if len(n.Content) == 0 {
		r.mistake(n, "%s is empty", key)
	}
	for _, item := range n.Content {
		steps = append(steps, r.step(item))
	}
	return steps
}

// lookUp returns the value of a key, if n is a mapping that has it.
func lookUp(n *yaml.Node, key string) *yaml.Node {
	if n != nil && n.Kind == yaml.MappingNode {
		for entry := range slices.Chunk(n.Content, 2) {
			if entry[0].Value == key {
				return entry[1]
			}
		}
	}
	return nil
}

func (r *reader) step(n *yaml.Node) (s stepDefinition) {
	r.open = false
	from, to := lookUp(n, "from"), lookUp(n, "to")
	switch {
	case lookUp(n, "parallel") != nil:
		s.Parallel = r.steps(r.fields(n, "a parallel group", "parallel", "name")["parallel"], "parallel")
	case lookUp(n, "steps") != nil:
		s.Steps = r.steps(r.fields(n, "a sequence", "steps", "name")["steps"], "steps")
	case lookUp(n, "sql") != nil:
		fields := r.fields(n, "an SQL step", "name", "sql")
		s.Name, s.SQL = r.stepName(n, fields), r.sql(fields["sql"], "sql")
	case from == nil && to == nil:
		if r.fields(n, "a step", "name", "sql", "from", "to", "parallel", "steps"); n.Kind == yaml.MappingNode {
			r.mistake(n, "a step needs sql, or from and to, or a list under parallel or steps")
		}
	case lookUp(from, "file") != nil || lookUp(to, "table") != nil:
		if r.transfer(n, &s, "a load step", targetsOf(&s.tuning)) {
			r.load(n, from, to, &s)
		}
	default:
		if r.transfer(n, &s, "an export step", targetsOf(&s.tuning).take("partitions", "chunk_size")) {
			r.export(n, from, to, &s)
		}
	}
	return s
}

func (r *reader) stepName(n *yaml.Node, fields map[string]*yaml.Node) string {
	name := r.name(n, fields, "name")
	if line, taken := r.stepAt[name]; taken {
		r.mistake(fields["name"], "the step on line %d is named %q too", line, name)
	} else if name != "" {
		r.stepAt[name] = n.Line
	}
	return name
}

func (r *reader) sql(n *yaml.Node, key string) []statement {
	if !r.is(yaml.ScalarNode, n, key) {
		return nil
	}
	var statements []statement
	for _, parsed := range sqlscript.Parse(n.Value, slices.Sorted(maps.Keys(r.values)), func(offset int, format string, args ...any) {
		line, column := r.locate(n, offset)
		r.mistakes.add(line, column, format, args...)
	}) {
		s := statement{SQL: parsed.SQL}
		s.Line, _ = r.locate(n, parsed.Offset)
		for _, name := range parsed.Params {
			r.use(name, key)
			s.Args = append(s.Args, r.values[name])
		}
		statements = append(statements, s)
	}
	if statements == nil {
		r.mistake(n, "%s holds no statement", key)
	}
	r.checkFolding(n, key)
	return statements
}

// checkFolding catches SQL whose lines YAML has joined, so that a comment swallows the code after it.
func (r *reader) checkFolding(n *yaml.Node, key string) {
	if n.Style&yaml.LiteralStyle != 0 {
		return
	}
	for comment := range sqlscript.LineComments(n.Value) {
		if !slices.ContainsFunc(r.lines[n.Line-1:], func(line string) bool { return strings.Contains(line, comment) }) {
			r.mistake(n, "YAML joins these lines, so a -- comment would hide the SQL after it: write %s: |", key)
		}
	}
}

// transfer reads what loads and exports share, and reports whether both ends are there.
func (r *reader) transfer(n *yaml.Node, s *stepDefinition, what string, tunable targets) bool {
	fields := r.fill(n, what, tunable, "name", "from", "to")
	s.Name = r.stepName(n, fields)
	if s.Partitions > partition.Max {
		r.mistake(fields["partitions"], "partitions may be %d at most", partition.Max)
	}
	hasFrom, hasTo := r.needs(n, fields, "from"), r.needs(n, fields, "to")
	return hasFrom && hasTo
}

func (r *reader) load(n, from, to *yaml.Node, s *stepDefinition) {
	s.Load = &load.Spec{}
	before := len(r.mistakes.List)
	source := targetsOf(s.Load)
	target := source.take("table", "mode", "key", "atomic", "columns", "types", "ignore", "ignore_extra", "round")
	source["file"] = reflect.ValueOf(&s.Files).Elem()
	if fields := r.fill(from, "the from of a load", source); r.needs(from, fields, "file") {
		if len(s.Files) == 0 || slices.Contains(s.Files, "") && len(r.mistakes.List) == before {
			r.check(fields["file"], errors.New("file names no file"))
		}
	}
	if r.needs(to, r.fill(to, "the to of a load", target), "table") && (s.Load.Table != "" || len(r.mistakes.List) == before) {
		r.check(n, s.Load.Check())
	}
}

func (r *reader) export(n, from, to *yaml.Node, s *stepDefinition) {
	s.Export = &export.Spec{}
	before := len(r.mistakes.List)
	source := targetsOf(s.Export)
	renamed := source.take("out", "key", "query")
	target := source.take("items_per_file", "spreadsheet", "overwrite")
	source["split_by"], target["files"] = renamed["key"], renamed["out"]

	if query := r.fill(from, "the from of an export", source, "query")["query"]; query != nil {
		if statements := r.sql(query, "query"); len(statements) > 1 {
			r.mistake(query, "query is one SELECT, and this is %d statements", len(statements))
		} else if statements != nil {
			s.Export.Query, s.Export.Args = statements[0].SQL, statements[0].Args
		}
	}
	fields := r.fill(to, "the to of an export", target, "format")
	if !r.needs(to, fields, "files") || len(r.mistakes.List) > before {
		return
	}
	r.check(fields["files"], makeAbsolute(&s.Export.Out))
	name := strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(s.Export.Out), ".gz"), ".zst")
	if format := read[string](r, fields["format"], "format"); format != "" && !r.open && !strings.HasSuffix(name, "."+format) {
		r.mistake(fields["format"], "format is %s, so files must end in .%[1]s, and then perhaps in .gz or .zst", format)
	}
	r.check(n, s.Export.Check())
}
