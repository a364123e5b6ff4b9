// Package snapshot generates files shaped like the arXiv metadata snapshot:
// JSON Lines with its fields, proportions and quirks, and made-up content.
//
// The records with a DOI, which the arxiv job stores, follow real ones in
// length and compressibility, because both decide how much work Postgres does.
// The others are as long as it takes to reach the real average of 1.7 KB.
package snapshot

import (
	"errors"
	"fmt"
	"io"
	"os"
)

const (
	meanRecordBytes = 1700
	flushBytes      = 256 << 10
)

// Config describes a snapshot. Exactly one of Records and Bytes must be set.
// Equal configs give identical bytes.
type Config struct {
	Seed uint64
	// Records is the exact number of lines.
	Records int
	// Bytes ends the snapshot with the first line that reaches this size.
	Bytes int64
}

func (cfg Config) check() error {
	if cfg.Records < 0 || cfg.Bytes < 0 || (cfg.Records > 0) == (cfg.Bytes > 0) {
		return errors.New("a snapshot needs one positive size: either records or bytes")
	}
	return nil
}

// Stats counts what Write wrote.
type Stats struct {
	Records int
	WithDOI int
	Bytes   int64
}

// Write streams a snapshot to w, in memory that does not grow with its size.
// Rare quirks come more often in a small snapshot, so that a few hundred
// records show them all. The Stats are meaningful only without an error.
func Write(w io.Writer, cfg Config) (Stats, error) {
	if err := cfg.check(); err != nil {
		return Stats{}, err
	}
	expected := max(cfg.Records, int(cfg.Bytes/meanRecordBytes), 1)
	gen := newGenerator(layout{seed: cfg.Seed, records: expected})

	var stats Stats
	buf := make([]byte, 0, 2*flushBytes)
	for done := false; !done; {
		rec := gen.layout.recordAt(stats.Records)
		before := len(buf)
		buf = gen.appendRecord(buf, rec)
		stats.Records++
		stats.Bytes += int64(len(buf) - before)
		if rec.hasDOI {
			stats.WithDOI++
		}
		done = stats.Records >= cfg.Records && stats.Bytes >= cfg.Bytes
		if done || len(buf) >= flushBytes {
			if _, err := w.Write(buf); err != nil {
				return stats, fmt.Errorf("write snapshot: %w", err)
			}
			buf = buf[:0]
		}
	}
	return stats, nil
}

// WriteFile writes a snapshot to path, replacing any file that is there.
func WriteFile(path string, cfg Config) (Stats, error) {
	if err := cfg.check(); err != nil {
		return Stats{}, err
	}
	file, err := os.Create(path)
	if err != nil {
		return Stats{}, err
	}
	stats, err := Write(file, cfg)
	return stats, errors.Join(err, file.Close())
}
