package load

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

func TestReplaceKeepsTheTable(t *testing.T) {
	s := newSite(t, `
		CREATE TABLE t (n int GENERATED ALWAYS AS IDENTITY, id int CONSTRAINT own_name PRIMARY KEY, v text, state text DEFAULT 'new',
			twice int GENERATED ALWAYS AS (2 * id) STORED);
		CREATE INDEX by_v ON t (v); GRANT SELECT ON t TO PUBLIC; CREATE VIEW seen AS SELECT id, v FROM t;
		INSERT INTO t (id, v) VALUES (1, 'old'), (2, 'old');
		CREATE TABLE child (id int REFERENCES t); INSERT INTO child VALUES (1);
		CREATE TABLE audit (id int);
		CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO audit VALUES (NEW.id); RETURN NULL; END $$;
		CREATE TRIGGER f AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()`)
	reader := s.Connect()
	defer reader.Close(t.Context())
	sees := func() (rows string) {
		rig.Must(t, reader.QueryRow(t.Context(), `SELECT string_agg(v, ' ') FROM seen`).Scan(&rows))
		return rows
	}
	_, err := reader.Exec(t.Context(), "BEGIN ISOLATION LEVEL REPEATABLE READ")
	rig.Must(t, err)
	before := sees()

	s.completes(s.load("a.csv", "id,v\n1,a\n3,c\n", "--table t --mode replace"), all(2))
	if after := sees(); after != before || after != "old old" {
		t.Errorf("the reader saw %q and then %q", before, after)
	}
	s.holds("t", "(3,1,a,new,2) (4,3,c,new,6)")
	s.holds("seen", "(1,a) (3,c)")
	s.holds("audit", "(1) (3)")
	s.holds("(SELECT indexname FROM pg_indexes WHERE tablename = 't')", "(by_v) (own_name)")
	s.holds("(SELECT has_table_privilege('public', 't', 'SELECT'))", "(t)")

	s.load("orphans.csv", "id,v\n3,x\n4,y\n", "--table t --mode replace").Exits(exitFailed).Says("unchanged", "child_id_fkey")
	s.load("short.csv", "id,v\n", "--table t --mode replace").Exits(exitFailed).Says("--allow-shrink")
	s.Exec("ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES t ON DELETE CASCADE")
	s.again("a.csv", "--table t --mode replace").Exits(exitRefused).Says("ON DELETE")
	s.holds("seen", "(1,a) (3,c)")
}

// A table that nothing watches is refilled in a quicker way than the others, to the same effect.
func TestReplaceWhateverWatchesTheTable(t *testing.T) {
	const plain = `CREATE TABLE t (id int PRIMARY KEY, v text);`
	for name, sql := range map[string]string{
		"nothing":      plain,
		"outbound key": plain + `CREATE TABLE parent AS SELECT generate_series(1, 3) id; ALTER TABLE parent ADD UNIQUE (id); ALTER TABLE t ADD FOREIGN KEY (id) REFERENCES parent (id);`,
		"inbound key":  plain + `ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES t NOT VALID;`,
		"partitions":   `CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF t DEFAULT;`,
		"key to a partition": `CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF t DEFAULT;
			ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES part NOT VALID;`,
		"trigger": plain + `CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ASSERT EXISTS (TABLE t); RETURN NULL; END $$;
			CREATE TRIGGER f AFTER DELETE ON t EXECUTE FUNCTION f();`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, `CREATE TABLE child AS SELECT 1 AS id;`+sql+`INSERT INTO t VALUES (1, 'old'), (2, 'old'); CREATE VIEW seen AS TABLE t`)
			sees := olderSnapshot(s)
			const flags = "--table t --mode replace --partitions 1"
			s.load("a.csv", "id,v\n1,a\n3,c\n3,again\n", flags).Exits(exitFailed).Says("a.csv line 4")
			s.holds("seen", "(1,old) (2,old)")
			s.rejected(s.completes(s.again("a.csv", flags+" --max-rejects 1"), counts{Read: 3, Written: 2, Rejected: 1}), "4 unique")
			s.holds("seen", "(1,a) (3,c)")
			sees("seen", "old old")
		})
	}
}

