package jobfile

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/sqlscript"
	"github.com/windrow-batch/windrow/pkg/step"
)

// statement is one SQL statement, with the values of its parameters apart from its text.
type statement struct {
	SQL  string   `json:"sql"`
	Args []string `json:"args,omitempty"` // $1, $2 and so on
	Line int      `json:"line"`           // in the job file
}

// sqlStep runs statements in the transaction that completes the step.
func sqlStep(name string, statements []statement) step.Step[params] {
	return step.TaskTx(name, func(ctx context.Context, env *step.Env, tx pgx.Tx, _ params) error {
		if err := execute(ctx, tx, statements); err != nil {
			return err
		}
		if !onlyPrepares(statements) {
			if err := env.Engine.SetNote(ctx, tx, changedNote, name); err != nil {
				return err
			}
		}
		return env.Engine.SetNote(ctx, tx, ranNote(name), fingerprint(statements))
	})
}

// Later steps get the same connection, and must not find settings or temporary tables
// on it. Only the name by which the engine finds this transaction stays.
const forgetSession = `RESET SESSION AUTHORIZATION; RESET ROLE; RESET ALL; CLOSE ALL; DISCARD TEMP`

func execute(ctx context.Context, tx pgx.Tx, statements []statement) error {
	conn := tx.Conn().PgConn()
	tag := conn.ParameterStatus("application_name")
	for _, s := range statements {
		args := make([][]byte, len(s.Args))
		for i, arg := range s.Args {
			args[i] = []byte(arg)
		}
		// As text of no type, which Postgres reads as it would a literal in that place.
		if _, err := conn.ExecParams(ctx, s.SQL, args, nil, nil, nil).Close(); err != nil {
			return s.explain(err)
		}
	}
	// Deferred checks belong to the statements, and so run under their settings.
	_, err := tx.Exec(ctx, "SET CONSTRAINTS ALL IMMEDIATE; "+forgetSession+"; SET LOCAL application_name = "+pgx.Identifier{tag}.Sanitize())
	return flow.FromDB(err)
}

func (s statement) explain(err error) error {
	line, hint := s.Line, ""
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		sql := []rune(s.SQL)
		line += strings.Count(string(sql[:min(int(refusal.Position), len(sql))]), "\n")
		hint = "nothing of this step was kept; mend the SQL or the data, and run the same command"
		// An undefined parameter, one of no known type, or more of them than the statement takes.
		if s.Args != nil && (slices.Contains([]string{"42P02", "42P18", "08P01"}, refusal.Code) || strings.Contains(refusal.Message, `"$`)) {
			hint = "a parameter stands for a value in SELECT, INSERT, UPDATE, DELETE, MERGE or CALL, never for a name, and may need a type: @x::text"
		}
	}
	return flow.Hint(fmt.Errorf("line %d of the job file: %w", line, flow.FromDB(err)), hint)
}

// ranNote is the key of the fingerprint of what an SQL step has committed.
func ranNote(name string) string { return name + "/sql" }

// fingerprint ignores layout and comments.
func fingerprint(statements []statement) string {
	var words []string
	for _, s := range statements {
		words = slices.Concat(words, sqlscript.Code(s.SQL), []string{";"}, s.Args)
	}
	return digest(words)
}

// checkUnedited fails a resumed run in which an edit to a step would be passed over in silence.
func checkUnedited(ctx context.Context, env *step.Env, s stepDefinition) error {
	ran, err := env.Engine.Note(ctx, ranNote(s.Name))
	if err != nil || ran == "" || ran == fingerprint(s.SQL) {
		return err
	}
	return step.Hint(fmt.Errorf("the SQL of step %s has been edited since that step completed", s.Name),
		"put it back as it was to resume, or add --again to run every step from the beginning")
}

var (
	preparesOnly = regexp.MustCompile(`^(?:CREATE|DROP|TRUNCATE|DELETE|ANALYZE|REFRESH|COMMENT|GRANT|REVOKE|SET|LOCK) `)
	copiesRows   = regexp.MustCompile(`^CREATE (?:\w+ )*TABLE .* AS (?:\. )*(?:SELECT|TABLE|WITH|VALUES|EXECUTE) `)
)

// changedNote is set by an SQL step whose effect a fresh start could double.
const changedNote = "sql changed rows"

// onlyPrepares reports whether all that statements do is make and clear tables.
func onlyPrepares(statements []statement) bool {
	return !slices.ContainsFunc(statements, func(s statement) bool {
		words := sqlscript.Outline(s.SQL)
		return !preparesOnly.MatchString(words) || copiesRows.MatchString(words)
	})
}
