package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A contender is one way of doing a case's work.
type contender struct {
	name  string
	way   string   // by which a user reaches Windrow, if that needs saying
	note  string   // how it works, for the report
	needs []string // programs on PATH
	reads []string // files to have in the page cache
	once  bool     // it is too slow to run in every round
	extra bool     // it runs only if it is asked for
	// run starts, for a loader, from an empty database. Only its call of timed counts.
	run func(ctx context.Context) (measurement, error)
}

func (c contender) isWindrow() bool { return strings.HasPrefix(c.name, windrowName) }
func (c contender) isPeer() bool    { return !c.isWindrow() && !strings.HasPrefix(c.name, floorName) }

func (c contender) onRequest() contender {
	c.extra = true
	return c
}

// after has prepare come before each run, untimed.
func (c contender) after(prepare func(context.Context) error) contender {
	run := c.run
	c.run = func(ctx context.Context) (measurement, error) {
		if err := prepare(ctx); err != nil {
			return measurement{}, err
		}
		return run(ctx)
	}
	return c
}

// A measurement is the outcome of one run.
type measurement struct {
	elapsed time.Duration
	peaks   []peak
}

func timed(work func() error) (measurement, error) {
	start := time.Now()
	err := work()
	return measurement{elapsed: time.Since(start)}, err
}

// A result holds one contender's measurements, by round.
type result struct {
	contender
	rounds []measurement
}

func (r result) median() time.Duration {
	var times []time.Duration
	for _, m := range r.rounds {
		times = append(times, m.elapsed)
	}
	slices.Sort(times)
	return (times[(len(times)-1)/2] + times[len(times)/2]) / 2
}

// An outcome is the results of one race.
type outcome struct {
	name    string // of its case
	title   string
	results []result
}

// fastest returns the best of the results whose contenders are of a kind.
func (o outcome) fastest(kind func(contender) bool) (best result, ok bool) {
	for _, r := range o.results {
		if kind(r.contender) && (!ok || r.median() < best.median()) {
			best, ok = r, true
		}
	}
	return best, ok
}

func named(name string) func(contender) bool {
	return func(c contender) bool { return c.name == name }
}

// race runs the contenders in turns, and fails as soon as an attempt does.
func race(title string, contenders []contender, rounds int, attempt func(contender) (measurement, error)) (outcome, error) {
	results := make([]result, len(contenders))
	for i, c := range contenders {
		results[i].contender = c
	}
	for round := range rounds {
		for turn := range results {
			// Each round starts with another contender, so that none always meets the coldest server.
			r := &results[(round+turn)%len(results)]
			if r.once && round > 0 {
				continue
			}
			m, err := attempt(r.contender)
			if err != nil {
				return outcome{}, fmt.Errorf("%s, round %d: %w", r.name, round+1, err)
			}
			progress("  round %d: %s %.3f s", round+1, r.name, m.elapsed.Seconds())
			r.rounds = append(r.rounds, m)
		}
	}
	return outcome{title: title, results: results}, nil
}

// attempt runs the contender once, from the state that every run starts in.
func (c contender) attempt(ctx context.Context, s *server, tables []table) (measurement, []digest, error) {
	if err := s.reset(ctx); err != nil {
		return measurement{}, nil, err
	}
	for _, path := range c.reads {
		if err := pullIntoCache(path); err != nil {
			return measurement{}, nil, err
		}
	}
	m, err := c.run(ctx)
	if err != nil {
		return m, nil, err
	}
	digests, err := s.digests(ctx, tables)
	return m, digests, err
}
