package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/pgtest"
	"github.com/windrow-batch/windrow/internal/snapshot"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// loaded returns a server on which sql-only has loaded a generated snapshot.
func loaded(t *testing.T) (*server, input) {
	t.Helper()
	in, err := snapshots{options{dir: t.TempDir()}}.generated(t.Context(), snapshot.Config{Seed: 3, Records: 2000}, "")
	if err != nil {
		t.Fatal(err)
	}
	s := &server{url: pgtest.URL(t)}
	if _, err := sqlOnly(s, in, "").run(t.Context()); err != nil {
		t.Fatal(err)
	}
	return s, in
}

func mustDigest(t *testing.T, s *server) []digest {
	t.Helper()
	digests, err := s.digests(t.Context(), arxivTables)
	if err != nil {
		t.Fatal(err)
	}
	return digests
}

func TestSQLOnlyKeysLinesByTheirOffset(t *testing.T) {
	t.Parallel()
	s, in := loaded(t)
	data, err := os.ReadFile(in.path)
	if err != nil {
		t.Fatal(err)
	}
	var got, want []string
	offset := 0
	for line := range bytes.Lines(data) {
		var record struct{ DOI, Abstract string }
		if err := json.Unmarshal(line, &record); err != nil {
			t.Fatal(err)
		}
		if record.DOI != "" {
			want = append(want, fmt.Sprintf("%d %s%s", offset, line, record.Abstract))
		}
		offset += len(line)
	}
	err = connected(t.Context(), s.url, func(conn *pgx.Conn) (err error) {
		got, err = queryStrings(t.Context(), conn, `SELECT format(e'%s %s\n%s', id, text_json, abstract_text)
			FROM raw_arxiv_entry JOIN arxiv_article_entry ON raw_id = id ORDER BY id`)
		return err
	})
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("%d rows do not match the file's %d (error: %v)", len(got), len(want), err)
	}
}

func TestFloorReproducesTheReference(t *testing.T) {
	t.Parallel()
	s, _ := loaded(t)
	want := mustDigest(t, s)
	ref := reference{dir: t.TempDir(), tables: arxivTables, parts: arxivFloorConnections}
	if err := ref.export(t.Context(), s, want); err != nil {
		t.Fatal(err)
	}
	empty := &server{url: pgtest.URL(t)}
	create := func(ctx context.Context) error { return empty.createTables(ctx, arxivTables, "") }
	if _, err := floor(t.Context(), empty, ref, recipe{}).after(create).run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := mustDigest(t, empty); !slices.Equal(got, want) {
		t.Errorf("digests = %+v, want %+v", got, want)
	}
}

func TestDigestsNoticeEveryChange(t *testing.T) {
	t.Parallel()
	s, _ := loaded(t)
	change := func(statement string) {
		if err := execOn(t.Context(), s.url, statement); err != nil {
			t.Fatal(err)
		}
	}
	const first, last = "(SELECT min(id) FROM raw_arxiv_entry)", "(SELECT max(id) FROM raw_arxiv_entry)"
	for _, statement := range []string{
		"UPDATE arxiv_article_entry SET journal_ref = '' WHERE journal_ref IS NULL",
		"UPDATE arxiv_article_entry SET abstract_text = abstract_text || ' ' WHERE raw_id = " + first,
		"UPDATE raw_arxiv_entry SET id = id + 1 WHERE id = " + last,
		"UPDATE raw_arxiv_entry r SET doi = o.doi FROM raw_arxiv_entry o WHERE (r.id, o.id) IN " +
			fmt.Sprintf("((%[1]s, %[2]s), (%[2]s, %[1]s))", first, last),
	} {
		before := mustDigest(t, s)
		change(statement)
		if slices.Equal(mustDigest(t, s), before) {
			t.Errorf("unnoticed: %s", statement)
		}
	}
	change("ALTER TABLE raw_arxiv_entry SET UNLOGGED")
	if _, err := s.digests(t.Context(), arxivTables); err == nil {
		t.Error("an unlogged table was accepted")
	}
}

func TestRepeatEndsOnAWholeLine(t *testing.T) {
	t.Parallel()
	for size, want := range map[int64]string{1: "ab\n", 3: "ab\n", 4: "ab\nc\n", 5: "ab\nc\n", 11: "ab\nc\nab\nc\nab\n"} {
		var got strings.Builder
		if err := repeatLines(&got, []byte("ab\nc"), size); err != nil || got.String() != want {
			t.Errorf("size %d: got %q, %v; want %q", size, got.String(), err, want)
		}
	}
}

func TestExportCheckNoticesAWrongFile(t *testing.T) {
	t.Parallel()
	s, dir, sh := &server{url: pgtest.URL(t)}, t.TempDir(), narrow.sized(100)
	if err := execOn(t.Context(), s.url, sh.create(""), "INSERT INTO "+sh.name+" "+sh.query()); err != nil {
		t.Fatal(err)
	}
	ref := reference{dir: dir, tables: []table{sh.table}}
	var err error
	if ref.digests, err = s.digests(t.Context(), ref.tables); err != nil {
		t.Fatal(err)
	}
	wrong := withAmount(sh, "n = 7", "0", "numeric")
	for _, f := range []format{csv, jsonLines, gzipCSV, zstdCSV} {
		for _, written := range []shape{sh, wrong, wrong} { // a failure must not be remembered as a pass
			path, err := written.file(t.Context(), s, dir, f)
			if err != nil {
				t.Fatal(err)
			}
			if err := checkExport(t.Context(), s, ref, path, f); (err == nil) != (written == sh) {
				t.Errorf("%s with the right rows (%t): %v", f.title, written == sh, err)
			}
		}
	}
}
