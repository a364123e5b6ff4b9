package snapshot_test

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/internal/snapshot"
)

type entry struct {
	line          []byte
	ID            string     `json:"id"`
	Submitter     *string    `json:"submitter"`
	Authors       string     `json:"authors"`
	Title         string     `json:"title"`
	DOI           string     `json:"doi"`
	Abstract      string     `json:"abstract"`
	AuthorsParsed [][]string `json:"authors_parsed"`
}

func generate(t *testing.T, cfg snapshot.Config) ([]byte, snapshot.Stats) {
	t.Helper()
	var out bytes.Buffer
	stats, err := snapshot.Write(&out, cfg)
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes(), stats
}

func parse(t *testing.T, data []byte) []entry {
	t.Helper()
	var entries []entry
	for line := range bytes.Lines(data) {
		e := entry{line: line}
		if err := json.Unmarshal(line, &e); err != nil {
			t.Fatalf("%v in %s", err, line)
		}
		entries = append(entries, e)
	}
	return entries
}

func where(entries []entry, keep func(entry) bool) []entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return !keep(e) })
}

func hasDOI(e entry) bool { return e.DOI != "" }

func holds(text string) func(entry) bool {
	return func(e entry) bool { return bytes.Contains(e.line, []byte(text)) }
}

func TestSeedDecidesTheBytes(t *testing.T) {
	t.Parallel()
	first, _ := generate(t, snapshot.Config{Seed: 1, Records: 500})
	again, _ := generate(t, snapshot.Config{Seed: 1, Records: 500})
	other, _ := generate(t, snapshot.Config{Seed: 2, Records: 500})
	if !bytes.Equal(first, again) {
		t.Error("one seed gave two files")
	}
	for line := range bytes.Lines(other) {
		if bytes.Contains(first, line) {
			t.Fatalf("two seeds share the line %s", line)
		}
	}
}

func TestEverySizeIsValidAndCounted(t *testing.T) {
	t.Parallel()
	shape := regexp.MustCompile(`^\{"id":"(\d{4}\.\d{4,5}|[a-z-]+/\d{7})","submitter":.*,"authors":.*,"title":.*` +
		`,"comments":.*,"journal-ref":.*,"doi":.*,"report-no":.*,"categories":.*,"license":.*,"abstract":.*` +
		`,"versions":.*,"update_date":.*,"authors_parsed":.*\}\n$`)
	configs := []snapshot.Config{{Bytes: 1}, {Bytes: 5000}, {Bytes: 600_000}}
	for records := 1; records <= 25; records++ {
		configs = append(configs, snapshot.Config{Seed: uint64(records), Records: records})
	}
	for _, cfg := range configs {
		data, stats := generate(t, cfg)
		entries := parse(t, data)
		want := snapshot.Stats{Records: len(entries), WithDOI: len(where(entries, hasDOI)), Bytes: int64(len(data))}
		if stats != want {
			t.Errorf("%+v: stats = %+v, want %+v", cfg, stats, want)
		}
		lastLine := int64(len(entries[len(entries)-1].line))
		if cfg.Records > 0 && stats.Records != cfg.Records ||
			cfg.Bytes > 0 && (stats.Bytes < cfg.Bytes || stats.Bytes-lastLine >= cfg.Bytes) {
			t.Errorf("%+v gave %+v", cfg, stats)
		}
		for _, e := range entries {
			if !shape.Match(e.line) || e.Title == "" || e.Authors == "" || !strings.Contains(e.Abstract, "\n") {
				t.Fatalf("%+v: misshapen line %s", cfg, e.line)
			}
		}
	}
}

// repeats counts the entries whose key an earlier one has: those that are
// identical to it, and those that are not.
func repeats(entries []entry, key func(entry) string) (identical, different int) {
	seen := map[string]entry{}
	for _, e := range entries {
		switch earlier, ok := seen[key(e)]; {
		case ok && bytes.Equal(earlier.line, e.line):
			identical++
		case ok:
			different++
		}
		seen[key(e)] = e
	}
	return identical, different
}