// olderSnapshot begins a transaction that has its snapshot but no lock, and returns a check of the column v as it sees that.
func olderSnapshot(s site) func(table, want string) {
	reader := s.Connect()
	s.t.Cleanup(func() { reader.Close(context.Background()) })
	_, err := reader.Exec(s.t.Context(), "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
	rig.Must(s.t, err)
	return func(table, want string) {
		s.t.Helper()
		var got string
		rig.Must(s.t, reader.QueryRow(s.t.Context(), `SELECT coalesce(string_agg(v, ' '), '') FROM `+table).Scan(&got))
		if got != want {
			s.t.Errorf("an older snapshot sees %q in %s, want %q", got, table, want)
		}
	}
}

func TestUpsertOfOneKeyColumnFindsRepeats(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (id numeric, v text); INSERT INTO t VALUES (1, 'old')`)
	const flags = "--table t --mode upsert --key id"
	s.completes(s.load("once.csv", "id,v\n1,old\n2,a\n", flags), counts{Read: 2, Written: 2, New: 1, Unchanged: 1})
	s.completes(s.load("twice.csv", "id,v\n3.0,a\n1,b\n3,c\n", flags), counts{Read: 3, Written: 3, New: 1, Changed: 1})
	s.holds("t", "(1,b) (2,a) (3,c)")
}

// A table with nothing but a unique key is merged in a quicker way than the others, to the same effect.
func TestUpsertWhateverTheTableHas(t *testing.T) {
	const key = `ALTER TABLE t ADD PRIMARY KEY (id);`
	for name, sql := range map[string]string{
		"no index":        ``,
		"a key":           key,
		"a deferred key":  `ALTER TABLE t ADD UNIQUE (id) INITIALLY DEFERRED`,
		"a key to itself": key + `ALTER TABLE t ADD FOREIGN KEY (boss) REFERENCES t`,
		"a partial key":   `CREATE UNIQUE INDEX ON t (id) WHERE v = 'old'; INSERT INTO t (id, v) VALUES (2, 'other')`,
		"a wider key":     `ALTER TABLE t ADD UNIQUE (id, boss); INSERT INTO t (id, v) VALUES (2, 'other')`,
		"a second key":    key + `CREATE UNIQUE INDEX ON t (lower(v))`,
		"an heir":         key + `CREATE TABLE heir () INHERITS (t); INSERT INTO heir (id, v) VALUES (2, 'other')`,
		"no statistics":   key + `DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET track_counts = off', current_database()); END $$`,
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, `CREATE TABLE t (id int, v text DEFAULT 'none', boss int, size int GENERATED ALWAYS AS (length(v)) STORED);
				INSERT INTO t VALUES (1, 'same'), (2, 'old'), (3, 'kept');`+sql)
			const flags = "--table t --mode upsert --key id"
			s.completes(s.load("a.jsonl", `{"id":4,"v":"old"}
{"id":1,"v":"same"}
{"id":2,"v":"first"}
{"id":3,"boss":5}
{"id":2,"v":"twin"}
{"id":5}`, flags), counts{Read: 6, Written: 6, New: 2, Changed: 2, Unchanged: 1})
			s.completes(s.load("keys.csv", "id\n1\n", flags), counts{Read: 1, Written: 1, Unchanged: 1})
			s.holds("(SELECT DISTINCT * FROM t)", "(1,same,,4) (2,twin,,4) (3,kept,5,4) (4,old,,3) (5,none,,4)")
		})
	}
}

func TestUpsertCreatesATableUnderAPublicationOfAll(t *testing.T) {
	s := newSite(t, `CREATE PUBLICATION everything FOR ALL TABLES`)
	s.completes(s.load("a.csv", "id,v\n1,a\n1,b\n", "--table t --mode upsert --key id"), counts{Read: 2, Written: 2, New: 1})
	s.holds("t", "(1,b)")
	s.holds("(SELECT relreplident FROM pg_class WHERE oid = 't'::regclass)", "(d)")
}

