package integration

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestUnusableFileIsRefused(t *testing.T) {
	t.Parallel()
	s, _, unchanged := loaded(t)
	s = s.Unprivileged()
	good := rig.Snapshot(t, 2, 60)
	packed := zipped(t, good)
	unreadable := s.Write("unreadable.jsonl", good)
	rig.Must(t, os.Chmod(unreadable, 0))
	for path, cause := range map[string]string{
		filepath.Join(s.Dir, "missing.jsonl"): "no such file",
		unreadable:                            "permission denied",
		s.Dir:                                 "is a folder",
		s.Write("table.csv", []byte("id,doi\n1,10.1/x\n")):                              "not JSON Lines",
		s.Write("page.json", []byte("<!DOCTYPE html>\n<title>Sign in</title>\n")):       "HTML",
		s.Write("array.json", []byte("[\n"+record("a")+",\n"+record("b")+"\n]\n")):      "JSON array",
		s.Write("pretty.json", []byte("{\n  \"id\": \"1\",\n  \"doi\": \"10.1\"\n}\n")): "several lines",
		s.Write("half.bin", packed[:len(packed)/2]):                                     "zip",
	} {
		runArxiv(s, path).Exits(exitRefused).Says(path, cause, "hint: ")
	}
	unchanged()
	equal(t, "runs", rig.Value[int](s, `SELECT count(*) FROM windrow.windrow_execution`), 1)
}

func TestUnreachableServerIsNamed(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	path, _ := generate(t, s, 1, 10)
	const secret = "hunter2hunter2"
	nowhere := rig.Refusing(t)
	changed := func(change func(*url.URL)) string {
		address, err := url.Parse(s.DatabaseURL)
		rig.Must(t, err)
		change(address)
		return "--database-url=" + address.String()
	}
	for flag, words := range map[string][]string{
		"--database-url=postgres://me:" + secret + "@" + nowhere + "/db":            {"cannot connect to the database", nowhere, "DATABASE_URL"},
		"--nats-url=nats://me:" + secret + "@" + nowhere:                            {"cannot connect to NATS", nowhere, "NATS_URL"},
		changed(func(u *url.URL) { u.User = url.UserPassword("postgres", secret) }): {"password authentication failed", "check the user"},
		changed(func(u *url.URL) { u.Path = "/absent" }):                            {"does not exist", "create that database"},
	} {
		run := runArxiv(s, path, flag).Exits(exitFailed).Says(words...)
		equal(t, "the password is shown", strings.Contains(run.Stderr()+run.Stdout(), secret), false)
	}
	s.Start("worker", "--nats-url=nats://"+nowhere).Exits(exitFailed).Says("cannot connect to NATS", "hint: ")
}

type rejects struct {
	Rejects []struct {
		Input, Reason, Raw string
		Line, Position     int
	}
}

func TestBadLineFailsTheRunOrIsSetAside(t *testing.T) {
	t.Parallel()
	for name, bad := range map[string]struct{ line, reason string }{
		"malformed":        {`{"id":"1","doi":nul}`, "JSON"},
		"not an object":    {`[1, 2]`, "object"},
		"two records":      {record("a") + record("b"), "JSON"},
		"without a title":  {`{"id":"1","doi":"10.1/x","authors":"A","abstract":"B"}`, `"title"`},
		"a NUL escape":     {record(`a\u0000b`), `\u0000`},
		"half a surrogate": {record(`\ud83d`), "surrogate"},
		"not UTF-8":        {record("caf\xe9"), "UTF"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, _, unchanged := loaded(t)
			want := rig.Arxiv{Content: withLine(rig.Snapshot(t, 2, 80), 67, bad.line), Rejects: []int{67}}
			path := s.Write("next.jsonl", want.Content)
			failed := runArxiv(s, path, "--partitions=3").Exits(exitFailed).Says(path, "line 67", bad.reason, "--max-rejects", "to resume: ")
			equal(t, "status", rig.Decode[rig.Report](failed).Status, "FAILED")
			unchanged()

			id := fmt.Sprint(want.Check(s, runArxiv(s, path, "--max-rejects=1").Await("set aside")).ID)
			equal(t, "the raw rejects", s.Manager("rejects", id, "--raw").Exits(0).Stdout(), bad.line+"\n")
			kept := rig.Decode[rejects](s.Manager("rejects", id, "--json").Exits(0)).Rejects
			if len(kept) != 1 || kept[0].Input != path || kept[0].Line != 67 || kept[0].Position != bytes.Index(want.Content, []byte(bad.line+"\n")) ||
				!strings.Contains(kept[0].Reason, bad.reason) {
				t.Errorf("the rejects are %+v", kept)
			}
			s.CheckClean()
		})
	}
}

