package integration

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

func matches(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("no match for %s in:\n%s", pattern, text)
	}
}

type object = map[string]json.RawMessage

func TestWrongUsage(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Write("in.jsonl", []byte(record("a")+"\n"))
	for command, says := range map[string]string{
		"frobnicate":                                     "frobnicate",
		"run":                                            "name of a job",
		"run arxive":                                     "arxive",
		"run arxiv":                                      "file",
		"run arxiv file=in.jsonl colour=red":             "colour",
		"run arxiv file=in.jsonl keep=some":              "all",
		"run arxiv file=in.jsonl --partitions=0":         "--partitions",
		"run arxiv file=in.jsonl --chunk-size=x":         "--chunk-size",
		"run arxiv file=in.jsonl --bogus":                "--bogus",
		"status one":                                     "one",
		"status 99":                                      "99",
		"rejects 99":                                     "99",
		"list --status=odd":                              "--status",
		"list --database-url=":                           "empty",
		"arxiv file=in.jsonl":                            "manager run arxiv file=in.jsonl",
		"run arxiv --file in.jsonl":                      "file=VALUE",
		"run in.jsonl":                                   "load in.jsonl --table NAME",
		"run arxiv file=in.jsonl --timeout=30":           "--timeout must be a duration",
		"run arxiv file=in.jsonl --stall-timeout=-1s":    "--stall-timeout must be a duration",
		"run arxiv file=in.jsonl --max-record-size=1GiB": "--max-record-size must be at most",
		"run arxiv file=in.jsonl --max-rejects=-1":       "--max-rejects must be at least 0",
		"load in.jsonl":                                  "name one with --table",
		"load in.jsonl --tabel t":                        "did you mean --table?",
		"load - --table t":                               "standard input",
		"status":                                         "list shows the ids",
		"list failed":                                    `only flags, not "failed"`,
		"jobs arxive":                                    "its jobs are arxiv",
		"sql SELECT 1":                                   "in quotes",
		`sql \dt`:                                        "only psql",
		"migrate --from 1":                               "--print",
		"help lod":                                       "Did you mean this?\n\tload",
		"completion tcsh":                                "bash, zsh, fish",
		"db":                                             "DATABASE_URL",
	} {
		equal(t, "stdout of "+command, s.Manager(strings.Fields(command)...).Exits(exitRefused).Says(says).Stdout(), "")
	}
	if answer := rig.Decode[object](s.Manager("run", "arxiv", "--json").Exits(exitRefused)); answer["error"] == nil {
		t.Errorf("a refusal with --json printed %s", answer)
	}
	s.Start("worker").Exits(exitRefused).Says("--nats-url")
}

func TestAMisplacedURLIsQuotedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	s := rig.Bare(t)
	for _, verb := range []string{"", "run", "jobs", "status", "list"} {
		p := s.Manager(strings.Fields(verb + " postgres://me:hush@127.0.0.1/db --json")...).Exits(exitRefused).Says("me:xxxxx@")
		equal(t, verb+" shows the password", strings.Contains(p.Stderr()+p.Stdout(), "hush"), false)
	}
}

func TestHelp(t *testing.T) {
	t.Parallel()
	s := rig.Bare(t)
	plain := s.Manager("run", "--help").Exits(0).Stdout()
	equal(t, "the help has a job or a launcher's flags unasked", regexp.MustCompile(`keep=|--kube|--worker-`).MatchString(plain), false)
	matches(t, s.Manager("run", "arxiv", "--launcher=kubernetes", "--help").Exits(0).Stdout(), `(?s)keep=doi\|all.*--max-rejects.*--kube-image.*--database-url`)
	matches(t, s.Custom().Manager("help", "load").Exits(0).Stdout(), `(?m)^  custom load orders.csv`)
}

func TestHintsNameTheProgramAsItCanBeTyped(t *testing.T) {
	t.Parallel()
	s, program := rig.Bare(t), filepath.Join(rig.BinFolder(), "manager")
	s.Shell("PATH=" + rig.BinFolder() + " " + program + " status").Exits(exitRefused).Says("hint:  manager list")
	s.Shell("PATH=/nowhere " + program + " status").Exits(exitRefused).Says("hint:  " + program + " list")
}

