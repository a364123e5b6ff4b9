package load

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

var modes = map[string]string{
	"append": "--mode append", "atomic": "--mode append --atomic", "replace": "--mode replace", "upsert": "--mode upsert --key id",
}

func TestRefusedRowsAreRejectsInEveryMode(t *testing.T) {
	t.Parallel()
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, `CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
				CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL CHECK (n > 0), parent int REFERENCES parent, code varchar(3) UNIQUE, day date);
				INSERT INTO t VALUES (100, 1, 1, 'old')`)
			content := "id,n,parent,code,day\n1,1,1,a,\n2,ten,,,\n3,,,,\n4,-1,,,\n5,1,9,,\n6,1,,long,\n7,1,,,2024-02-30\n8,1,,old,\n9,1,,b,\n"
			s.load("a.csv", content, "--table t --partitions 3 --max-rejects 2 "+mode).Exits(exitFailed).Says("a.csv line", "--max-rejects")
			if name != "append" {
				s.holds("(SELECT id FROM t)", "(100)")
			}
			want := []string{`3 column "n": not a number: "ten"`, `4 "n"`, "5 t_n_check", "6 t_parent_fkey", "7 too long", "8 2024-02-30", "9 t_code_key"}
			rows := "(1) (9) (100)"
			if name == "replace" {
				want, rows = want[:6], "(1) (8) (9)"
			}
			id := s.completes(s.again("a.csv", "--table t --max-rejects 7 "+mode), counts{
				Read: 9, Written: 9 - len(want), Rejected: len(want), New: map[string]int{"upsert": 2}[name],
			})
			s.rejected(id, want...)
			s.holds("(SELECT id FROM t)", rows)
			s.holds("(SELECT count(*) FROM pg_tables WHERE schemaname = 'public')", "(2)")
		})
	}
}

// Some rows break one rule, some both, and the key of one that is refused comes again.
func TestManyRowsThatOnlyTheTableWouldRefuse(t *testing.T) {
	t.Parallel()
	for name, mode := range modes {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, `CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (0); CREATE PUBLICATION everything FOR ALL TABLES;
				CREATE TABLE t (id int PRIMARY KEY, a int REFERENCES parent, b int REFERENCES parent)`)
			var want []string
			var sum int
			content := "id,a,b\n" + numbered(900, func(i int) string {
				id, a, b := i, i%70/69, i%45/44
				if i == 810 {
					id = 809
				}
				if a+b > 0 {
					want = append(want, fmt.Sprint(i+1, " foreign key"))
				} else {
					sum += id
				}
				return fmt.Sprint(id, ",", a, ",", b)
			})
			kept := 900 - len(want)
			s.rejected(s.completes(s.load("a.csv", content, "--table t --partitions 1 --chunk-size 300 --max-rejects 99 "+mode),
				counts{Read: 900, Written: kept, Rejected: len(want), New: map[string]int{"upsert": kept}[name]}), want...)
			s.holds("(SELECT count(*), sum(id) FROM t)", fmt.Sprintf("(%d,%d)", kept, sum))
		})
	}
}

func TestPartitionBoundsAndDuplicatesInStaging(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10)`)
	id := s.completes(s.load("a.csv", "id\n1\n50\n1\n2\n", "--table t --mode replace --max-rejects 2"), counts{Read: 4, Written: 2, Rejected: 2})
	s.rejected(id, "3 no partition", "4 t_pkey")
	s.holds("low", "(1) (2)")
}

func TestLateRefusalLeavesTheTableUnchanged(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (id int, v text NOT NULL); INSERT INTO t VALUES (0, 'old');
		CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF NEW.id = 13 THEN RAISE 'unlucky'; END IF; NEW.v = coalesce(NEW.v, 'mended'); RETURN NEW; END $$;
		CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()`)
	for _, name := range []string{"atomic", "replace", "upsert"} {
		s.load(name+".csv", "id,v\n1,"+name+"\n13,b\n", "--table t "+modes[name]).Exits(exitFailed).Says("unchanged", "unlucky")
		s.holds("t", "(0,old)")
	}
	s.completes(s.load("b.csv", "id,v\n1,\n", "--table t --mode replace"), all(1))
	s.holds("t", "(1,mended)")
}

