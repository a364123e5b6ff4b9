package main

import (
	"slices"
	"testing"

	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/step"
	"github.com/windrow-batch/windrow/pkg/step/steptest"
	"github.com/windrow-batch/windrow/pkg/windrowtest"
)

func TestMain(m *testing.M) { windrowtest.Main(m) }

func TestOrdersArePriced(t *testing.T) {
	t.Parallel()
	db := windrowtest.Database(t)
	if _, err := windrowtest.Run(t, db, etl, params{File: file.Input{Location: "orders.jsonl"}}); err != nil {
		t.Fatal(err)
	}
	got := windrowtest.Column[int](t, db, "SELECT cents FROM etl_invoices ORDER BY order_id")
	if want := []int{3900, 3900, 3100}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLoadingSurvivesACrash(t *testing.T) {
	t.Parallel()
	small := loadOrders.With(step.Options{ChunkItems: 2})
	whole := file.Range{Input: file.Input{Location: "orders.jsonl"}}
	got := steptest.Run[order](t, small, whole, steptest.Options{CrashBeforeCommit: []int{2}})
	want := step.Counts{Read: 5, Written: 3, Filtered: 1, Rejected: 1}
	if got.Err != nil || got.Crashes != 1 || got.Counts != want {
		t.Errorf("got %+v, want %+v after one crash", got, want)
	}
}
