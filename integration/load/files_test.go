package load

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestNoRecords(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (a int, b text)`)
	s.completes(s.load("empty.csv", "", "--table t"), all(0))
	s.completes(s.load("header.csv", "a,b\n", "--table t"), all(0))
	s.completes(s.again("header.csv", "--table made"), all(0))
	s.defines("made", "a text, b text")
	s.completes(s.again("empty.csv", "--table never"), all(0))
	s.holds("(SELECT to_regclass('never'))", "()")
	s.again("none-*.csv", "--table t").Exits(exitRefused).Says("none-*.csv")
	s.again("a.csv", "--table t --mode upsert").Exits(exitRefused).Says("needs a key", "--key")
	s.again("a.csv", "--table t --key id").Exits(exitRefused).Says("only with the mode upsert", "--mode")
}

func TestTheSplitNeverShows(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (n int, v text)`)
	s.Write("quoted.csv", []byte("n,v\n1,\"a\n2,b\nc\"\n3,d\n"))
	s.Write("uneven.csv", []byte("n,v\n"+numbered(30, func(i int) string { return fmt.Sprint(i, ",", strings.Repeat("x", i*i%23+1)) })))
	for _, partitions := range []int{3, 40} {
		flags := fmt.Sprint("--table t --mode replace --allow-shrink --chunk-size 2 --partitions ", partitions)
		s.completes(s.again("quoted.csv", flags), all(2))
		s.holds("t", "(1,\"a\n2,b\nc\") (3,d)")
		s.completes(s.again("uneven.csv", flags), all(30))
		s.holds("(SELECT count(DISTINCT n), bool_and(length(v) = n * n % 23 + 1) FROM t)", "(30,t)")
	}
}

func TestBytesAreKept(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (id int, v text); CREATE TABLE lone (n text)`)
	s.completes(s.load("lone.csv", "n\na\n\nb\n", "--table lone"), all(3))
	s.holds("lone", "(a) (b) ()")
	id := s.completes(s.load("a.csv", "\ufeffid,v\r\n1,\"a\r\nb\"\r\n2,3,4\r\n5, x \r\n6,\"x\"y\r\n7,\"\"\r\n8,\r\n", "--table t --max-rejects 2"),
		counts{Read: 6, Written: 4, Rejected: 2})
	s.holds("t", "(1,\"a\r\nb\") (5,\" x \") (7,\"\") (8,)")
	s.rejected(id, "4 3 fields", "6 quote")
	s.load("open.csv", "id,v\n1,ok\n2,\"x\n3,ok\n", "--table t --mode replace --max-rejects 5").Exits(exitFailed).Says("byte 12", "never closed")
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (id int, "Paid On" date, amount numeric, note text)`)
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	fmt.Fprint(zipper, "id,paid on,amount,note\n5,2024-03-25,1234.5,é\n")
	rig.Must(t, zipper.Close())
	for name, content := range map[string]string{
		"1.csv":    "Payments in March\n\n ID ;Paid on;AMOUNT;Note;\n\n1;25.03.2024;1.234,5;é;\n;;;;\n",
		"2.tsv":    "note\tid\tpaid on\tamount\né\t2.0\t3/25/2024\t1 234.5\n",
		"3.json":   "[\n  {\"id\": 3, \"paid on\": \"25 Mar 2024\",\n \"amount\": 1234.5, \"note\": \"\\u00e9\"}\n]",
		"4.jsonl":  "\ufeff{\"ID\":\"4\",\"Paid On\":\"2024-03-25T00:00:00Z\",\"amount\":\"1,234.5\",\"note\":\"é\"}\r\n\r\n",
		"5.csv.gz": packed.String(),
	} {
		s.Write("in"+name, []byte(content))
	}
	s.completes(s.again("in*", "--table t").Exits(0).Says("in1.csv: passing over 2 lines"), all(5))
	s.holds(`(SELECT sum(id), count(*), "Paid On", amount, note FROM t GROUP BY 3, 4, 5)`, "(15,5,2024-03-25,1234.5,é)")

	s.load("old.csv", "id,note\n6,\xe9\n", "--table t --mode append").Exits(exitFailed).Says("--encoding")
	s.completes(s.again("old.csv", "--table t --mode append --encoding windows-1252"), all(1))
	s.completes(s.load("bare.csv", "7,,,é\n", "--table t --mode append --no-header"), all(1))
	s.holds(`(SELECT id, note FROM t WHERE id > 5)`, "(6,é) (7,é)")
}

