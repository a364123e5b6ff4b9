package main

import (
	"context"
	"fmt"
	"net/url"
	"os"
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
	p := newProcess(ctx, program, env, program, args...)
	p.Stdout = p.Stderr
	return p.measure()
}

// runPsql runs the commands in one transaction.
func runPsql(ctx context.Context, s *server, commands ...string) (measurement, error) {
	args := []string{"--no-psqlrc", "--quiet", "--single-transaction", "--set=ON_ERROR_STOP=1"}
	for _, command := range commands {
		args = append(args, "--command="+command)
	}
	return runPeer(ctx, s, psqlName, args...)
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// shellWord quotes a path for the shell, but for its wildcards.
func shellWord(path string) string {
	return "'" + strings.NewReplacer("'", `'\''`, "*", "'*'").Replace(path) + "'"
}

// None of these reads JSON Lines. They put each line in a staging table, which the server then takes apart.
const (
	createStaging = "CREATE UNLOGGED TABLE lines (line json)"
	parseLines    = "INSERT INTO %[1]s SELECT r.* FROM lines, json_populate_record(NULL::%[1]s, line) r WHERE lines.ctid %[2]s (SELECT format('(%%s,0)', pg_relation_size('lines') / 8192 / 2)::tid)"
	viaStaging    = "; to an unlogged table, then json_populate_record on 2 connections"
)

// peerLoader is a contender whose load fills the table that it is given.
func peerLoader(s *server, t table, path, name, note string, load func(ctx context.Context, table string) (measurement, error)) contender {
	c := contender{name: name, note: note, needs: []string{name}, reads: []string{path}, once: name == pgloaderName}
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

func isJSONLines(path string) bool { return strings.HasSuffix(path, jsonLines.extension) }

func psqlLoader(s *server, t table, path string, f format, how recipe) contender {
	source, note := literal(path), "`\\copy … from`"
	if f.feed != "" {
		source, note = "PROGRAM "+literal(f.feed+" "+shellWord(path)), "`\\copy … from program '"+f.feed+" …'`"
	}
	c := peerLoader(s, t, path, psqlName, note+how.note, func(ctx context.Context, table string) (measurement, error) {
		before, into := how.around(table)
		if how.first != "" {
			before = append(before, how.first)
		}
		return runPsql(ctx, s, slices.Concat(before, []string{`\copy ` + into + " FROM " + source + " " + f.options}, how.then)...)
	})
	c.needs = append(c.needs, programOf(f.feed)...)
	return c
}

// programOf returns the first word of a shell command, if it has one.
func programOf(command string) []string {
	words := strings.Fields(command)
	return words[:min(len(words), 1)]
}

func parallelCopy(s *server, t table, path string, f format) contender {
	args := []string{"--connection=", fmt.Sprint("--workers=", runtime.NumCPU()), "--batch-size=20000"}
	note := strings.Join(args[1:], " ")
	if isJSONLines(path) {
		args = append(args, "--split=\x02", "--quote=\x01", "--escape=\x01")
	} else if f.options == csvOptions {
		args = append(args, "--skip-header")
	}
	if f.feed != "" {
		note += ", after `" + f.feed + " … |`"
	}
	c := peerLoader(s, t, path, parallelCopyName, note, func(ctx context.Context, table string) (measurement, error) {
		if f.feed != "" {
			pipe := f.feed + " " + shellWord(path) + ` | "$0" "$@"`
			return runPeer(ctx, s, "sh", slices.Concat([]string{"-c", pipe, parallelCopyName, "--table=" + table}, args)...)
		}
		return runPeer(ctx, s, parallelCopyName, append(args, "--file="+path, "--table="+table)...)
	})
	c.needs = append(c.needs, programOf(f.feed)...)
	return c
}

func pgloader(s *server, t table, path string) contender {
	const tuning = "on error resume next, workers = 4, concurrency = 2, batch rows = 25000, prefetch rows = 25000"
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

func psqlExporter(s *server, t table, path string, f format) contender {
	command, target, how := `\copy `+f.source(t.name)+" to ", literal(path), "…"
	if f.drain != "" {
		target, how = "PROGRAM "+literal(f.drain+" > "+shellWord(path)), "program '"+f.drain+" > …'"
	}
	return contender{
		name: psqlName, note: "`" + command + how + "`, which syncs nothing", needs: append(programOf(f.drain), psqlName),
		run: func(ctx context.Context) (measurement, error) { return runPsql(ctx, s, command+target+" "+f.options) },
	}
}
