package integration

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"fmt"
	"math"
	mathrand "math/rand/v2"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

// eachSnapshot runs a test on a generated snapshot and on the public sample. load returns the run's report.
func eachSnapshot(t *testing.T, load func(t *testing.T, want rig.Arxiv) rig.Report) {
	t.Run("generated", func(t *testing.T) {
		t.Parallel()
		if step := load(t, rig.Arxiv{Content: rig.Snapshot(t, 7, 800)}).Steps[0]; step.Read != 800 || step.Written == 0 || step.Filtered == 0 {
			t.Errorf("%+v, want 800 records, with and without a DOI", step)
		}
	})
	t.Run("sample", func(t *testing.T) {
		t.Parallel()
		content, err := os.ReadFile(pgtest.SharedData(t, "arxiv/sample.jsonl"))
		rig.Must(t, err)
		equal(t, "the first step", load(t, rig.Arxiv{Content: content}).Steps[0],
			rig.Step{Name: "import-raw", Status: "COMPLETED", Read: 2402, Written: 1469, Filtered: 933})
	})
}

// keepPrivate runs the db command, and returns the site as other tools see it.
func keepPrivate(s rig.Site) (outside rig.Site, db *rig.Process) {
	db = s.Manager("db").Says("it stays up")
	s.DatabaseURL = db.FirstLine()
	return s, db
}

func loadWithNothingConfigured(t *testing.T, s rig.Site, want rig.Arxiv) rig.Report {
	run := runArxiv(s, s.Write("snapshot.jsonl", want.Content)).Exits(0).Says("(private, in ", "Look at the rows", " sql ", " db ")
	// The server has stopped with the run, so these are the rows that it kept.
	outside, db := keepPrivate(s)
	report := want.Check(outside, run)
	outside.CheckClean()
	equal(t, "listen_addresses", rig.Value[string](outside, "SHOW listen_addresses"), "127.0.0.1")
	equal(t, "what a second command sees", s.Manager("sql", "SELECT count(*) FROM arxiv_article_entry").Exits(0).Stdout(),
		fmt.Sprintf("count\n%d\n", report.Steps[1].Written))
	equal(t, "the run shows the password", strings.Contains(run.Stderr()+run.Stdout(), password(t, outside)), false)
	db.Signal(os.Interrupt)
	db.Exits(0)
	return report
}

func TestEmbeddedAsRoot(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("the tests are not running as root")
	}
	eachSnapshot(t, func(t *testing.T, want rig.Arxiv) rig.Report { return loadWithNothingConfigured(t, rig.Bare(t), want) })
}

func TestEmbeddedAsOrdinaryUser(t *testing.T) {
	t.Parallel()
	eachSnapshot(t, func(t *testing.T, want rig.Arxiv) rig.Report {
		return loadWithNothingConfigured(t, rig.Bare(t).Unprivileged(), want)
	})
}

func TestSeparateWorkers(t *testing.T) {
	t.Parallel()
	eachSnapshot(t, func(t *testing.T, want rig.Arxiv) rig.Report {
		s := rig.Distributed(t)
		workers := []*rig.Process{s.Worker(), s.Worker()}
		report := want.Check(s, runArxiv(s, s.Write("snapshot.jsonl", want.Content), "--partitions=12"))
		s.CheckClean()
		equal(t, "partitions run by anyone but the two workers", rig.Value[int](s, `SELECT count(*) FROM windrow.windrow_partition
			WHERE worker NOT IN (SELECT name FROM windrow.windrow_worker WHERE crew = '')`), 0)
		for _, worker := range workers {
			worker.Signal(syscall.SIGTERM)
			worker.Exits(0)
		}
		return report
	})
}

func TestOracleAndLeftoversNoticeDamage(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	path, want := generate(t, s, 2, 40)
	for _, damage := range []string{
		`DELETE FROM raw_arxiv_entry WHERE id = (SELECT max(id) FROM raw_arxiv_entry)`,
		`UPDATE arxiv_article_entry SET title = title || ' ' WHERE raw_id = (SELECT min(raw_id) FROM arxiv_article_entry)`,
		`ALTER TABLE raw_arxiv_entry DROP CONSTRAINT raw_arxiv_entry_pkey; INSERT INTO raw_arxiv_entry TABLE raw_arxiv_entry LIMIT 1`,
	} {
		want.Check(s, runArxiv(s, path))
		s.Exec(damage)
		if _, differences := want.Compare(s); len(differences) == 0 {
			t.Errorf("the oracle did not notice: %s", damage)
		}
	}
	runArxiv(s, s.Write("bad.jsonl", withLine(want.Content, 9, "{"))).Exits(exitFailed)
	if left := strings.Join(s.Leftovers(), "; "); !strings.Contains(left, "staging table") {
		t.Errorf("the staging tables of a resumable run are not among the leftovers: %s", left)
	}
}

func TestKeepAllIntoASchemaThenArticlesAlone(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	want := rig.Arxiv{Content: rig.Snapshot(t, 3, 300), Schema: `Odd "name"; --`, KeepAll: true}
	equal(t, "rows", want.Check(s, runArxiv(s, s.Write("all.jsonl", want.Content), "keep=all", "schema="+want.Schema)).Steps[0].Written, 300)
	equal(t, "tables in public", rig.Value[int](s, `SELECT count(*) FROM pg_tables WHERE schemaname = 'public'`), 0)

	s.Manager("run", "arxiv-articles").Exits(exitRefused).Says("raw_arxiv_entry", "load the snapshot first")
	s.Exec(`UPDATE "Odd ""name""; --".arxiv_article_entry SET title = 'stale'`)
	report := rig.Decode[rig.Report](s.Manager("run", "arxiv-articles", "schema="+want.Schema, "--json").Exits(0))
	steps, differences := want.Compare(s)
	if len(differences) > 0 || len(report.Steps) != 1 || report.Steps[0] != steps[1] {
		t.Errorf("arxiv-articles reported %+v, and left the differences %q", report, differences)
	}
	s.CheckClean()
}

