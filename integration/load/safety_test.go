package load

import (
	"cmp"
	"fmt"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestReplaceSetsOffNoDeleteAction(t *testing.T) {
	t.Parallel()
	for _, action := range []string{"SET NULL", "SET DEFAULT", "CASCADE", "RESTRICT", "NO ACTION"} {
		t.Run(action, func(t *testing.T) {
			s := newSite(t, `CREATE TABLE t (id int PRIMARY KEY, boss int REFERENCES t ON DELETE `+action+`); INSERT INTO t VALUES (1, NULL), (2, 1)`)
			s.completes(s.load("a.csv", "id,boss\n3,2\n2,1\n1,\n", "--table t --mode replace"), all(3))
			s.holds("t", "(1,) (2,1) (3,2)")
		})
	}
	for name, tables := range map[string]string{
		"partition": `CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10)`,
		"heir":      `CREATE TABLE t (id int); CREATE TABLE low (PRIMARY KEY (id)) INHERITS (t)`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, tables+`; INSERT INTO low VALUES (1); CREATE TABLE child (id int REFERENCES low ON DELETE CASCADE); INSERT INTO child VALUES (1)`)
			s.load("a.csv", "id\n1\n", "--table t --mode replace").Exits(exitRefused).Says("ON DELETE", "child")
			s.holds("child", "(1)")
		})
	}
}

const oneByOne = "--table t --partitions 1 --chunk-size 1"

func TestOnlyOurOwnRowsAreTakenBack(t *testing.T) {
	t.Parallel()
	const table = `CREATE TABLE t (n int, v text) PARTITION BY RANGE (n); CREATE TABLE low PARTITION OF t (PRIMARY KEY (n)) FOR VALUES FROM (0) TO (10)`
	for name, c := range map[string]struct{ sql, want string }{
		"edited":    {`UPDATE t SET v = 'theirs' WHERE n = 2`, "(1,a) (2,theirs)"},
		"exchanged": {`DELETE FROM t WHERE n = 2; INSERT INTO t VALUES (9, 'theirs')`, "(1,a) (9,theirs)"},
		"refilled":  {`TRUNCATE t; INSERT INTO t VALUES (8, 'theirs'), (9, 'theirs')`, "(8,theirs) (9,theirs)"},
		"referred":  {`CREATE TABLE child (n int REFERENCES low ON DELETE CASCADE); INSERT INTO child VALUES (1)`, "(1,a) (2,b)"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, table)
			s.load("a.csv", "n,v\n1,a\n2,b\nx,c\n", oneByOne).Exits(exitFailed)
			s.Exec("SET track_counts = off; " + c.sql) // the server's statistics lag, or may miss it all
			s.load("a.csv", "n,v\n1,a\n2,b\n3,c\n", oneByOne+" --mode append").Exits(exitRefused).Says("doubled")
			s.holds("t", c.want)
		})
	}
	t.Run("edited between two attempts", func(t *testing.T) {
		s := newSite(t, table)
		s.load("a.csv", "n,v\n1,a\nx,b\n3,c\nx,d\n", oneByOne).Exits(exitFailed)
		s.Exec(`SET track_counts = off; UPDATE t SET v = 'theirs'`)
		s.again("a.csv", oneByOne+" --max-rejects 1").Exits(exitFailed)
		s.load("a.csv", "n,v\n1,a\n", oneByOne+" --mode append").Exits(exitRefused).Says("doubled")
		s.holds("t", "(1,theirs) (3,c)")
	})
	t.Run("behind a view", func(t *testing.T) {
		s := newSite(t, `CREATE TABLE base (n int, v text); CREATE VIEW t AS TABLE base`)
		s.load("a.csv", "n,v\n1,a\nx,b\n", oneByOne).Exits(exitFailed)
		s.Exec(`UPDATE base SET v = 'theirs'`)
		s.load("a.csv", "n,v\n1,a\n", oneByOne+" --mode append").Exits(exitRefused).Says("doubled")
		s.holds("t", "(1,theirs)")
	})
	t.Run("sifted, locked and frozen", func(t *testing.T) {
		s := newSite(t, `CREATE TABLE p AS SELECT 'ok' AS v; ALTER TABLE p ADD UNIQUE (v); CREATE TABLE t (n int CHECK (n > 0), v text REFERENCES p (v))`)
		const flags = "--table t --partitions 1 --chunk-size 500 --max-rejects 3"
		rows := func(bad map[int]string) string {
			return "n,v\n" + numbered(1500, func(i int) string { return cmp.Or(bad[i], fmt.Sprint(i, ",ok")) })
		}
		s.load("a.csv", rows(map[int]string{200: "-1,ok", 400: "400,orphan", 700: "-1,ok", 1400: "-1,ok"}), flags).Exits(exitFailed)
		s.holds("(SELECT count(*) FROM t)", "(997)")
		s.Exec(`SELECT FROM t FOR UPDATE`)
		s.Exec(`BEGIN; UPDATE t SET n = 1; ROLLBACK`)
		s.Exec(`VACUUM FREEZE`)
		s.completes(s.load("a.csv", rows(nil), flags), all(1500))
		s.holds("(SELECT count(*), count(DISTINCT n) FROM t)", "(1500,1500)")
	})
	t.Run("mended twice", func(t *testing.T) {
		s := newSite(t, table)
		s.load("a.csv", "n,v\n1,a\nx,b\nx,c\n", oneByOne).Exits(exitFailed)
		s.load("a.csv", "n,v\n1,a\n2,b\nx,c\n", oneByOne).Exits(exitFailed)
		s.completes(s.load("a.csv", "n,v\n1,a\n2,b\n3,c\n", oneByOne), all(3))
		s.holds("t", "(1,a) (2,b) (3,c)")
	})
}