func TestNulEscape(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (t text, j jsonb)`)
	id := s.completes(s.load("a.jsonl", `{"t":"a\u0000b"}`+"\n"+`{"t":"a\\u0000b"}`+"\n"+`{"j":["\u0000"]}`, "--table t --max-rejects 2"),
		counts{Read: 3, Written: 1, Rejected: 2})
	s.rejected(id, `1 \u0000`, `3 \u0000`)
	s.holds("t", `("a\\u0000b",)`)
}

func TestNoRowIsDoubled(t *testing.T) {
	t.Parallel()
	rows := func(bad string) string {
		return "n,v\n" + numbered(60, func(i int) string { return fmt.Sprint(i, ",x", map[int]string{50: bad}[i]) })
	}
	const flags = "--table t --partitions 1 --chunk-size 5"
	for name, sql := range map[string]string{"missing": "", "empty": "CREATE TABLE t (n int, v text)"} {
		t.Run(name+" resumed", func(t *testing.T) {
			s := newSite(t, sql)
			s.load("a.csv", rows(",extra"), flags).Exits(exitFailed).Says("a.csv line 51")
			s.completes(s.again("a.csv", flags+" --max-rejects 1").Exits(0).Says("resuming"), counts{Read: 60, Written: 59, Rejected: 1})
			s.holds("(SELECT count(*), count(DISTINCT n) FROM t)", "(59,59)")
			s.again("a.csv", flags+" --mode append").Exits(exitDone)
			s.load("b.csv", rows(""), flags).Exits(exitRefused).Says("holds rows", "--mode")
		})
		t.Run(name+" mended", func(t *testing.T) {
			s := newSite(t, sql)
			s.load("a.csv", rows(",extra"), flags).Exits(exitFailed)
			s.completes(s.load("a.csv", rows(""), flags), all(60))
			s.holds("(SELECT count(*), count(DISTINCT n) FROM t)", "(60,60)")
		})
	}
	t.Run("shared with another writer", func(t *testing.T) {
		s := newSite(t, "CREATE TABLE t (n int, v text)")
		s.load("a.csv", rows(",extra"), flags).Exits(exitFailed)
		s.Exec("INSERT INTO t VALUES (0, 'theirs')")
		s.load("a.csv", rows(""), flags+" --mode append").Exits(exitRefused).Says("doubled")
		s.holds("(SELECT count(*) FROM t)", "(46)")
	})
}

func TestRejectsCanBeMendedAndLoaded(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (n int, "a;b" text)`)
	s.Write("in1.csv", []byte("\ufeffn;\"a;b\"\r\n1;x\r\nten;\"y\r\nz\"\r\n"))
	s.Write("in2.json", []byte("[{\"n\": 2}, {\n\"n\": \"ten\"\n}, {\"n\": \"ten\"}]"))
	id := s.completes(s.again("in*", "--table t --max-rejects 3"), counts{Read: 5, Written: 2, Rejected: 3})
	s.Manager("rejects", id, "--raw").Exits(exitRefused).Says("--input")
	s.Manager("rejects", id, "--out", "in1.csv").Exits(exitRefused).Says("exists")
	s.Manager("rejects", id, "--input", "in1.csv", "--out", "bad.csv").Exits(0)
	saved, err := os.ReadFile(filepath.Join(s.Dir, "bad.csv"))
	rig.Must(t, err)
	s.completes(s.load("bad.csv", strings.ReplaceAll(string(saved), "ten", "10"), "--table t --mode append"), all(1))
	printed := s.Manager("rejects", id, "--input", "in2.json", "--raw").Exits(0).Stdout()
	s.completes(s.load("bad.json", strings.ReplaceAll(printed, "ten", "11"), "--table t --mode append"), all(2))
	s.holds("t", "(1,x) (2,) (10,\"y\r\nz\") (11,) (11,)")
}

func TestRejectsKeepTheirHeaderWhenTheInputsMove(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (n int, v text)`)
	s.Write("old1.csv", []byte("n,v\nten,x\n1,x\n2,x\n"))
	s.Write("old2.csv", []byte("v;n\nx;3\nx;eleven\n"))
	const flags = "--table t --partitions 1 --chunk-size 1 --max-rejects "
	s.again("old*", flags+"1").Exits(exitFailed)
	for _, name := range []string{"1.csv", "2.csv"} {
		rig.Must(t, os.Rename(filepath.Join(s.Dir, "old"+name), filepath.Join(s.Dir, "new"+name)))
	}
	id := s.completes(s.again("new*", flags+"2").Exits(0).Says("resuming"), counts{Read: 5, Written: 3, Rejected: 2})
	s.Manager("rejects", id, "--raw").Exits(exitRefused).Says("--input")
	for input, want := range map[string]string{"old1.csv": "n,v\nten,x\n", "new2.csv": "v;n\nx;eleven\n"} {
		if got := s.Manager("rejects", id, "--input", input, "--raw").Exits(0).Stdout(); got != want {
			t.Errorf("%s: %q, want %q", input, got, want)
		}
	}
}

func TestDryRun(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (id serial PRIMARY KEY, n smallint, day date)`)
	type problem struct {
		Column string
		Count  int
	}
	type dry struct {
		Columns  []struct{ Name, Type string }
		Problems []problem
	}
	content := "n,day\n" + numbered(40, func(i int) string { return fmt.Sprint(i, ",2024-01-01") }) + "x,\ny,\n1,03/04/2024\n70000,\n80000,\n1,2,3\n"
	got := rig.Decode[dry](s.load("a.csv", content, "--table t --dry-run").Exits(exitFailed).Says("6 of 46"))
	if want := []problem{{"", 1}, {"day", 1}, {"n", 2}, {"n", 2}}; !slices.Equal(got.Problems, want) {
		t.Errorf("problems %v, want %v", got.Problems, want)
	}
	if list := s.Manager("list").Exits(0).Stdout(); !strings.Contains(list, "COMPLETED (6 rejected)") || !strings.Contains(list, "(dry run)") {
		t.Errorf("the list hides what the dry run found:\n%s", list)
	}
	got = rig.Decode[dry](s.again("a.csv", "--table other.made --dry-run --max-rejects 4").Exits(0))
	if columns := fmt.Sprint(got.Columns); columns != "[{n bigint} {day date}]" {
		t.Error(columns)
	}
	s.holds("(SELECT (SELECT count(*) FROM t), nextval('t_id_seq'), to_regnamespace('other'), (SELECT count(*) FROM pg_tables WHERE schemaname = 'public'))", "(0,1,,1)")
	s.completes(s.again("a.csv", "--table t --max-rejects 6"), counts{Read: 46, Written: 40, Rejected: 6})
}
