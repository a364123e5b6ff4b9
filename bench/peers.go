package main

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
)

// Other people's programs. Each is run if it is on PATH.
const (
	psqlName         = "psql"
	pgloaderName     = "pgloader"
	parallelCopyName = "timescaledb-parallel-copy"
)

// installed leaves out, and names, the programs that are not there to be timed.
func installed(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		if name != psqlName && name != pgloaderName && name != parallelCopyName {
			return false
		}
		_, err := exec.LookPath(name)
		if err != nil {
			fmt.Printf("Left out: %s, which is not on PATH\n", name)
		}
		return err != nil
	})
}

// runPeer times a program. It is told of the server through its environment, where no password shows.
func runPeer(ctx context.Context, s *server, program string, args ...string) (measurement, error) {
	address, err := url.Parse(s.url)
	if err != nil {
		return measurement{}, err
	}
	env := []string{"PGHOST=" + address.Hostname(), "PGUSER=" + address.User.Username(), "PGDATABASE=" + strings.TrimPrefix(address.Path, "/")}
	if address.Port() != "" {
		env = append(env, "PGPORT="+address.Port())
	}
	if password, ok := address.User.Password(); ok {
		env = append(env, "PGPASSWORD="+password)
	}
	for name, values := range address.Query() {
		env = append(env, "PG"+strings.ToUpper(name)+"="+values[0])
	}
	if err := forgetOwnPeak(); err != nil {
		return measurement{}, err
	}
	p := newProcess(ctx, program, env, program, args...)
	p.Stdout = p.Stderr
	var most peak
	m, err := timed(func() (err error) {
		if err = p.Start(); err == nil {
			most, err = p.wait()
		}
		return err
	})
	m.peaks = []peak{most}
	return m, err
}

func runPsql(ctx context.Context, s *server, commands ...string) (measurement, error) {
	args := []string{"--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"}
	for _, command := range commands {
		args = append(args, "--command="+command)
	}
	return runPeer(ctx, s, psqlName, args...)
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// None of these reads JSON Lines. They put each line in a staging table, which the server then takes apart.
const (
	createStaging = "CREATE UNLOGGED TABLE lines (line json)"
	parseLines    = "INSERT INTO %[1]s SELECT r.* FROM lines, json_populate_record(NULL::%[1]s, line) r WHERE lines.ctid %[2]s (SELECT format('(%%s,0)', pg_relation_size('lines') / 8192 / 2)::tid)"
	viaStaging    = "; to an unlogged table, then json_populate_record on 2 connections"
)

// peerLoader is a contender whose load fills the table that it is given.
func peerLoader(s *server, t table, path, name, note string, load func(ctx context.Context, table string) (measurement, error)) contender {
	c := contender{name: name, note: note, reads: []string{path}, once: name == pgloaderName}
	if !isJSONLines(path) {
		c.run = func(ctx context.Context) (measurement, error) { return load(ctx, t.name) }
		return c
	}
	c.note += viaStaging
	c.run = func(ctx context.Context) (measurement, error) {
		if err := execOn(ctx, s.url, createStaging); err != nil {
			return measurement{}, err
		}
		m, err := load(ctx, "lines")
		if err != nil {
			return m, err
		}
		parsing, err := timed(func() error {
			return s.execTogether(ctx, fmt.Sprintf(parseLines, t.name, "<"), fmt.Sprintf(parseLines, t.name, ">="))
		})
		m.elapsed += parsing.elapsed
		return m, err
	}
	return c
}

func isJSONLines(path string) bool { return strings.HasSuffix(path, "."+jsonFormat) }

func psqlLoader(s *server, t table, path string) contender {
	options := "(FORMAT csv, HEADER)"
	if isJSONLines(path) {
		options = wholeLines
	}
	return peerLoader(s, t, path, psqlName, `\copy … from`, func(ctx context.Context, table string) (measurement, error) {
		return runPsql(ctx, s, `\copy `+table+" FROM "+literal(path)+" "+options)
	})
}

func parallelCopy(s *server, t table, path string) contender {
	args := []string{"--connection=", "--file=" + path, fmt.Sprint("--workers=", runtime.NumCPU()), "--batch-size=20000"}
	note := strings.Join(args[2:], " ")
	if isJSONLines(path) {
		args = append(args, "--split=\x02", "--quote=\x01", "--escape=\x01")
	} else {
		args = append(args, "--skip-header")
	}
	return peerLoader(s, t, path, parallelCopyName, note, func(ctx context.Context, table string) (measurement, error) {
		return runPeer(ctx, s, parallelCopyName, append(args, "--table="+table)...)
	})
}

func pgloader(s *server, t table, path string) contender {
	const tuning = "on error stop, workers = 4, concurrency = 2, batch rows = 25000, prefetch rows = 25000"
	dialect := `skip header = 1, fields terminated by ',', fields optionally enclosed by '"', fields escaped by double-quote`
	if isJSONLines(path) {
		dialect = "fields terminated by '0x02', fields not enclosed"
	}
	return peerLoader(s, t, path, pgloaderName, tuning, func(ctx context.Context, table string) (measurement, error) {
		folder, err := os.MkdirTemp("", "pgloader-")
		if err != nil {
			return measurement{}, err
		}
		defer os.RemoveAll(folder)
		script := fmt.Sprintf("LOAD CSV FROM %s WITH ENCODING utf-8 INTO postgresql:///%s TARGET TABLE %s WITH %s, %s SET synchronous_commit TO 'off';",
			literal(path), s.database, table, dialect, tuning)
		if err := os.WriteFile(folder+"/script.load", []byte(script), 0o600); err != nil {
			return measurement{}, err
		}
		return runPeer(ctx, s, pgloaderName, "--quiet", "--root-dir", folder, "--logfile", folder+"/log", folder+"/script.load")
	})
}