func TestTakingRowsBackReachesNoOtherTable(t *testing.T) {
	t.Parallel()
	for name, sql := range map[string]string{
		"a key from hidden rows": `ALTER TABLE child ADD FOREIGN KEY (n) REFERENCES t ON DELETE CASCADE, ENABLE ROW LEVEL SECURITY`,
		"a trigger": `CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM child WHERE n = old.n; RETURN old; END';
			CREATE TRIGGER f AFTER DELETE ON t FOR EACH ROW EXECUTE FUNCTION f()`,
		"a rule":   `CREATE RULE r AS ON DELETE TO t DO ALSO DELETE FROM child WHERE n = old.n`,
		"a policy": `ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t FOR INSERT WITH CHECK (true)`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, `CREATE TABLE t (n int PRIMARY KEY); CREATE TABLE child AS SELECT 1 AS n`)
			role := newRole(s)
			s.Exec(`GRANT ALL ON t, child TO ` + role + `; CREATE SCHEMA windrow AUTHORIZATION ` + role)
			s.as(role).load("a.csv", "n\n1\nx\n", oneByOne).Exits(exitFailed)
			s.Exec(sql)
			s.as(role).load("a.csv", "n\n2\n", oneByOne+" --mode append").Exits(exitRefused).Says("doubled")
			s.holds("t", "(1)")
			s.holds("child", "(1)")
		})
	}
}

func TestRowsAreTakenBackAfterAKillAndAResume(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (n int)`)
	proxied, proxy := s.Proxied()
	trap := proxy.Hold(rig.BeforeStatement, "COPY", 2)
	run := site{proxied, t}.load("a.csv", "n\n1\n2\n3\n4\nx\n", oneByOne)
	trap.Await(run)
	run.Kill()
	trap.Cut()
	s.again("a.csv", oneByOne).Exits(exitFailed)
	s.holds("t", "(1) (2) (3) (4)")
	s.completes(s.load("a.csv", "n\n5\n", oneByOne), all(1))
	s.holds("t", "(5)")
	s.holds("windrow.windrow_witness", "")
}

func TestAResumeFillsTheSameColumns(t *testing.T) {
	t.Parallel()
	for i, flags := range [][2]string{{"", " --ignore v"}, {" --ignore v", ""}} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			s := newSite(t, `CREATE TABLE t (n int, v text)`)
			s.load("a.csv", "n,v\n1,a\nx,b\n3,c\n", oneByOne+flags[0]).Exits(exitFailed)
			s.again("a.csv", oneByOne+" --max-rejects 1"+flags[1]).Exits(exitFailed).Says("began with --ignore", "--again")
			s.completes(s.again("a.csv", oneByOne+" --max-rejects 1 --again"+flags[1]), counts{Read: 3, Written: 2, Rejected: 1})
			s.holds("t", []string{"(1,) (3,)", "(1,a) (3,c)"}[i])
		})
	}
}

func TestNullInAColumnOfJSON(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (id int, doc jsonb DEFAULT '{}'); INSERT INTO t VALUES (1, '1'), (2, '2'), (3, '3')`)
	const records = `{"id":1,"doc":null}` + "\n" + `{"id":2,"doc":null,"$json_null":["doc"]}` + "\n" + `{"id":3,"doc":[null]}`
	s.completes(s.load("a.jsonl", records, "--table t --mode upsert --key id"), counts{Read: 3, Written: 3, Changed: 3})
	s.completes(s.again("a.jsonl", "--table made"), all(3))
	for _, table := range []string{"t", "made"} {
		s.holds(table, "(1,) (2,null) (3,[null])")
	}
}

