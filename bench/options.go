package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

var contenderNames = []string{
	windrowName, jobFileName, libraryName, httpName, distributedName, composeName,
	floorName, clientFloorName, sqlOnlyName, psqlName, pgloaderName, parallelCopyName,
}

type options struct {
	manager, worker string
	managerFlags    []string
	workers         int
	rounds          int
	only, also      []string
	dir             string
	databaseURL     string
	tuned           bool
	scale           float64
	scaling         bool
	chart           string
	arxiv           arxivOptions
}

func (o *options) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&o.manager, "manager", "bin/manager", "the manager to time")
	flags.StringVar(&o.worker, "worker", "bin/worker", "the worker for "+distributedName)
	flags.IntVar(&o.workers, "workers", 2, "workers for "+distributedName+" and "+composeName)
	flags.IntVar(&o.rounds, "rounds", 3, "runs of each contender in each case")
	flags.StringSliceVar(&o.only, "only", nil, "time only these contenders, from "+strings.Join(contenderNames, ", "))
	flags.StringSliceVar(&o.also, "also", nil, "add contenders that a case leaves out by default, such as "+pgloaderName)
	flags.StringVar(&o.dir, "dir", cmp.Or(os.Getenv("BENCH_DIR"), ".cache/bench"),
		"folder for the server's data and for cached inputs, which checkouts may share (or BENCH_DIR)")
	flags.StringVar(&o.databaseURL, "database-url", "",
		"use a temporary database on this server, as a role that may CREATE DATABASE and CHECKPOINT (password in PGPASSWORD)")
	flags.BoolVar(&o.tuned, "tuned", false, "give the server the private Postgres's settings instead of stock ones")
	flags.Float64Var(&o.scale, "scale", 1, "multiply the size of the inputs that are made, such as by 0.05 for a quick look")
	flags.BoolVar(&o.scaling, "scaling", false, fmt.Sprintf("compare time and memory with those at %d times the size; of windrow alone, unless --only", growth))
	flags.StringVar(&o.chart, "chart", "", "also draw the results to this SVG `file`")
	cmd.MarkFlagsMutuallyExclusive("database-url", "tuned")
	cmd.MarkFlagsMutuallyExclusive("only", "also")
	cmd.MarkFlagsMutuallyExclusive("scaling", "chart")
	o.arxiv.register(cmd)
}

// settle refuses options that would otherwise fail only after minutes of preparation, and makes the folder.
func (o *options) settle() (err error) {
	if o.rounds < 1 || o.workers < 1 || o.scale <= 0 {
		return errors.New("--rounds, --workers and --scale must be above 0")
	}
	for _, name := range slices.Concat(o.only, o.also) {
		if !slices.Contains(contenderNames, name) {
			return fmt.Errorf("there is no contender %q; choose from %s", name, strings.Join(contenderNames, ", "))
		}
	}
	if o.scaling && o.only == nil {
		o.only = append([]string{windrowName}, o.also...)
	}
	for _, program := range []string{o.manager, o.worker} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w; run make build first", err)
		}
	}
	if o.chart != "" {
		if _, err := os.Stat(filepath.Dir(o.chart)); err != nil {
			return fmt.Errorf("--chart: %w", err)
		}
	}
	if err := os.MkdirAll(o.dir, 0o755); err != nil {
		return err
	}
	if o.dir, err = filepath.Abs(o.dir); err != nil {
		return err
	}
	// Some cached files are named after paths, which must be the same through any checkout's link.
	o.dir, err = filepath.EvalSymlinks(o.dir)
	return err
}

// wants reports whether the options ask for c.
func (o *options) wants(c contender) bool {
	if o.only != nil {
		return slices.Contains(o.only, c.name)
	}
	return !c.extra || slices.Contains(o.also, c.name)
}

// choose returns the contenders that the options ask for, and names those that cannot run.
func (o *options) choose(contenders ...contender) []contender {
	return slices.DeleteFunc(contenders, func(c contender) bool {
		return !o.wants(c) || slices.ContainsFunc(c.needs, func(program string) bool {
			_, err := exec.LookPath(program)
			if err != nil {
				progress("  left out: %s, as %s is not on PATH", c.name, program)
			}
			return err != nil
		})
	})
}
