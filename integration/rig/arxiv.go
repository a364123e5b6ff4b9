package rig

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/snapshot"
)

// Snapshot generates an arXiv-shaped snapshot.
func Snapshot(t testing.TB, seed uint64, records int) []byte {
	t.Helper()
	var content bytes.Buffer
	_, err := snapshot.Write(&content, snapshot.Config{Seed: seed, Records: records})
	Must(t, err)
	return content.Bytes()
}

// Arxiv is the oracle of the arxiv job. It shares no code with the job: the values
// are those that Postgres's own JSON functions find in the lines.
type Arxiv struct {
	Content []byte // the snapshot, unpacked
	Schema  string // empty for public
	KeepAll bool
	Rejects []int // the numbers of the lines that are bad, counted from 1
}

// Check expects a run with --json to complete, with the right counts and the right tables.
func (a Arxiv) Check(s Site, run *Process) Report {
	s.t.Helper()
	report := Decode[Report](run.Exits(0))
	steps, differences := a.Compare(s)
	for _, difference := range differences {
		s.t.Error(difference)
	}
	if report.Job != "arxiv" || report.Status != "COMPLETED" || !slices.Equal(report.Steps, steps) {
		s.t.Errorf("the report is %+v, want the steps %+v", report, steps)
	}
	return report
}

// Compare returns the steps that a completed run must report, and how the tables differ from what they must hold.
func (a Arxiv) Compare(s Site) (steps []Step, differences []string) {
	s.t.Helper()
	ctx, conn := s.t.Context(), s.Connect()
	defer conn.Close(ctx)
	offsets, lines := a.lines()
	_, err := conn.Exec(ctx, `
		CREATE TEMP TABLE kept AS
		WITH parsed AS MATERIALIZED (SELECT id, line, line::jsonb AS j FROM unnest($1::bigint[], $2::text[]) AS l(id, line))
		SELECT id, line, j->>'id' AS arxiv_id, j->>'doi' AS doi, j->>'journal-ref' AS journal_ref, j->>'categories' AS categories,
			j->>'title' AS title, j->>'authors' AS authors, j->>'abstract' AS abstract
		FROM parsed WHERE $3 OR j->>'doi' <> ''`, offsets, lines, a.KeepAll)
	Must(s.t, err)
	for _, table := range []struct{ name, columns string }{
		{"raw_arxiv_entry", "id, doi, line"},
		{"arxiv_article_entry", "id, arxiv_id, doi, journal_ref, categories, title, authors, abstract"},
	} {
		name := pgx.Identifier{cmp.Or(a.Schema, "public"), table.name}.Sanitize()
		rows, _ := conn.Query(ctx, fmt.Sprintf(`
			(SELECT $1 || ' lacks ' || left(d::text, 300) FROM (SELECT %[1]s FROM kept EXCEPT ALL TABLE %[2]s) d LIMIT 3) UNION ALL
			(SELECT $1 || ' should not have ' || left(d::text, 300) FROM (TABLE %[2]s EXCEPT ALL SELECT %[1]s FROM kept) d LIMIT 3) UNION ALL
			SELECT $1 || ' is not logged' FROM pg_class WHERE oid = $1::text::regclass AND relpersistence <> 'p'`, table.columns, name), name)
		found, err := pgx.CollectRows(rows, pgx.RowTo[string])
		Must(s.t, err)
		differences = append(differences, found...)
	}
	var kept int64
	Must(s.t, conn.QueryRow(ctx, `SELECT count(*) FROM kept`).Scan(&kept))
	good, bad := int64(len(lines)), int64(len(a.Rejects))
	return []Step{
		{Name: "import-raw", Status: "COMPLETED", Read: good + bad, Written: kept, Filtered: good - kept, Rejected: bad},
		{Name: "build-articles", Status: "COMPLETED", Read: kept, Written: kept},
	}, differences
}

// lines returns the good records and their byte offsets.
func (a Arxiv) lines() (offsets []int64, lines []string) {
	content := bytes.TrimPrefix(a.Content, []byte("\ufeff"))
	offset, number := len(a.Content)-len(content), 0
	for line := range bytes.Lines(content) {
		if number++; len(bytes.TrimSpace(line)) > 0 && !slices.Contains(a.Rejects, number) {
			offsets = append(offsets, int64(offset))
			lines = append(lines, string(bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))))
		}
		offset += len(line)
	}
	return offsets, lines
}
