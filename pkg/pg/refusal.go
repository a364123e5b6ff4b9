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

// copyPlace finds the row and column in the context of a COPY error. The server
// may translate that text, so it is only ever a hint.
var copyPlace = regexp.MustCompile(`(?m)^COPY .*?, line (\d+)(?:, column ([^:\n]+))?`)

// refusal turns the error of a write into a reject if it is about the data. first
// is the index of the item with which the failed statement began.
func (t *target) refusal(err error, first int) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || !blamesRow(pgErr.Code) {
		return fmt.Errorf("write to %s: %w", t.table, flow.FromDB(err))
	}
	reason := refused{pgErr, pgErr.Message}
	if _, staged := t.env.Engine.Staged(flow.StageTable, t.table); staged && pgErr.TableName != "" {
		reason.text = strings.ReplaceAll(reason.text, pgErr.TableName, t.table)
	}
	if detail := []rune(pgErr.Detail); len(detail) > 0 {
		reason.text += ": " + string(detail[:min(len(detail), 300)])
	}
	place := copyPlace.FindStringSubmatch(pgErr.Where)
	if place == nil {
		return step.Reject(reason)
	}
	if place[2] != "" {
		reason.text = fmt.Sprintf("column %q: %s", place[2], reason.text)
	}
	line, _ := strconv.Atoi(place[1]) // a wrong guess does no harm
	return step.Suspect(first+line-1, step.Reject(reason))
}

// blamesRow reports whether an SQLSTATE is bad data, a broken constraint, or a
// value too large for its index.
func blamesRow(code string) bool {
	return strings.HasPrefix(code, "22") || strings.HasPrefix(code, "23") || code == "54000"
}

// refused words a server's error for the person who has to mend the row.
type refused struct {
	cause *pgconn.PgError
	text  string
}

func (r refused) Error() string { return r.text }
func (r refused) Unwrap() error { return r.cause }