// In a LATIN1 database only the server can tell that a character has no place.
func TestLineThatPostgresRefuses(t *testing.T) {
	t.Parallel()
	admin := rig.New(t)
	name := rig.Value[string](admin, `SELECT current_database() || '_latin1'`)
	admin.Exec(`CREATE DATABASE ` + name + ` TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C'`)
	address, err := url.Parse(admin.DatabaseURL)
	rig.Must(t, err)
	address.Path = "/" + name
	s := admin
	s.DatabaseURL = address.String()
	defer admin.Exec(`DROP DATABASE ` + name + ` WITH (FORCE)`)

	old := rig.Arxiv{Content: []byte(record("old") + "\n")}
	old.Check(s, runArxiv(s, s.Write("old.jsonl", old.Content)))
	before := s.Digest("raw_arxiv_entry") + s.Digest("arxiv_article_entry")
	want := rig.Arxiv{Content: withLine([]byte(strings.Repeat(record("fine")+"\n", 20)), 13, record("Ω")), Rejects: []int{13}}
	path := s.Write("new.jsonl", want.Content)
	runArxiv(s, path).Exits(exitFailed).Says(path, "line 13", "LATIN1")
	equal(t, "the tables", s.Digest("raw_arxiv_entry")+s.Digest("arxiv_article_entry"), before)
	want.Check(s, runArxiv(s, path, "--max-rejects=1"))
}

func TestRejectLimitIsOneForAllPartitions(t *testing.T) {
	t.Parallel()
	s, _, unchanged := loaded(t)
	want := rig.Arxiv{Content: rig.Snapshot(t, 2, 90), Rejects: []int{5, 45, 88}}
	for _, line := range want.Rejects {
		want.Content = withLine(want.Content, line, "oops")
	}
	path := s.Write("next.jsonl", want.Content)
	runArxiv(s, path, "--partitions=3", "--max-rejects=2").Exits(exitFailed).Says("--max-rejects")
	unchanged()
	id := fmt.Sprint(want.Check(s, runArxiv(s, path, "--max-rejects=3")).ID)
	listed := s.Manager("rejects", id).Exits(0).Stdout()
	for _, line := range want.Rejects {
		equal(t, fmt.Sprint("mentions of line ", line), strings.Count(listed, fmt.Sprint("line ", line, " ")), 1)
	}
}

func TestOrdinaryVariations(t *testing.T) {
	t.Parallel()
	s, clean := rig.New(t), string(rig.Snapshot(t, 3, 50))
	for name, content := range map[string]string{
		"bom":              "\ufeff" + clean,
		"crlf":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"blank lines":      "\n" + strings.ReplaceAll(clean, "\n", "\n\n \t\r\n"),
		"no final newline": strings.TrimSuffix(clean, "\n"),
	} {
		want := rig.Arxiv{Content: []byte(content)}
		equal(t, "records read with "+name, want.Check(s, runArxiv(s, s.Write(name, want.Content), "--partitions=7")).Steps[0].Read, 50)
		want.Check(s, runArxiv(s, s.Write(name+".zip", zipped(t, want.Content))))
	}
}