func TestSpacesAfterDelimiters(t *testing.T) {
	s := newSite(t, ``)
	s.load("a.csv", "id, v, n\n1, \"a b\", 2\n2, , 3\n", "--table t").Exits(exitRefused).Says("--spaces")
	s.completes(s.again("a.csv", "--table t --spaces trim"), all(2))
	s.holds("t", `(1,"a b",2) (2,,3)`)
	s.completes(s.load("quoted.csv", `"id","n"`+"\n"+`"1",""`+"\n"+`"2","5"`, "--table quoted"), all(2))
	s.defines("quoted", "id bigint, n bigint")
}

func TestSmallFilesSharePartitions(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (n int)`)
	for i := range 300 {
		s.Write(fmt.Sprintf("in%d.csv", i), fmt.Appendf(nil, "n\n%d\n", i))
	}
	got := rig.Decode[struct{ Steps []struct{ Partitions int } }](s.again("in*.csv", "--table t").Exits(0))
	if n := got.Steps[0].Partitions; n > 10 {
		t.Errorf("%d partitions", n)
	}
	s.holds("(SELECT count(*), count(DISTINCT n) FROM t)", "(300,300)")
}

func TestOpenMeaningsNeedAFlag(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (day date, n numeric(8, 2), at timestamptz);
		INSERT INTO t VALUES ('2000-01-01', 0, NULL);
		DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET DateStyle = ''ISO, MDY''', current_database()); END $$`)
	flags := "--table t --mode append --chunk-size 1"
	s.load("a.csv", "day,n,at\n25/04/2024,1,\n03/04/2024,2,\n", flags).Exits(exitFailed).Says("a.csv line 3", `"day"`, "03/04/2024", "--date-order")
	s.completes(s.again("a.csv", flags+" --date-order dmy"), all(2))
	s.load("b.csv", "day,n\n,\"1,234\"\n", flags).Exits(exitFailed).Says("--decimal")
	s.again("b.csv", flags+" --decimal comma").Exits(exitFailed).Says("--round")
	s.completes(s.again("b.csv", flags+" --decimal point"), all(1))
	s.holds("(SELECT day, n FROM t)", "(2000-01-01,0.00) (2024-04-03,2.00) (2024-04-25,1.00) (,1234.00)")
	s.completes(s.load("c.csv", "at\n2024-01-01 12:00\n", flags+" --time-zone Europe/Berlin"), all(1))
	s.holds("(SELECT max(at) = '2024-01-01 11:00Z' FROM t)", "(t)")
	s.completes(s.load("d.csv", "at\n2024-01-02 12:00:00\n", flags+" --time-zone Europe/Berlin"), all(1))
	s.completes(s.load("e.csv", "at\n2024-01-03 12:00:00.5\n", flags+" --time-zone UTC"), all(1))
	s.holds("(SELECT count(*) FROM t WHERE at IN ('2024-01-02 11:00Z', '2024-01-03 12:00:00.5Z'))", "(2)")
}

