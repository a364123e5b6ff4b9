package steptest

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// CheckReader reopens a fresh reader at every checkpoint, and fails t unless it
// yields exactly the remaining records. It returns the items of the whole input,
// which should be small: the check takes quadratic time.
func CheckReader[T, C any](t testing.TB, env *step.Env, fresh func() step.Reader[T, C]) []T {
	t.Helper()
	read := func(from flow.JSON, limit int) reading[T] {
		t.Helper()
		r := fresh()
		open(t, claim(env, 1), r, from)
		defer closeStream(t, r)
		return readRecords(t, r, limit)
	}
	whole := read(nil, -1)
	for done, checkpoint := range whole.checkpoints {
		want := whole.records[min(done, len(whole.records)):]
		compare(t, checkpoint, read(checkpoint, len(want)+1).records, want)
	}
	// A reader that was itself reopened must give sound checkpoints too, even
	// before its first read.
	var at flow.JSON
	for i := range whole.records {
		at = read(at, 0).checkpoints[0]
		hop := read(at, 1)
		compare(t, at, hop.records, whole.records[i:i+1])
		at = hop.checkpoints[1]
	}

	var items []T
	for _, rec := range whole.records {
		if rec.Reject == "" {
			items = append(items, rec.Item)
		}
	}
	return items
}

// reading is what one reader gave, with its checkpoint before and after each Read.
type reading[T any] struct {
	records     []record[T]
	checkpoints []flow.JSON
}

type record[T any] struct {
	Item   T
	Reject string
	Place  string
}

// readRecords reads up to limit records, or all of them if limit is negative.
func readRecords[T, C any](t testing.TB, r step.Reader[T, C], limit int) reading[T] {
	t.Helper()
	got := reading[T]{checkpoints: []flow.JSON{checkpoint(t, r)}}
	for len(got.records) != limit {
		item, err := r.Read(t.Context())
		got.checkpoints = append(got.checkpoints, checkpoint(t, r))
		rec := record[T]{Item: item}
		switch {
		case errors.Is(err, step.ErrEnd):
			return got
		case step.IsReject(err), errors.Is(err, step.ErrFilter):
			rec = record[T]{Reject: fmt.Sprintf("%q", err)}
		case err != nil:
			t.Fatalf("Read after %d records: %v", len(got.records), err)
		}
		if located, ok := r.(step.Located); ok {
			rec.Place = flow.Origin(*located.Origin()).Place(0)
		}
		got.records = append(got.records, rec)
	}
	return got
}

func compare[T any](t testing.TB, from flow.JSON, got, want []record[T]) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("reopened at %s, record %d is %+v, but an unbroken read holds %+v", from, i+1, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("reopened at %s, the reader gives %d records where %d remain", from, len(got), len(want))
	}
}

// open opens s at a checkpoint that has been through JSON, as a stored one has.
func open[C any](t testing.TB, env *step.Env, s step.Stream[C], stored flow.JSON) {
	t.Helper()
	from, err := flow.Decode[C](stored)
	if err = errors.Join(flow.Storable[C](), err); err != nil {
		t.Fatalf("the checkpoint: %v", err)
	}
	if err := s.Open(t.Context(), env, from); err != nil {
		t.Fatalf("Open at %+v: %v", from, err)
	}
}

func checkpoint[C any](t testing.TB, s step.Stream[C]) flow.JSON {
	t.Helper()
	raw, err := json.Marshal(new(s.Checkpoint()))
	if err != nil {
		t.Fatalf("encode the checkpoint: %v", err)
	}
	return raw
}

func closeStream[C any](t testing.TB, s step.Stream[C]) {
	t.Helper()
	if err := s.Close(); err != nil {
		t.Errorf("Close: %v", err)
	}
}
