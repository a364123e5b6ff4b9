package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
)

const (
	jobFileName = "windrow-jobfile"
	libraryName = "windrow-library"
)

// The same two pieces of work go through every interface.
var (
	waysIn  = loading{shape: narrow.sized(1_000_000), format: jsonLines}
	waysOut = exporting{narrow.sized(1_000_000), jsonLines}
)

const (
	loadJobFile = `job: load-orders
params: {file: {required: true}}
steps:
  - {name: load, from: {file: "${file}"}, to: {table: orders}}
`
	exportJobFile = `job: export-orders
repeatable: true
params: {file: {required: true}}
steps:
  - {name: export, from: {table: orders}, to: {files: "${file}"}}
`
)

var interfacesSuite = suite{"interfaces", []benchCase{
	single("ways-in", func(ctx context.Context, s *server, opts options) (outcome, error) {
		return waysIn.race(ctx, s, opts, everyWay(s, opts, "load-orders", loadJobFile))
	}),
	single("ways-out", func(ctx context.Context, s *server, opts options) (outcome, error) {
		return waysOut.race(ctx, s, opts, everyWay(s, opts, "export-orders", exportJobFile))
	}),
	{"compose", raceOnCompose},
}}

// everyWay takes the name of the Go job and the job file that do a command's work, given its file.
func everyWay(s *server, opts options, goJob, jobFile string) ways {
	return func(path string, args []string) []contender {
		command := windrow(s, opts, args)
		command.way = "command line"
		return []contender{
			command, fromJobFile(s, opts, jobFile, path), asLibrary(s, opts, goJob, path), overHTTP(s, opts, goJob, path), distributed(s, opts, args),
		}
	}
}

func fromJobFile(s *server, opts options, text, path string) contender {
	definition := filepath.Join(opts.dir, "job-"+fingerprint(text)+".yaml")
	c := windrow(s, opts, []string{"run", definition, "file=" + path})
	c.name, c.way = jobFileName, "job file"
	return c.after(func(context.Context) error {
		return cached(definition, func(w io.Writer) error {
			_, err := io.WriteString(w, text)
			return err
		})
	})
}

func asLibrary(s *server, opts options, goJob, path string) contender {
	args := []string{"run", goJob, "file=" + path}
	return contender{
		name: libraryName, way: "Go with plain structs",
		note: opts.describeCommand("PROGRAM", args) + ", with the job in bench/library.go, from start to exit",
		run: func(ctx context.Context) (measurement, error) {
			p, err := libraryProcess(ctx, s, opts.command(args)...)
			if err != nil {
				return measurement{}, err
			}
			return p.measure()
		},
	}
}

func libraryProcess(ctx context.Context, s *server, args ...string) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return newProcess(ctx, "program", []string{libraryVariable + "=1", "DATABASE_URL=" + s.url}, self, args...), nil
}