func TestLookalikesAreNotGuessed(t *testing.T) {
	s := newSite(t, ``)
	s.completes(s.load("keys.csv", "version,n\n1.1,1.5\n1.10,2\n", "--table keys --mode upsert --key version"), counts{Read: 2, Written: 2, New: 2})
	s.defines("keys", "version text, n numeric")
	s.load("a.csv", "ids,release\n\"100,200,300\",2024.1.15\n", "--table t").Exits(exitFailed).Says("a list", "a version", "--type")
	s.completes(s.again("a.csv", "--table t --decimal point --date-order ymd"), all(1))
	s.holds("t", "(100200300,2024-01-15)")
}

func TestNamesOfSystemColumns(t *testing.T) {
	s := newSite(t, `CREATE TABLE upper ("XMIN" int)`)
	s.completes(s.load("a.csv", "xmin,xmax,windrow_at\n1,2,3\n", "--table t"), all(1))
	s.defines("t", "xmin_ bigint, xmax_ bigint, windrow_at_ bigint")
	s.completes(s.load("b.jsonl", `{"XMin":1,"xmax":5}`, "--table t --mode upsert --key xmin"), counts{Read: 1, Written: 1, Changed: 1})
	s.holds("t", "(1,5,3)")
	s.completes(s.load("c.csv", "xmin\n1\n", "--table upper"), all(1))
}

func TestADroppedUpdateIsNotUnchanged(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (id int, v text); INSERT INTO t VALUES (1, 'old'), (2, 'old'), (3, 'old');
		CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN IF NEW.id = 1 THEN RETURN NULL; END IF; RETURN NEW; END $$;
		CREATE TRIGGER f BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION f()`)
	const flags = "--table t --mode upsert --key id"
	s.load("a.csv", "id,v\n1,new\n2,new\n", flags).Exits(exitFailed).Says("unchanged", "dropped 1")
	s.completes(s.load("b.csv", "id,v\n1,old\n2,new\n4,new\n", flags), counts{Read: 3, Written: 3, New: 1, Changed: 1, Unchanged: 1})
	s.holds("t", "(1,old) (2,new) (3,old) (4,new)")
}

func TestAMistypedPathIsNamed(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (city text)`)
	s.load("a.jsonl", `{"at":{"city":"x"}}`, "--table t --map city=$.at.cty").Exits(0).Says("nothing at $.at.cty")
}

func TestRowsMayReferToEarlierOnes(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t)`)
	chain := "id,parent\n" + numbered(5000, func(i int) string { return fmt.Sprint(i, ",", max(i-1, 1)) })
	s.completes(s.load("a.csv", chain, "--table t --partitions 4 --chunk-size 500").Exits(0).Says("one partition"), all(5000))
	reversed := "id,parent\n" + numbered(5000, func(i int) string { return fmt.Sprint(5000+i, ",10000") })
	s.completes(s.load("b.csv", reversed, "--table t --mode append --atomic --partitions 4 --chunk-size 500"), all(5000))
}

func TestTruncationIsNoticedAfterAFirstChunkOfTwoShapes(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (id int CHECK (id > 0), n int DEFAULT 1)`)
	const flags = "--table t --mode append --chunk-size 2 --max-rejects "
	s.load("a.jsonl", `{"id":1}`+"\n"+`{"id":-2,"n":2}`+"\n"+`{"id":3}`+"\n"+`{"id":-4}`, flags+"1").Exits(exitFailed)
	s.holds("t", "(1,1)")
	s.Exec(`TRUNCATE t`)
	s.again("a.jsonl", flags+"2").Exits(exitFailed).Says("truncated")
}

func TestBackslashesStayDataUnderOldStringRules(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (v text);
		DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET standard_conforming_strings = off', current_database()); END $$`)
	s.completes(s.load("a.csv", "v\na\\nb\n", "--table t"), all(1))
	s.holds("(SELECT length(v) FROM t)", "(4)")
}
