package steptest

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/source"
	"github.com/windrow-batch/windrow/pkg/step"
)

// Env returns an environment for calling a reader, writer, partitioner or decider
// directly. It opens files, logs to t and has a Grid of 4. Its DB is nil until
// the test sets it. As in a job, a [step.Result] that is set on it shows only
// once its partition is complete: see [Complete].
func Env(t testing.TB) *step.Env {
	stored := &records{counts: map[string]flow.Counts{}, results: map[string][]flow.JSON{}, notes: map[string]string{}}
	return &step.Env{
		Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Job: "test", Step: "test", Attempt: 1, Grid: 4,
		Engine: &flow.Engine{Records: stored, Source: source.Files{}, Stamp: word(), Token: word()},
	}
}

// Complete ends the partition that env stands for, so that the results set on it
// can be read. What is set afterwards belongs to the next partition.
func Complete(t testing.TB, env *step.Env) {
	t.Helper()
	recordsOf(t, env).addResults(env.Engine.TakeResults())
}

func recordsOf(t testing.TB, env *step.Env) *records {
	t.Helper()
	stored, ok := env.Engine.Records.(*records)
	if !ok {
		t.Fatal("the Env must come from steptest.Env")
	}
	return stored
}

func word() string { return strings.ToLower(rand.Text()[:12]) }

// claim returns env as a worker sees it that has just taken a partition up.
func claim(env *step.Env, attempt int) *step.Env {
	claimed, e := *env, env.Engine
	claimed.Attempt = attempt
	claimed.Engine = &flow.Engine{
		Records: e.Records, Source: e.Source, Settings: e.Settings, Inputs: e.Inputs, Stages: e.Stages,
		Stamp: e.Stamp, Token: word(), Tag: e.Tag,
	}
	return &claimed
}

// records is a flow.Records in memory.
type records struct {
	mu      sync.Mutex
	counts  map[string]flow.Counts
	results map[string][]flow.JSON
	notes   map[string]string
}

func (r *records) Counts(_ context.Context, name string) (flow.Counts, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts, ok := r.counts[name]
	if !ok {
		return counts, fmt.Errorf("step %q has not run in this Env", name)
	}
	return counts, nil
}

func (r *records) Results(_ context.Context, name string) ([]flow.JSON, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.results[name], nil
}

func (r *records) Note(_ context.Context, key string) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.notes[key], nil
}

func (r *records) SetNote(ctx context.Context, _ pgx.Tx, key, value string) error {
	return r.StoreNote(ctx, key, value)
}

func (r *records) KeepNote(ctx context.Context, _ pgx.Tx, key, value string) (bool, error) {
	return true, r.StoreNote(ctx, key, value)
}

func (r *records) StoreNote(_ context.Context, key, value string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.notes[key] == "" {
		r.notes[key] = value
	}
	return nil
}

// No step is witnessed, as nothing is ever taken back.
func (*records) WitnessOf(context.Context, string) (string, error)   { return "", nil }
func (*records) Witnessed(context.Context, string) ([]uint32, error) { return nil, nil }

func (r *records) addResults(results map[string]flow.JSON) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, value := range results {
		r.results[name] = append(r.results[name], value)
	}
}

func (r *records) setCounts(name string, counts flow.Counts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[name] = counts
}

// OpenNotes takes every step as unfinished, since only one is ever run.
func (r *records) OpenNotes(_ context.Context, prefix string) (map[string]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	notes := maps.Clone(r.notes)
	maps.DeleteFunc(notes, func(key, _ string) bool { return !strings.Contains(key, "/"+prefix) })
	return notes, nil
}
