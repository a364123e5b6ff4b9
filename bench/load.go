package main

import (
	"cmp"
	"context"
	"slices"
)

// loadSuite times large loads into an existing table, which is empty and has no index.
var loadSuite = suite{"load", []benchCase{
	single("load-csv", loading{shape: narrow, format: csv}.run),
	single("load-text", loading{shape: wide, format: csv}.run),
	single("load-jsonl", loading{shape: narrow, format: jsonLines}.run),
}}

// A loading is the work of bringing files into a table.
type loading struct {
	shape  // what the table must hold in the end
	format format
	about  string // what is special about it, for its title
	input  shape  // what the files hold, if that differs

	missing bool     // the table does not exist beforehand
	old     shape    // what it holds beforehand, if anything
	setup   []string // adds its keys, indexes and checks

	flags           []string // of manager load
	byFloor, byPsql recipe
	multiline       bool // values hold many line ends, at which timescaledb-parallel-copy cuts its batches
	rejects         bool // rows must be set aside, which of the other loaders only pgloader can do
}

// ways returns the ways to Windrow that a race has, given the input's path and the arguments of manager load or export.
type ways func(path string, args []string) []contender

// usualWays is the command line, in one process and, on request, with workers.
func usualWays(s *server, opts options) ways {
	return func(_ string, args []string) []contender {
		return []contender{windrow(s, opts, args), distributed(s, opts, args).onRequest()}
	}
}

func (l loading) run(ctx context.Context, s *server, opts options) (outcome, error) {
	return l.race(ctx, s, opts, usualWays(s, opts))
}

func (l loading) race(ctx context.Context, s *server, opts options, ours ways) (outcome, error) {
	sh := l.scaled(opts.scale)
	title := l.format.describe(sh) + l.about
	progress("%s", title)
	ref, err := sh.reference(ctx, s, opts.dir)
	if err != nil {
		return outcome{}, err
	}
	path, err := cmp.Or(l.input, l.shape).scaled(opts.scale).file(ctx, s, opts.dir, l.format)
	if err != nil {
		return outcome{}, err
	}
	prepare, err := l.preparation(ctx, s, opts)
	if err != nil {
		return outcome{}, err
	}
	contenders := ours(path, append([]string{"load", path, "--table", sh.name}, l.flags...))
	for i := range contenders {
		contenders[i].reads = []string{path}
	}
	contenders = append(contenders, floor(ctx, s, ref, l.byFloor), clientFloor(s, ref, l.byFloor), psqlLoader(s, sh.table, path, l.format, l.byPsql))
	plain := l.byPsql.note == "" // a COPY is all that it takes
	if plain && !l.multiline {
		contenders = append(contenders, parallelCopy(s, sh.table, path, l.format))
	}
	if plain && l.format.feed == "" || l.rejects {
		contenders = append(contenders, pgloader(s, sh.table, path).onRequest()) // it takes minutes
	}
	for i, c := range contenders {
		contenders[i] = c.after(prepare)
	}
	return race(title, opts.choose(contenders...), opts.rounds, ref.attempt(ctx, s))
}

// preparation returns the way from an empty database to the one that the load meets.
func (l loading) preparation(ctx context.Context, s *server, opts options) (func(context.Context) error, error) {
	switch {
	case l.missing:
		return func(context.Context) error { return nil }, nil
	case l.old.rows == 0:
		return func(ctx context.Context) error {
			return execOn(ctx, s.url, slices.Concat([]string{l.create("")}, l.setup)...)
		}, nil
	}
	old, err := l.old.scaled(opts.scale).reference(ctx, s, opts.dir)
	return func(ctx context.Context) error { return old.restore(ctx, s, l.setup...) }, err
}