func TestATildeThatTheShellLeft(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Write("in.jsonl", []byte(record("a")+"\n"))
	run := s.Shell(`HOME=$PWD ` + rig.BinFolder() + `/manager run arxiv 'file=~/in.jsonl' 'schema=~/x'`).Exits(0)
	matches(t, run.Stderr(), `\Adatabase: .*\nnote: the ~ in schema is taken as it stands`)
	equal(t, "rows", rig.Value[int](s, `SELECT count(*) FROM "~/x".arxiv_article_entry`), 1)
}

func TestLookingAtALoadAndAnExport(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	s.Write("in.csv", []byte("id,name\n1,a\n"))
	s.Manager("load", "in.csv", "--table", "t").Exits(0)
	matches(t, s.Manager("export", "--table", "t", "--out", "out/t.csv").Exits(0).Stderr(), `The files are in:\n  /\S+/out\n`)
	matches(t, s.Manager("list").Exits(0).Stdout(), `s  out=/\S+/out/t.csv\n.*s  table=t /\S+/in.csv\n`)
	s.Manager("rejects", "1", "--input", "in.csv").Exits(0).Says("no rejects")
	s.Manager("rejects", "1", "--input", "im.csv").Exits(exitRefused).Says("no input im.csv")
}

func TestFirstLineNamesTheDatabaseWithoutSecrets(t *testing.T) {
	t.Parallel()
	s := rig.Distributed(t)
	address, err := url.Parse(s.DatabaseURL)
	rig.Must(t, err)
	path := s.Write("in.jsonl", []byte(record("a")+"\n"))
	bad := s.Write("bad.jsonl", []byte(record("a")+"\noops\n"))
	flags := []string{"--database-url", s.DatabaseURL, "--nats-url", s.NATS.URL, "--verbose"} // which hints repeat
	for _, p := range []*rig.Process{
		s.Worker("--verbose"), runArxiv(s, path, flags...).Exits(0), runArxiv(s, bad, flags...).Exits(exitFailed),
		s.Manager("list").Exits(0), s.Manager("status", "2").Exits(0), s.Manager("sql", "SELECT 1").Exits(0), s.Manager("migrate").Exits(0),
	} {
		matches(t, p.Stderr(), `\Adatabase: .*`+regexp.QuoteMeta(address.Host+address.Path)+`\n`)
		for _, secret := range []string{password(t, s), s.NATS.Token} {
			if strings.Contains(p.Stderr()+p.Stdout(), secret) {
				t.Errorf("%s printed a secret", p)
			}
		}
	}
	equal(t, "--help shows the password", strings.Contains(s.Manager("run", "--help").Exits(0).Stdout(), password(t, s)), false)
}

func TestStatusAndList(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	equal(t, "an empty list", string(rig.Decode[object](s.Manager("list", "--json").Exits(0))["executions"]), "[]")
	path, want := generate(t, s, 1, 60)
	run := runArxiv(s, path)
	report := want.Check(s, run)
	status := s.Manager("status", "1", "--json").Exits(0)
	if got := rig.Decode[rig.Report](status); !reflect.DeepEqual(got, report) {
		t.Errorf("status says %+v, and the run said %+v", got, report)
	}
	for _, p := range []*rig.Process{run, status} { // a zero is printed, not left out
		for _, step := range rig.Decode[struct{ Steps []object }](p).Steps {
			for _, key := range []string{"name", "status", "read", "written", "filtered", "rejected"} {
				equal(t, "a step has "+key, step[key] != nil, true)
			}
		}
	}

	counts := fmt.Sprintf(`import-raw +COMPLETED +60 +%d +%d +0 +[\d.]+s`, report.Steps[0].Written, report.Steps[0].Filtered)
	matches(t, s.Manager("run", "arxiv", "file="+filepath.Base(path)).Exits(0).Says("run 2: started").Stdout(), counts)
	matches(t, s.Manager("status", "1").Exits(0).Stdout(), counts)
	runArxiv(s, s.Write("bad.jsonl", withLine(want.Content, 4, "oops"))).Exits(exitFailed)
	matches(t, s.Manager("status", "3").Exits(0).Stdout(), `(?s)FAILED.*bad\.jsonl.*line 4`)
	matches(t, s.Manager("list").Exits(0).Stdout(), `(?s) 3 +arxiv +FAILED.* 2 +arxiv +COMPLETED.* 1 +arxiv +COMPLETED`)
	failed := rig.Decode[struct{ Executions []rig.Report }](s.Manager("list", "--json", "--status=failed").Exits(0)).Executions
	if len(failed) != 1 || failed[0].ID != 3 || failed[0].Job != "arxiv" || failed[0].Status != "FAILED" {
		t.Errorf("the failed runs are %+v", failed)
	}
	equal(t, "rejects of a clean run", len(rig.Decode[rejects](s.Manager("rejects", "1", "--json").Exits(0)).Rejects), 0)
}

