package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A contender is one way of doing a suite's work.
type contender struct {
	name  string
	note  string   // how it works, for the report
	reads []string // files to have in the page cache
	once  bool     // it is too slow to run in every round
	// run starts, for a loader, from an empty database. Only its call of timed counts.
	run func(ctx context.Context) (measurement, error)
}

func chosen(names []string, contenders ...contender) []contender {
	return slices.DeleteFunc(contenders, func(c contender) bool { return !slices.Contains(names, c.name) })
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

// race runs the contenders in turns, and fails as soon as an attempt does.
func race(contenders []contender, rounds int, attempt func(contender) (measurement, error)) ([]result, error) {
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
				return nil, fmt.Errorf("%s, round %d: %w", r.name, round+1, err)
			}
			progress("  round %d: %s %.3f s", round+1, r.name, m.elapsed.Seconds())
			r.rounds = append(r.rounds, m)
		}
	}
	return results, nil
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

// check refuses options that would otherwise fail only after minutes of preparation.
func (o *options) check(contenders []string) error {
	if o.rounds < 1 || o.workers < 1 || len(o.only) == 0 {
		return errors.New("--rounds, --workers and --only each need at least one")
	}
	if o.scale <= 0 {
		return errors.New("--scale must be above 0")
	}
	for _, name := range o.only {
		if !slices.Contains(contenders, name) {
			return fmt.Errorf("--only: there is no %q; choose from %s", name, strings.Join(contenders, ", "))
		}
	}
	return o.checkPrograms()
}
