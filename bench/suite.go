package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
)

// A suite is some cases whose results share a table.
type suite struct {
	name  string
	cases []benchCase
}

// A benchCase is what can be chosen by name. Most are one race.
type benchCase struct {
	name string
	run  func(ctx context.Context, s *server, opts options) ([]outcome, error)
}

// single is the case of one race.
func single(name string, run func(context.Context, *server, options) (outcome, error)) benchCase {
	return benchCase{name, func(ctx context.Context, s *server, opts options) ([]outcome, error) {
		o, err := run(ctx, s, opts)
		return []outcome{o}, err
	}}
}

var suites = []suite{arxivSuite, loadSuite, exportSuite, shapesSuite, interfacesSuite}

func listSuites() string {
	var lines []string
	for _, one := range suites {
		var names []string
		for _, c := range one.cases {
			names = append(names, c.name)
		}
		lines = append(lines, fmt.Sprintf("  %-11s %s", one.name, strings.Join(names, " ")))
	}
	return strings.Join(lines, "\n")
}

// pickSuites returns the suites with only those cases that are named, by themselves or by their suite.
func pickSuites(names []string) ([]suite, error) {
	var picked []suite
	unknown := slices.Clone(names)
	for _, one := range suites {
		one.cases = slices.DeleteFunc(slices.Clone(one.cases), func(c benchCase) bool {
			means := func(name string) bool { return name == "all" || name == one.name || name == c.name }
			unknown = slices.DeleteFunc(unknown, means)
			return !slices.ContainsFunc(names, means)
		})
		if len(one.cases) > 0 {
			picked = append(picked, one)
		}
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("there is no suite or case %q; choose from\n%s", unknown[0], listSuites())
	}
	return picked, nil
}

// A section is the outcomes of one suite.
type section struct {
	name     string
	outcomes []outcome
}

// growth is how many times as large the second inputs of --scaling are.
const growth = 10

// runSuites prints each suite's results as soon as it has them.
func runSuites(ctx context.Context, s *server, opts options, chosen []suite) error {
	if err := printSetting(ctx, s); err != nil {
		return err
	}
	var sections []section
	for _, one := range chosen {
		done, err := one.run(ctx, s, opts)
		if err != nil || !opts.scaling {
			fmt.Print(done.markdown()) // a failure does not waste the cases before it
		}
		if err != nil {
			return err
		}
		if sections = append(sections, done); opts.scaling {
			grown := opts
			grown.scale *= growth
			large, err := one.run(ctx, s, grown)
			if err != nil {
				return err
			}
			fmt.Print(scalingMarkdown(done, large))
		}
	}
	if opts.chart == "" {
		return nil
	}
	return writeWhole(opts.chart, func(w io.Writer) error { return drawChart(w, sections) })
}

func (one suite) run(ctx context.Context, s *server, opts options) (section, error) {
	done := section{name: one.name}
	for _, c := range one.cases {
		outcomes, err := c.run(ctx, s, opts)
		if err != nil {
			return done, fmt.Errorf("%s: %w", c.name, err)
		}
		for _, o := range outcomes {
			o.name = c.name
			done.outcomes = append(done.outcomes, o)
		}
	}
	return done, nil
}
