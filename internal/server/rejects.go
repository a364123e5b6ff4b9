package server

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/windrow-batch/windrow/internal/manager"
	"github.com/windrow-batch/windrow/pkg/repo"
)

const (
	listedRawBytes = 4 << 10
	// Line numbers cost a read of the input up to the reject, so they get only this long.
	linePatience = 2 * time.Second
)

// listedReject is a reject whose Raw is at most the first listedRawBytes.
type listedReject struct {
	ID int64 `json:"id"`
	manager.Reject
	RawSize int  `json:"raw_size"`
	Cut     bool `json:"cut"`
}

func (s *server) rejects(w http.ResponseWriter, r *http.Request, run *repo.Execution) error {
	q := queryOf(r)
	after, limit := q.number("after", 0, 1, math.MaxInt64), q.limit()
	if err := q.done(); err != nil {
		return err
	}
	stored, err := s.Manager.Store.Rejects(r.Context(), run.Instance, after, limit+1, listedRawBytes)
	if err != nil {
		return err
	}
	stored, next := page(stored, limit, func(reject repo.StoredReject) int64 { return reject.ID })
	var lines manager.LineFinder
	for _, reject := range stored {
		lines.Want(reject.Origin)
	}
	patient, cancel := context.WithTimeout(r.Context(), linePatience)
	defer cancel()
	lines.Find(patient, s.Manager.Source, run.Inputs)
	listed := make([]listedReject, len(stored))
	for i, reject := range stored {
		cut := len(reject.Raw) < reject.Size
		if cut {
			reject.Raw = wholeRunes(reject.Raw)
		}
		listed[i] = listedReject{reject.ID, lines.Show(reject.Reject), reject.Size, cut}
	}
	return reply(w, http.StatusOK, struct {
		ID      int64          `json:"id"`
		Rejects []listedReject `json:"rejects"`
		Next    *int64         `json:"next"`
	}{run.ID, listed, next})
}

// wholeRunes drops a character that a cut has split, which would make good text look like bytes.
func wholeRunes(text []byte) []byte {
	for end := len(text); end > max(len(text)-utf8.UTFMax, 0); end-- {
		if utf8.Valid(text[:end]) {
			return text[:end]
		}
	}
	return text
}

// rejectBytes sends a record as a download, so that no browser renders it.
func (s *server) rejectBytes(w http.ResponseWriter, r *http.Request, run *repo.Execution) error {
	id, err := strconv.ParseInt(r.PathValue("reject"), 10, 64)
	if err != nil {
		return badRequest("%q is not the id of a reject", r.PathValue("reject"))
	}
	raw, err := s.Manager.Store.RejectBytes(r.Context(), run.Instance, id)
	if err != nil {
		return refusedAs(http.StatusNotFound, err)
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", fmt.Sprintf(`attachment; filename="reject-%d.txt"`, id))
	_, _ = w.Write(raw) // there is no one left to tell of a failure
	return nil
}
