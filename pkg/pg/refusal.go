package pg

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// copyPlace finds the table, row and column in the context of a COPY error. The server
// may translate that text, and a few languages change its order, so it may be missed.
var copyPlace = regexp.MustCompile(`(?m)^COPY (.*?), \pL+ (\d+)(?:, \pL+ ([^:\n]+))?`)

// stop is where an error says that a COPY stopped.
type stop struct {
	table, column string
	row           int  // from 0, or -1
	leading       bool // it starts the context, the only part that cannot have come from the data
}

func stopOf(err *pgconn.PgError) stop {
	found := copyPlace.FindStringSubmatch(err.Where)
	if found == nil {
		return stop{row: -1}
	}
	line, _ := strconv.Atoi(found[2]) // a wrong guess does no harm
	return stop{found[1], strings.TrimSpace(found[3]), line - 1, strings.HasPrefix(err.Where, found[0])}
}

// refusal turns the error of a write into a reject if it is about the data. first
// is the index of the item with which the failed statement began.
func (t *target) refusal(err error, first int) error {
	reason, ok := refusalOf(err)
	if !ok {
		return fmt.Errorf("write to %s: %w", t.table, flow.FromDB(err))
	}
	pgErr := reason.cause
	if _, staged := t.env.Engine.Staged(flow.StageTable, t.table); staged && pgErr.TableName != "" {
		reason.text = strings.ReplaceAll(reason.text, pgErr.TableName, t.table)
	}
	at := stopOf(pgErr)
	if at.row < 0 {
		return step.Reject(reason)
	}
	if at.column != "" {
		reason.text = fmt.Sprintf("column %q: %s", at.column, reason.text)
	}
	return step.Suspect(first+at.row, step.Reject(reason))
}

// stoppedAt returns the index in its COPY of the row that err is about, or -1 if that is not sure.
func (t *target) stoppedAt(err error) int {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		if at := stopOf(pgErr); at.leading && at.table == t.bareName {
			return at.row
		}
	}
	return -1
}

// refusalOf returns err as a reason for a reject, if it is about a row.
func refusalOf(err error) (refused, bool) {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || !blamesRow(pgErr) {
		return refused{}, false
	}
	reason := refused{pgErr, pgErr.Message}
	if detail := []rune(pgErr.Detail); len(detail) > 0 {
		reason.text += ": " + string(detail[:min(len(detail), 300)])
	}
	return reason, true
}

func blamesRow(err *pgconn.PgError) bool {
	switch err.Code {
	case "54000", "44000", "P0001": // too large for an index, outside a view, raised by a trigger
		return true
	case "42501": // by a row-level policy, rather than for want of a privilege
		return err.Routine == "ExecWithCheckOptions"
	case "42601", "54001": // a value, rather than a statement, is malformed or too deep
		return stopOf(err).column != ""
	}
	return strings.HasPrefix(err.Code, "22") || strings.HasPrefix(err.Code, "23") // bad data, a broken constraint
}

// refused words a server's error for the person who has to mend the row.
type refused struct {
	cause *pgconn.PgError
	text  string
}

func (r refused) Error() string { return r.text }
func (r refused) Unwrap() error { return r.cause }