func TestSQL(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	const query = `SELECT E'a\tb\n' AS text, NULL AS nothing`
	equal(t, "plain", s.Manager("sql", query).Exits(0).Stdout(), "text\tnothing\na\\tb\\n\t\\N\n")
	type result struct {
		Columns []string
		Rows    [][]*string
	}
	got := rig.Decode[struct{ Results []result }](s.Manager("sql", "--json", query).Exits(0)).Results
	if want := []result{{[]string{"text", "nothing"}, [][]*string{{new("a\tb\n"), nil}}}}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	s.Manager("sql", "DROP TABLE IF EXISTS absent").Exits(0).Says(`notice: table "absent" does not exist`)
	s.Manager("sql", "TABLE absent").Exits(exitFailed).Says(`"absent" does not exist`)
	equal(t, "a failure with --json has an error", rig.Decode[object](s.Manager("sql", "--json", "TABLE absent").Exits(exitFailed))["error"] != nil, true)
}

func TestPrintedMigrationsMatchAppliedOnes(t *testing.T) {
	t.Parallel()
	applied, byHand, bare := rig.New(t), rig.New(t), rig.Bare(t)
	version := rig.Decode[struct{ Version int }](applied.Manager("migrate", "--json").Exits(0)).Version
	matches(t, applied.Manager("migrate").Exits(0).Stdout(), fmt.Sprintf(`version %d\n`, version))

	byHand.Exec(bare.Manager("migrate", "--print").Exits(0).Stdout())
	if _, err := os.Stat(filepath.Join(bare.Dir, "home")); err == nil {
		t.Error("--print started the private Postgres")
	}
	const shape = `SELECT string_agg(concat_ws(' ', table_name, column_name, data_type), ',' ORDER BY table_name, ordinal_position)
		FROM information_schema.columns WHERE table_schema = 'windrow'`
	equal(t, "the state tables", rig.Value[string](byHand, shape), rig.Value[string](applied, shape))
	path, want := generate(t, byHand, 1, 20)
	want.Check(byHand, runArxiv(byHand, path))
}

func TestVersion(t *testing.T) {
	t.Parallel()
	s := rig.Bare(t)
	version := rig.Decode[struct{ Version string }](s.Manager("version", "--json").Exits(0)).Version
	for _, program := range []string{"manager", "worker"} {
		p := s.Start(program, "version").Exits(0)
		matches(t, p.Stdout(), `\Awindrow `+regexp.QuoteMeta(version)+` \(go`)
		equal(t, "stderr", p.Stderr(), "")
	}
}

func TestProgressWithoutATerminal(t *testing.T) {
	t.Parallel()
	o := newOrdeal(t, rig.New(t))
	trap, run := o.holdIn(rawChunk, rig.MidCopy), o.run()
	o.awaitMidRun(trap, run)
	matches(t, run.Await(" rows").Stderr(), `(?m)^import-raw +\d+% +\d+ rows`)
	status := rig.Decode[rig.Report](o.Manager("status", "1", "--json").Exits(0))
	if status.Status != "STARTED" || len(status.Steps) != 2 || status.Steps[0].Read == 0 || status.Steps[1].Status != "PENDING" {
		t.Errorf("the status in mid-run is %+v", status)
	}
	trap.Release()
	o.survived(run)
	equal(t, "control codes in the log", strings.ContainsAny(run.Stderr(), "\x1b\r"), false)
}
