package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	strict "github.com/go-json-experiment/json"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/manager"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// endpoint answers a request, or returns the error to answer with.
type endpoint func(w http.ResponseWriter, r *http.Request) error

// api bounds the time of an endpoint and how many run at once. Changes have turns
// of their own, and so have stops, which neither dashboards nor slow launches may hold up.
func (s *server) api(handle endpoint) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		turns := s.looks
		if r.Pattern == apiRoot+stopPath {
			turns = s.stops
		} else if r.Method == http.MethodPost {
			turns = s.acts
		}
		err := turns.Acquire(ctx, 1)
		if err == nil {
			defer turns.Release(1)
			err = handle(w, r.WithContext(ctx))
		}
		if err != nil {
			s.fail(w, r, err)
		}
	})
}

// answered is an error that knows its HTTP status.
type answered struct {
	error
	status int
}

func (a answered) Unwrap() error { return a.error }

func refusal(status int, message, hint string) error {
	return answered{flow.Hint(errors.New(message), hint), status}
}

func badRequest(format string, args ...any) error {
	return answered{fmt.Errorf(format, args...), http.StatusBadRequest}
}

// refusedAs gives a status to err if it is a refusal that has none yet.
func refusedAs(status int, err error) error {
	if _, settled := errors.AsType[answered](err); settled || !errors.Is(err, flow.ErrRefused) {
		return err
	}
	return answered{err, status}
}

// problem is the command line's JSON for a refusal.
type problem struct {
	Error string `json:"error"`
	Hint  string `json:"hint,omitempty"`
	ID    int64  `json:"id,omitempty"` // of the run that has already done it
}

func (s *server) fail(w http.ResponseWriter, r *http.Request, err error) {
	status, body := http.StatusInternalServerError, problem{Error: flow.Redact(err.Error()), Hint: flow.Redact(flow.HintOf(err))}
	if done, ok := errors.AsType[*manager.AlreadyCompleted](err); ok {
		status, body.ID, body.Hint = http.StatusConflict, done.ID, `to do it once more, send "again": true`
	} else if known, ok := errors.AsType[answered](err); ok {
		status = known.status
	} else if flow.IsOutage(err) || errors.Is(err, context.DeadlineExceeded) {
		status, body.Hint = http.StatusServiceUnavailable, "the database may be down; try again"
	} else if r.Context().Err() == nil {
		s.Manager.Log.ErrorContext(r.Context(), "request failed", "route", r.Pattern, "error", body.Error)
	}
	_ = reply(w, status, body) // a problem always encodes
}

func reply[T any](w http.ResponseWriter, status int, value T) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n')) // there is no one left to tell of a failure
	return nil
}

// decode reads a JSON body, in which a misspelt or repeated name is a mistake. No body is an empty object.
func decode[T any](w http.ResponseWriter, r *http.Request) (value T, err error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return value, refusal(http.StatusRequestEntityTooLarge, "the body is longer than 1 MiB", "name files in parameters, instead of sending their content")
	} else if err != nil {
		return value, badRequest("read the body: %w", err)
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return value, nil
	}
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return value, refusal(http.StatusUnsupportedMediaType, "the body must be JSON", "send the header Content-Type: application/json")
	}
	err = strict.Unmarshal(body, &value, strict.RejectUnknownMembers(true))
	// The decoder's own words for these name Go types, and may quote a value.
	if wrong, ok := errors.AsType[*strict.SemanticError](err); ok {
		what := fmt.Sprintf("the body's field %q has the wrong type", wrong.JSONPointer.LastToken())
		if errors.Is(err, strict.ErrUnknownName) {
			what = fmt.Sprintf("the body has no field %q", wrong.JSONPointer.LastToken())
		} else if wrong.JSONPointer == "" {
			what = "the body must be a JSON object"
		}
		return value, refusal(http.StatusBadRequest, what, "the fields are described at "+apiRoot+"/openapi.json")
	} else if err != nil {
		return value, badRequest("the body is not valid JSON: %w", err)
	}
	return value, nil
}

// query reads a query string, and keeps its mistakes for done to report.
type query struct {
	unread   url.Values
	mistakes []error
}

func queryOf(r *http.Request) *query {
	values, err := url.ParseQuery(r.URL.RawQuery)
	return &query{values, []error{err}}
}

func (q *query) text(name string) string {
	text := q.unread.Get(name)
	if len(q.unread[name]) > 1 || !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		q.mistakes = append(q.mistakes, fmt.Errorf("%s must be given once, as text", name))
	}
	q.unread.Del(name)
	return text
}

func (q *query) number(name string, fallback, least, most int64) int64 {
	text := q.text(name)
	if text == "" {
		return fallback
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < least || n > most {
		q.mistakes = append(q.mistakes, fmt.Errorf("%s must be a whole number from %d to %d", name, least, most))
	}
	return n
}

func (q *query) limit() int { return int(q.number("limit", 50, 1, 1000)) }

// done also refuses names that were not asked for: a misspelt filter must not match everything.
func (q *query) done() error {
	for _, name := range slices.Sorted(maps.Keys(q.unread)) {
		q.mistakes = append(q.mistakes, fmt.Errorf("this path takes no query parameter %q", name))
	}
	if err := errors.Join(q.mistakes...); err != nil {
		return answered{err, http.StatusBadRequest}
	}
	return nil
}

// page cuts items, of which one more than limit were asked for, and returns the
// cursor from which the next page goes on, or nil after the last.
func page[T any](items []T, limit int, cursor func(T) int64) (_ []T, next *int64) {
	if len(items) <= limit {
		return items, nil
	}
	return items[:limit], new(cursor(items[limit-1]))
}

// onRun makes an endpoint for the execution that the path names.
func (s *server) onRun(handle func(http.ResponseWriter, *http.Request, *repo.Execution) error) endpoint {
	return func(w http.ResponseWriter, r *http.Request) error {
		id, err := strconv.ParseInt(r.PathValue("id"), 10, 64)
		if err != nil {
			return badRequest("%q is not the id of a run", r.PathValue("id"))
		}
		run, err := s.Manager.Store.Execution(r.Context(), id)
		if err != nil {
			return refusedAs(http.StatusNotFound, err)
		}
		return handle(w, r, run)
	}
}