func zipped(t *testing.T, content []byte) []byte {
	t.Helper()
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	member, err := archive.Create("arxiv-metadata-oai-snapshot.json")
	rig.Must(t, err)
	_, err = member.Write(content)
	rig.Must(t, err)
	rig.Must(t, archive.Close())
	return packed.Bytes()
}

func password(t *testing.T, s rig.Site) string {
	t.Helper()
	address, err := url.Parse(s.DatabaseURL)
	rig.Must(t, err)
	secret, _ := address.User.Password()
	return secret
}

// newRole creates a role that can only log in, and returns the site as that role has it.
func newRole(t *testing.T, s rig.Site) (name string, limited rig.Site) {
	t.Helper()
	name, secret := "role_"+strings.ToLower(rand.Text()), rand.Text()
	s.Exec(fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD '%s'`, name, secret))
	address, err := url.Parse(s.DatabaseURL)
	rig.Must(t, err)
	address.User = url.UserPassword(name, secret)
	s.DatabaseURL = address.String()
	return name, s
}

func TestRoleThatCannotCreateSchemas(t *testing.T) {
	t.Parallel()
	admin := rig.New(t)
	role, s := newRole(t, admin)
	admin.Exec(`CREATE SCHEMA team; GRANT USAGE, CREATE ON SCHEMA team TO ` + role)
	path, want := generate(t, s, 4, 100)
	runArxiv(s, path, "schema=team").Exits(exitFailed).Says("--state-schema")
	runArxiv(s, path, "--state-schema=team", "schema=other").Exits(exitRefused).Says("may not create", "CREATE privilege")
	want.Schema = "team"
	for range 2 { // the second replaces
		want.Check(s, runArxiv(s, path, "schema=team", "--state-schema=team"))
	}
	s.StateSchema = "team"
	s.CheckClean()
}

func TestManyProcessesStartOnAFreshDatabase(t *testing.T) {
	t.Parallel()
	s := rig.Distributed(t)
	path, want := generate(t, s, 5, 100)
	var workers, migrations, runs []*rig.Process
	for i := range 4 {
		workers = append(workers, s.Start("worker", "--slots=2"))
		migrations = append(migrations, s.Manager("migrate"))
		runs = append(runs, runArxiv(s, path, fmt.Sprint("schema=s", i)))
	}
	for i, run := range runs {
		want.Schema = fmt.Sprint("s", i)
		want.Check(s, run)
		migrations[i].Exits(0)
		workers[i].Await("worker ready")
	}
	equal(t, "deployments", rig.Value[int](s, `SELECT count(*) FROM windrow.windrow_deployment`), 1)
	s.CheckClean()
}

// Both runs have the same ids, so a request that crossed over would look right.
func TestTwoDeploymentsShareOneNATS(t *testing.T) {
	t.Parallel()
	first, second := rig.Distributed(t), rig.New(t)
	second.NATS = first.NATS
	firstPath, firstWant := generate(t, first, 6, 100)
	secondPath, secondWant := generate(t, second, 7, 150)

	waiting := runArxiv(first, firstPath, "--partitions=3").Await("no worker")
	second.Worker()
	secondWant.Check(second, runArxiv(second, secondPath, "--partitions=3"))
	var queued uint64
	for _, messages := range first.NATS.Queued(t) {
		queued += messages
	}
	if queued < 3 || !waiting.Running() {
		t.Errorf("%d requests are queued, want the 3 that only the first deployment may take", queued)
	}
	first.Worker()
	firstWant.Check(first, waiting)
	first.CheckClean()
}

func TestTheSplitNeverShows(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random, s := mathrand.New(mathrand.NewPCG(seed, 0)), rig.New(t)
			upTo := func(most float64) int { return int(math.Pow(most, random.Float64())) } // small values as often as large
			records := 4 << (2 * seed)                                                      // from fewer than there are partitions to many more
			want := rig.Arxiv{Content: rig.Snapshot(t, seed, records), KeepAll: seed == 0, Rejects: []int{2 + random.IntN(records-2)}}
			want.Content = withLine(want.Content, want.Rejects[0], `{"id": broken}`)
			if seed%2 == 1 {
				want.Content = append([]byte("\ufeff"), bytes.TrimSpace(bytes.ReplaceAll(want.Content, []byte("\n"), []byte("\r\n")))...)
			}
			path, keep := s.Write("snapshot.jsonl", want.Content), map[bool]string{true: "keep=all", false: "keep=doi"}[want.KeepAll]
			for _, split := range [][2]int{{1, 1}, {97, 1000}, {upTo(60), upTo(300)}, {upTo(60), upTo(300)}, {upTo(60), upTo(300)}} {
				report := want.Check(s, runArxiv(s, path, keep, "--max-rejects=1",
					fmt.Sprint("--partitions=", split[0]), fmt.Sprint("--chunk-size=", split[1]), fmt.Sprint("--slots=", upTo(8))))
				if !rig.Value[bool](s, `SELECT count(*) = $2 AND bool_and(read <= commits * $3) FROM windrow.windrow_partition
					WHERE step_id = (SELECT id FROM windrow.windrow_step WHERE execution_id = $1 AND name = 'import-raw')`, report.ID, split[0], split[1]) {
					t.Errorf("the run did not use %d partitions and chunks of %d", split[0], split[1])
				}
			}
			s.CheckClean()
		})
	}
}