// The writer holds a row that the merge must lock, and then asks for the table that the merge holds.
func TestUpsertOutlivesADeadlock(t *testing.T) {
	s := newSite(t, `CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);
		CREATE TABLE t (id int PRIMARY KEY, p int REFERENCES p); INSERT INTO t VALUES (1, NULL), (2, NULL)`)
	writer := s.Connect()
	defer writer.Close(t.Context())
	_, err := writer.Exec(t.Context(), `BEGIN; SET LOCAL deadlock_timeout = '1h'; SELECT FROM p FOR UPDATE`)
	rig.Must(t, err)
	proxied, proxy := s.Proxied()
	trap := proxy.Hold(rig.BeforeStatement, "MERGE", 0)
	run := site{proxied, t}.load("a.csv", "id,p\n1,1\n2,\n3,1\n4,\n5,1\n", "--table t --mode upsert --key id")
	trap.Await(run)
	written := make(chan error)
	go func() {
		_, err := writer.Exec(t.Context(), `INSERT INTO t VALUES (3, NULL), (4, NULL); COMMIT`)
		written <- err
	}()
	s.Await(`SELECT EXISTS (SELECT FROM pg_locks WHERE pid = $1 AND NOT granted)`, writer.PgConn().PID())
	trap.Release()
	rig.Must(t, <-written)
	s.completes(run, counts{Read: 5, Written: 5, New: 1, Changed: 2, Unchanged: 2})
	s.holds("t", "(1,1) (2,) (3,1) (4,) (5,1)")
}

func TestReplacingOurOwnTableWaitsForReaders(t *testing.T) {
	s := newSite(t, ``)
	s.completes(s.load("a.csv", "id\n1\n", "--table t"), all(1))
	reader := s.Connect()
	defer reader.Close(t.Context())
	_, err := reader.Exec(t.Context(), "BEGIN; SELECT FROM t")
	rig.Must(t, err)
	run := s.load("b.csv", "id\n2\n", "--table t --mode replace").Await("is in use by")
	s.holds("t", "(1)")
	_, err = reader.Exec(t.Context(), "COMMIT")
	rig.Must(t, err)
	s.completes(run, all(1))
	s.holds("t", "(2)")
}

func TestLastRecordWins(t *testing.T) {
	s := newSite(t, ``)
	table := map[int]int{}
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 4))
		last, want := map[int]int{}, counts{}
		for file := range 3 {
			n := 1 + random.IntN(150)
			want.Read += n
			s.Write(fmt.Sprintf("%d-%d.csv", seed, file), []byte("a,b,v\n"+numbered(n, func(int) string {
				key := random.IntN(40 + 10*int(seed))
				last[key] = random.IntN(3)
				return fmt.Sprintf("%d,%d,%d", key/7, key%7, last[key])
			})))
		}
		for key, v := range last {
			switch old, known := table[key]; {
			case !known:
				want.New++
			case old != v:
				want.Changed++
			default:
				want.Unchanged++
			}
		}
		maps.Copy(table, last)
		want.Written = want.Read
		s.completes(s.again(fmt.Sprintf("%d-*.csv", seed),
			fmt.Sprintf("--table t --mode upsert --key a,b --partitions %d --chunk-size %d", 1+random.IntN(12), 5+random.IntN(40))), want)
		var rows []string
		for _, key := range slices.Sorted(maps.Keys(table)) {
			rows = append(rows, fmt.Sprintf("(%d,%d,%d)", key/7, key%7, table[key]))
		}
		s.holds("t", strings.Join(rows, " "))
	}
}

func TestUpsertLeavesWhatARecordLacks(t *testing.T) {
	s := newSite(t, `CREATE TABLE t (n int GENERATED ALWAYS AS IDENTITY, id text UNIQUE, v text NOT NULL, state text DEFAULT 'new', doc json);
		INSERT INTO t (id, v, state, doc) VALUES ('a', 'old', 'kept', '[1]'), ('b', 'old', 'gone', '[2]'), ('c', 'old', 'same', '[3]')`)
	id := s.completes(s.load("a.jsonl", `{"id":"a","v":"new"}
{"id":"b","state":null}
{"id":"c","doc":[3]}
{"id":"d","v":"new"}
{"id":"e"}
{"v":"keyless"}`, "--table t --mode upsert --key ID --max-rejects 2"), counts{Read: 6, Written: 4, Rejected: 2, New: 1, Changed: 2, Unchanged: 1})
	s.rejected(id, `5 "v"`, "6 key")
	s.holds("(SELECT n, id, v, state, doc::text FROM t)", "(1,a,new,kept,[1]) (2,b,old,,[2]) (3,c,old,same,[3]) (4,d,new,new,)")
}

func TestReplacingOurOwnTableSparesAnOlderSnapshot(t *testing.T) {
	s := newSite(t, ``)
	s.completes(s.load("a.csv", "v\nold\n", "--table t"), all(1))
	sees := olderSnapshot(s)
	s.completes(s.load("b.csv", "v\nnew\n", "--table t --mode replace"), all(1))
	s.holds("t", "(new)")
	sees("t", "old")
}
