package load

import (
	"fmt"
	"testing"

	"github.com/windrow-batch/windrow/internal/load"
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
			s.Exec(c.sql + "; " + load.ReportChanges)
			s.load("a.csv", "n,v\n1,a\n2,b\n3,c\n", oneByOne+" --mode append").Exits(exitRefused).Says("doubled")
			s.holds("t", c.want)
		})
	}
	t.Run("mended twice", func(t *testing.T) {
		s := newSite(t, table)
		s.load("a.csv", "n,v\n1,a\nx,b\nx,c\n", oneByOne).Exits(exitFailed)
		s.load("a.csv", "n,v\n1,a\n2,b\nx,c\n", oneByOne).Exits(exitFailed)
		s.completes(s.load("a.csv", "n,v\n1,a\n2,b\n3,c\n", oneByOne), all(3))
		s.holds("t", "(1,a) (2,b) (3,c)")
	})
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