func TestBrokenDownloadNeverWipesTables(t *testing.T) {
	t.Parallel()
	s, path, unchanged := loaded(t)
	whole := rig.Snapshot(t, 2, 80)
	cut := whole[:len(whole)-100]
	damaged := zipped(t, whole)
	damaged[len(damaged)/2] ^= 0x10
	for _, download := range []struct {
		content []byte
		says    string
	}{
		{nil, "--allow-shrink"},
		{[]byte("\n\n"), "--allow-shrink"},
		{cut, "middle of this record"},
		{append(bytes.Clone(cut), make([]byte, 4096)...), "middle of this record"}, // its space was set aside
		{zipped(t, cut), "middle of this record"},
		{damaged, path},
	} {
		s.Write(filepath.Base(path), download.content)
		run := runArxiv(s, path, "--max-rejects=1000")
		if code := run.Wait(); code != exitFailed && code != exitRefused {
			t.Errorf("%s exited with %d", run, code)
		}
		run.Says(download.says, "hint: ")
		unchanged()
	}
	rig.Arxiv{Content: whole}.Check(s, runArxiv(s, s.Write(filepath.Base(path), whole)))
	s.CheckClean()
}

func TestRecordOverTheLimit(t *testing.T) {
	t.Parallel()
	s, _, unchanged := loaded(t)
	good := rig.Snapshot(t, 2, 60)
	// The line is a hole in the file, so it costs no disk.
	const length = 256 << 20
	path := s.Write("huge.jsonl", append(bytes.Clone(good), `{"title":"`...))
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	rig.Must(t, err)
	_, err = file.WriteAt([]byte("\"}\n"), length)
	rig.Must(t, err)
	rig.Must(t, file.Close())
	run, peak := withPeakMemory(s, "run", "arxiv", "file="+path, "--partitions=1")
	run.Exits(exitFailed).Says("line 61", fmt.Sprint(64<<20), "--max-record-size")
	if peak > length/2 {
		t.Errorf("the process grew to %d bytes, so it held the record", peak)
	}
	unchanged()

	want := rig.Arxiv{Content: withLine(good, 30, record(strings.Repeat("x", 2<<20))), Rejects: []int{30}}
	path = s.Write("long.jsonl", want.Content)
	want.Check(s, runArxiv(s, path, "--max-record-size=1MiB", "--max-rejects=1", "--partitions=5"))
	want.Rejects = nil
	want.Check(s, runArxiv(s, path, "--partitions=5"))
}

func TestValuesArriveUnchanged(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	content := []byte(strings.Join([]string{
		record(``), record(`  padded \n`), record(`\\u0000 \\N \"\/\b\f\r\t`), record(`\ud83d\ude00 \u00e9 é \u2028`), record(`\\.`),
		` { "id" : "hep-th/9901001" , "doi" : " " , "title" : "" , "authors" : "" , "abstract" : "" , "journal-ref" : "" , "categories" : null } `,
		`{"id":"first","id":"last","doi":"10.1/x","title":"T","authors":"A","abstract":"B","versions":[{"id":"inner","doi":null}]}`,
		`{"\u0069d":"escaped name","d\u006fi":"10.1/x","DOI":null,"":0,"title":"T","authors":"A","abstract":"B"}`,
		`{"id":704.0010,"doi":"10.1/x","title":true,"authors":"A","abstract":"B"}`,
		`{"id":"empty","doi":"","title":"T","authors":"A","abstract":"B"}`,
		`{"id":"null","doi":"10.1/x","doi":null,"title":"T","authors":"A","abstract":"B"}`,
		`{"id":"missing","title":"T","authors":"A","abstract":"B"}`,
	}, "\n"))
	path := s.Write("odd.jsonl", content)
	equal(t, "filtered", rig.Arxiv{Content: content}.Check(s, runArxiv(s, path)).Steps[0].Filtered, 3)
	rig.Arxiv{Content: content, KeepAll: true}.Check(s, runArxiv(s, path, "keep=all"))
}

func TestCutInAnyTokenIsNoReject(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	const last = `{"id":"1","doi":null,"n":-1.5e3,"title":"é\ud83d\ude00","v":[{}]}`
	for _, after := range []string{`{`, `"i`, `"id"`, `"id":`, `"1",`, `nu`, `-`, `1.`, `5e`, "\xc3", `\`, `\ud8`, `\ud83d`, `[{`, `[{}]`} {
		cut := last[:strings.Index(last, after)+len(after)]
		runArxiv(s, s.Write("cut.jsonl", []byte(record("a")+"\n"+cut)), "--max-rejects=9").Exits(exitFailed).Says("line 2", "middle of this record")
	}
}
