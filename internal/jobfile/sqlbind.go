package jobfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// statement is one SQL statement, with its parameters apart from its text.
type statement struct {
	SQL  string   `json:"sql"`
	Args []string `json:"args,omitempty"` // $1, $2 and so on
	Line int      `json:"line"`           // in the job file
}

// binder turns the SQL of a job file into statements.
type binder struct {
	values  map[string]string // of every declared parameter
	use     func(name string)
	line    func(offset int) int
	mistake func(offset int, format string, args ...any)
}

func (b binder) statements(sql string) []statement {
	for _, at := range reference.FindAllStringSubmatchIndex(sql, -1) {
		if name := sql[at[2]:at[3]]; b.declared(name) {
			b.mistake(at[0], "nothing is spliced into SQL: write @%s, outside any quotes, and the value is bound", name)
		}
	}
	var all []statement
	for _, parts := range splitStatements(sql) {
		b.checkKind(parts)
		all = append(all, b.bind(parts))
	}
	return all
}

func (b binder) declared(name string) bool {
	_, ok := b.values[name]
	return ok
}

// bind numbers each use of a parameter on its own, so that each takes the type
// that its place calls for, as a literal would.
func (b binder) bind(parts []token) statement {
	s := statement{Line: b.line(parts[0].offset)}
	var text strings.Builder
	numbered := -1
	for i := 0; i < len(parts); i++ {
		t := parts[i]
		name, before := nameAfterAt(parts, i)
		switch {
		case t.kind == tokenUnended:
			b.mistake(t.offset, "this quote or comment is never closed")
		case t.text == `\`:
			b.mistake(t.offset, "a backslash command belongs to psql, and is not SQL")
		case t.text == "$" && i+1 < len(parts) && parts[i+1].kind == tokenWord:
			numbered = t.offset
		case t.kind == tokenDollar && strings.EqualFold(parts[0].text, "DO"):
			b.checkBlock(t)
		case name == "", before == "<" && !b.declared(name):
		case before == "<":
			b.mistake(t.offset, "<@%s can be read in two ways: write < @%[1]s for the parameter, or <@ %[1]s for the operator", name)
		case !b.declared(name):
			b.mistake(t.offset, "@%s is not declared under params", name)
		default:
			b.use(name)
			s.Args = append(s.Args, b.values[name])
			t.text = fmt.Sprintf(" $%d", len(s.Args)) // $ could go on with the word before it
			i++
		}
		text.WriteString(t.text)
	}
	if numbered >= 0 && s.Args != nil {
		b.mistake(numbered, "a statement that has @ parameters cannot have numbered ones too")
	}
	s.SQL = strings.TrimSpace(text.String())
	return s
}

// nameAfterAt returns the name that follows parts[i] if that is an @ which does not
// end one of the operators @@, ^@ and @-@, and the text before it.
func nameAfterAt(parts []token, i int) (name, before string) {
	if i > 0 {
		before = parts[i-1].text
	}
	if parts[i].text != "@" || i+1 == len(parts) || !parameterName.MatchString(parts[i+1].text) ||
		before == "@" || before == "^" || before == "-" && i > 1 && parts[i-2].text == "@" {
		return "", before
	}
	return parts[i+1].text, before
}

// checkBlock catches a parameter in the code of a DO, where @x would be the absolute value of x.
func (b binder) checkBlock(block token) {
	tag := len(dollarTag.FindString(block.text))
	parts := slices.Collect(tokens(block.text[tag : len(block.text)-tag]))
	for i, t := range parts {
		if name, before := nameAfterAt(parts, i); b.declared(name) && before != "<" {
			b.mistake(block.offset+tag+t.offset, "Postgres binds nothing inside DO: first SELECT set_config('job.%s', @%[1]s, true), "+
				"then use current_setting('job.%[1]s') here", name)
		}
	}
}

var (
	endsTransaction = regexp.MustCompile(`^(?:BEGIN|START|COMMIT|END|ABORT|ROLLBACK|PREPARE TRANSACTION) `)
	toSavepoint     = regexp.MustCompile(`^ROLLBACK (?:WORK |TRANSACTION )?TO `)
	copiesToClient  = regexp.MustCompile(`^COPY .* (?:FROM|TO) STD(?:IN|OUT) `)
)

func (b binder) checkKind(parts []token) {
	switch words := outline(parts); {
	case endsTransaction.MatchString(words) && !toSavepoint.MatchString(words):
		b.mistake(parts[0].offset, "leave out %s: a step is one transaction, which commits together with the record that it is done", parts[0].text)
	case copiesToClient.MatchString(words):
		b.mistake(parts[0].offset, "COPY has no STDIN or STDOUT here: use a step with from and to")
	}
}
