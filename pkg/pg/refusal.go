package pg

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/bytemap"
	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// copyPlace finds the row and column in the context of a COPY error. The server
// may translate that text, and a few languages change its order, so it is only ever a hint.
var copyPlace = regexp.MustCompile(`(?m)^COPY .*?, \pL+ (\d+)(?:, \pL+ ([^:\n]+))?`)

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
	place := copyPlace.FindStringSubmatch(pgErr.Where)
	if place == nil {
		return step.Reject(reason)
	}
	if place[2] != "" {
		reason.text = fmt.Sprintf("column %q: %s", strings.TrimSpace(place[2]), reason.text)
	}
	line, _ := strconv.Atoi(place[1]) // a wrong guess does no harm
	return step.Suspect(first+line-1, step.Reject(reason))
}

// stoppedAt returns the index in its COPY of the row that err is about, or -1 if that
// is not sure. Only the start of the context cannot have come from the data.
func (t *target) stoppedAt(err error) int {
	line := 0
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		if rest, ok := strings.CutPrefix(pgErr.Where, "COPY "+t.bareName+", "); ok {
			_, rest, _ = strings.Cut(rest, " ") // after the word for "line"
			number, _ := bytemap.Digits(0, rest)
			line = int(number)
		}
	}
	return line - 1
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
		place := copyPlace.FindStringSubmatch(err.Where)
		return place != nil && place[2] != ""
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
