package main

import (
	"context"
)

var loadDefaults = []string{windrowName, floorName, psqlName, pgloaderName, parallelCopyName}

// loadSuite times loads into an existing table, which is empty and has no index.
var loadSuite = suite{append([]string{distributedName, clientFloorName}, loadDefaults...), loadDefaults, func(ctx context.Context, s *server, opts options) error {
	opts.only = installed(opts.only)
	for _, in := range []struct {
		shape
		format string
	}{{narrow, csvFormat}, {wide, csvFormat}, {narrow, jsonFormat}} {
		if err := measureLoad(ctx, s, opts, in.scaled(opts.scale), in.format); err != nil {
			return err
		}
	}
	return nil
}}

func measureLoad(ctx context.Context, s *server, opts options, sh shape, format string) error {
	title := "Load " + sh.describe(format)
	progress("%s", title)
	ref, err := sh.reference(ctx, s, opts.dir)
	if err != nil {
		return err
	}
	path, err := sh.file(ctx, s, opts.dir, format)
	if err != nil {
		return err
	}
	existing := func(c contender) contender {
		run := c.run
		c.run = func(ctx context.Context) (measurement, error) {
			if err := s.createTables(ctx, ref.tables, ""); err != nil {
				return measurement{}, err
			}
			return run(ctx)
		}
		return c
	}
	args := []string{"load", path, "--table", sh.name, "--json"}
	results, err := race(chosen(opts.only,
		existing(windrow(s, opts, args, path)),
		existing(distributed(s, opts, args, path)),
		floor(ctx, s, ref, ""),
		clientFloor(s, ref, ""),
		existing(psqlLoader(s, sh.table, path)),
		existing(parallelCopy(s, sh.table, path)),
		existing(pgloader(s, sh.table, path)),
	), opts.rounds, ref.attempt(ctx, s))
	if err != nil {
		return err
	}
	return printResults(title, ref.digests, results)
}
