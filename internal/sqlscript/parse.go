// Package sqlscript reads the SQL of a step: it cuts it into statements, finds their
// @name parameters, and says what cannot run in the step's transaction.
package sqlscript

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Statement is one SQL statement, with its parameters apart from its text.
type Statement struct {
	SQL    string
	Params []string // the names of $1, $2 and so on
	Offset int      // in the script
}

// Parse returns the statements of a script that may use the given parameters. It calls
// mistake for each one that it finds, with its offset.
func Parse(sql string, params []string, mistake func(offset int, format string, args ...any)) []Statement {
	b := binder{params, mistake}
	for _, name := range params {
		if at := strings.Index(sql, "${"+name+"}"); at >= 0 {
			mistake(at, "nothing is spliced into SQL: write @%s, outside any quotes, and the value is bound", name)
		}
	}
	var all []Statement
	for _, parts := range splitStatements(sql) {
		b.checkKind(parts)
		all = append(all, b.bind(parts))
	}
	return all
}

type binder struct {
	params  []string
	mistake func(offset int, format string, args ...any)
}

func (b binder) declared(name string) bool { return slices.Contains(b.params, name) }

// bind numbers each use of a parameter on its own, so that each takes the type
// that its place calls for, as a literal would.
func (b binder) bind(parts []token) Statement {
	s := Statement{Offset: parts[0].offset}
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
			b.mistake(t.offset, "@%s is not a parameter; the job has %s", name, cmp.Or(strings.Join(b.params, ", "), "none"))
		default:
			s.Params = append(s.Params, name)
			t.text = fmt.Sprintf(" $%d", len(s.Params)) // $ could go on with the word before it
			i++
		}
		text.WriteString(t.text)
	}
	if numbered >= 0 && s.Params != nil {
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
	if parts[i].text != "@" || i+1 == len(parts) || !ParameterName.MatchString(parts[i+1].text) ||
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

// ParameterName matches what may follow an @.
var ParameterName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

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
		b.mistake(parts[0].offset, "COPY has no STDIN or STDOUT here: use a step that loads or exports")
	}
}