func TestSmallSnapshotsShowEveryQuirk(t *testing.T) {
	t.Parallel()
	for seed, records := range []int{200, 333, 1000, 2402} {
		data, _ := generate(t, snapshot.Config{Seed: uint64(seed), Records: records})
		entries := parse(t, data)
		kept := where(entries, hasDOI)
		sameID, revisedID := repeats(entries, func(e entry) string { return e.ID })
		idOfDOI, sharedDOIs := map[string]string{}, 0
		for _, e := range kept {
			if id, ok := idOfDOI[e.DOI]; ok && id != e.ID {
				sharedDOIs++
			}
			idOfDOI[e.DOI] = e.ID
		}
		oldStyle := func(e entry) bool { return strings.Contains(e.ID, "/") }
		for quirk, count := range map[string]int{
			"repeated record":       sameID,
			"id with other content": revisedID,
			"DOI of two papers":     sharedDOIs,
			"several DOIs":          len(where(kept, func(e entry) bool { return strings.Contains(e.DOI, " ") })),
			"null submitter":        len(where(entries, func(e entry) bool { return e.Submitter == nil })),
			"long author list":      len(where(kept, func(e entry) bool { return len(e.AuthorsParsed) >= 200 })),
			"old-style id":          len(where(kept, oldStyle)),
			`\N`:                    len(where(kept, holds(`\\N`))),
			"Unicode escape":        len(where(kept, holds(`\u0`))),
			"quote":                 len(where(kept, holds(`\"`))),
		} {
			if count == 0 {
				t.Errorf("%d records: no %s", records, quirk)
			}
		}
		if first := slices.IndexFunc(entries, oldStyle); first < records*8/10 {
			t.Errorf("%d records: an old-style id as early as line %d", records, first)
		}
	}
}

func TestProportionsFollowTheRealFile(t *testing.T) {
	t.Parallel()
	data, stats := generate(t, snapshot.Config{Seed: 7, Records: 12_000})
	entries := parse(t, data)
	kept := where(entries, hasDOI)
	long := where(kept, func(e entry) bool { return len(e.line) > 1950 })
	slices.SortFunc(kept, func(a, b entry) int { return len(a.line) - len(b.line) })
	share := func(part, whole []entry) float64 { return float64(len(part)) / float64(len(whole)) }
	sameID, revisedID := repeats(entries, func(e entry) string { return e.ID })

	for _, p := range []struct {
		name           string
		got, low, high float64
	}{
		{"mean bytes per line", float64(stats.Bytes) / float64(stats.Records), 1650, 1750},
		{"share with a DOI", share(kept, entries), 0.48, 0.52},
		{"median bytes with a DOI", float64(len(kept[len(kept)/2].line)), 1500, 1600},
		{"share of those long enough to be toasted", share(long, kept), 0.21, 0.27},
		{"their size when deflated one by one", deflatedShare(t, long[:300]), 0.48, 0.54},
		{"share with TeX", share(where(entries, holds(`\\`)), entries), 0.30, 0.37},
		{"repeated ids", float64(sameID + revisedID), 24, 48},
	} {
		if p.got < p.low || p.got > p.high {
			t.Errorf("%s = %.3f, want %v to %v", p.name, p.got, p.low, p.high)
		}
	}
}

func deflatedShare(t *testing.T, entries []entry) float64 {
	t.Helper()
	var out bytes.Buffer
	deflater, err := flate.NewWriter(&out, flate.BestCompression)
	if err != nil {
		t.Fatal(err)
	}
	plain := 0
	for _, e := range entries {
		deflater.Reset(&out)
		n, err := deflater.Write(e.line)
		if err := errors.Join(err, deflater.Close()); err != nil {
			t.Fatal(err)
		}
		plain += n
	}
	return float64(out.Len()) / float64(plain)
}

func TestNeedsExactlyOneSize(t *testing.T) {
	t.Parallel()
	for _, cfg := range []snapshot.Config{{}, {Records: 1, Bytes: 1}, {Records: -1}, {Records: 1, Bytes: -1}} {
		if _, err := snapshot.Write(io.Discard, cfg); err == nil {
			t.Errorf("%+v was accepted", cfg)
		}
	}
}

func TestReportsWriteErrors(t *testing.T) {
	t.Parallel()
	reader, writer := io.Pipe()
	full := errors.New("disk full")
	reader.CloseWithError(full)
	if _, err := snapshot.Write(writer, snapshot.Config{Records: 1}); !errors.Is(err, full) {
		t.Errorf("Write = %v, want %v", err, full)
	}
}