func TestColumnsAreMatchedOrMapped(t *testing.T) {
	s := newSite(t, `CREATE TYPE mood AS ENUM ('ok'); CREATE TYPE pair AS (a int, b text);
		CREATE TABLE t (n int GENERATED ALWAYS AS IDENTITY, id int NOT NULL, city text, tag text, tags text[], how mood, p pair,
			state text DEFAULT 'new', raw jsonb)`)
	s.load("a.csv", "id,extra\n1,x\n", "--table t").Exits(exitRefused).Says(`no column for "extra"`, "--ignore")
	s.load("b.csv", "city\nx\n", "--table t").Exits(exitRefused).Says(`nothing for the column "id"`)
	s.completes(s.load("c.jsonl", `{"key":1,"at":{"city":"a\tb"},"tags":["x\"y",null],"how":"ok","p":{"b":"1,2"}}`+"\n"+`{"key":2,"state":null}`,
		"--table t --map id=key --map city=$.at.city --map tag=$.tags[0] --map raw=$"), all(2))
	s.holds("(SELECT id, city, tag, tags[1], how, (p).b, state, raw->>'key' FROM t)", "(1,\"a\tb\",\"x\"\"y\",\"x\"\"y\",ok,\"1,2\",new,1) (2,,,,,,,2)")

	late := numbered(1500, func(i int) string { return fmt.Sprintf(`{"id":%d}`, i) }) + `{"id":0,"surprise":1}`
	s.load("late.jsonl", late, "--table t --mode append").Exits(exitFailed).Says("line 1501", "surprise", "--ignore")
	s.completes(s.again("late.jsonl", "--table t --mode append --ignore surprise"), all(1501))
}

func TestMissingTableKeepsEveryValue(t *testing.T) {
	s := newSite(t, ``)
	ids := numbered(5000, func(i int) string { return fmt.Sprintf("0801.%04d,%d,%d", i, i, i) })
	s.completes(s.load("ids.csv", "id,n,late\n"+ids+"gr-qc/0000001,7,0.50\n", "--table ids --partitions 4 --chunk-size 700"), all(5001))
	s.defines("ids", "id text, n bigint, late numeric")
	s.holds("(SELECT id, late FROM ids WHERE n = 7)", "(0801.0007,7) (gr-qc/0000001,0.50)")

	s.completes(s.load("kinds.csv", "code,big,yes,day,at,zoned,ip,a,a,\n007,9223372036854775808,true,2024-02-29,2024-01-01 10:00,2024-01-01T10:00:00+01:00,192.168.100.200,,x,\n",
		"--table Sales.kinds"), all(1))
	s.defines("sales.kinds", "code text, big numeric, yes boolean, day date, at timestamp without time zone, zoned timestamp with time zone, ip text, a text, a_2 text")
	s.completes(s.load("j.jsonl", `{"s":"12","n":1}`+"\n"+`{"n":2.50,"o":{"a":[1]}}`, "--table j"), all(2))
	s.defines("j", "s text, n numeric, o jsonb")
	s.load("names.csv", "id,bornIn,order\n1,2,3\n", "--table names").Exits(0).Says(`(id bigint, "bornIn" bigint, "order" bigint)`)

	odd := "n\n" + numbered(50, func(i int) string { return fmt.Sprint(i) }) + "n/a\n"
	s.load("odd.csv", odd, "--table odd").Exits(exitFailed).Says(`column "n"`, "n/a", "line 52", "--type")
	s.completes(s.again("odd.csv", "--table odd --type n=int --max-rejects 1"), counts{Read: 51, Written: 50, Rejected: 1})
	s.defines("odd", "n integer")
	s.load("open.csv", "day,n\n03/04/2024,\"1,234\"\n", "--table open").Exits(exitFailed).Says("--date-order", "--decimal")
	s.completes(s.again("open.csv", "--table open --date-order mdy --decimal point"), all(1))
	s.holds("open", "(2024-03-04,1234)")
}

func TestLongRowsBoundAChunk(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (n int, v text)`)
	long := strings.Repeat("x", 1<<20)
	p := s.load("long.csv", "n,v\n"+numbered(24, func(i int) string { return fmt.Sprint(i, ",", long) }), "--table t --chunk-size 1000 --partitions 1")
	if got := rig.Decode[struct {
		Steps []struct{ Commits, Written int }
	}](p.Exits(0)).Steps[0]; got.Commits < 6 || got.Written != 24 {
		t.Errorf("%+v, want 24 rows in at least 6 chunks", got)
	}
}
