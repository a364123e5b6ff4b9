package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// A format is a way of keeping rows in files.
type format struct {
	title     string
	extension string
	options   string // of the COPY that reads or writes it, behind feed or drain
	feed      string // the shell command that psql reads such files through, given their paths
	drain     string // and the one that it writes one through, to stdout
	// derive makes the input from the file in the plain format that it is based on.
	derive func(plain, path string) error
}

const (
	csvOptions = "(FORMAT csv, HEADER)"
	// wholeLines has COPY move each line as one value, with a quote and a delimiter that JSON cannot hold.
	wholeLines = `(FORMAT csv, QUOTE e'\x01', DELIMITER e'\x02')`
)

var (
	csv       = format{title: "CSV", extension: ".csv", options: csvOptions}
	jsonLines = format{title: "JSON Lines", extension: ".jsonl", options: wholeLines}
	jsonArray = format{title: "JSON array", extension: ".json", options: wholeLines, feed: "paste -s", derive: makeArray}
	// psql gets gzip's fastest level, which packs less tightly than Windrow does.
	gzipCSV = format{title: "gzip CSV", extension: ".csv.gz", options: csvOptions, feed: "gzip -dc", drain: "gzip -1",
		derive: packing(func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriter(w), nil })}
	zstdCSV = format{title: "zstd CSV", extension: ".csv.zst", options: csvOptions, feed: "zstd -dc", drain: "zstd -T0",
		derive: packing(func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) })}
	smallFiles = format{title: "CSV files", extension: ".d/*.csv", options: "(FORMAT csv)",
		feed: "tail -q -n +2", derive: makeSmallFiles}
)

func (f format) isJSON() bool { return f.options == wholeLines }

func (f format) describe(sh shape) string {
	if f.extension == smallFiles.extension {
		return humanize.Comma((sh.rows+smallFileRows-1)/smallFileRows) + " " + f.title + ", " + sh.describe()
	}
	return f.title + ", " + sh.describe()
}

// plain returns the format that f is based on, which may be itself.
func (f format) plain() format {
	if f.isJSON() {
		return jsonLines
	}
	return csv
}

// source is what COPY must write for the rows of a table or a bracketed query to be in f.
func (f format) source(rows string) string {
	if f.isJSON() {
		return "(SELECT row_to_json(r) FROM " + rows + " r)"
	}
	return rows
}

// file returns the path or the pattern of the rows in a format, writing them first if need be.
func (sh shape) file(ctx context.Context, s *server, dir string, f format) (string, error) {
	statement := "COPY " + f.source("("+sh.query()+")") + " TO STDOUT " + f.plain().options
	stem := filepath.Join(dir, sh.name+"-"+fingerprint(statement))
	plain := stem + f.plain().extension
	err := cached(plain, func(file io.Writer) error {
		return connected(ctx, s.url, func(conn *pgx.Conn) error {
			return copyOut(ctx, conn, file, "SET TimeZone = UTC; SET DateStyle = ISO; "+statement)
		})
	})
	if err != nil || f.derive == nil {
		return plain, err
	}
	return stem + f.extension, f.derive(plain, stem+f.extension)
}

func copyOut(ctx context.Context, conn *pgx.Conn, file io.Writer, statement string) error {
	w := bufio.NewWriterSize(file, 1<<20)
	if _, err := conn.PgConn().CopyTo(ctx, w, statement); err != nil {
		return err
	}
	return w.Flush()
}

func packing(packer func(io.Writer) (io.WriteCloser, error)) func(plain, path string) error {
	return func(plain, path string) error {
		return cached(path, func(file io.Writer) error {
			w, err := packer(file)
			if err != nil {
				return err
			}
			return errors.Join(copyFile(w, plain), w.Close())
		})
	}
}

// readingUnpacked is reading for a file that may be compressed, as its name says.
func readingUnpacked(path string, use func(io.Reader) error) error {
	return reading(path, func(file *os.File) error {
		switch filepath.Ext(path) {
		case ".gz":
			r, err := gzip.NewReader(file)
			if err != nil {
				return err
			}
			return use(r)
		case ".zst":
			r, err := zstd.NewReader(file)
			if err != nil {
				return err
			}
			defer r.Close()
			return use(r)
		}
		return use(file)
	})
}

func makeArray(plain, path string) error {
	return cached(path, func(file io.Writer) error {
		lines, err := os.ReadFile(plain)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(file, "[\n%s\n]\n", bytes.ReplaceAll(bytes.TrimSpace(lines), []byte("\n"), []byte(",\n")))
		return err
	})
}

const smallFileRows = 50

// makeSmallFiles fills the folder of pattern. Each file has the header.
func makeSmallFiles(plain, pattern string) error {
	folder := filepath.Dir(pattern)
	if exists(folder) {
		return nil
	}
	text, err := os.ReadFile(plain)
	if err != nil {
		return err
	}
	draft, err := scratchFolder(filepath.Dir(folder))
	if err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	lines := slices.Collect(bytes.Lines(text))
	for i, rows := range slices.Collect(slices.Chunk(lines[1:], smallFileRows)) {
		content := slices.Concat(lines[0], bytes.Join(rows, nil))
		if err := os.WriteFile(filepath.Join(draft, fmt.Sprintf("%06d.csv", i)), content, 0o644); err != nil {
			return err
		}
	}
	if err := os.Rename(draft, folder); !exists(folder) { // another benchmark may have been first
		return err
	}
	return nil
}
