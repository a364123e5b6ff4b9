package load

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

const (
	swappable = `CREATE TABLE t (id int CONSTRAINT own_name PRIMARY KEY, v text, tags text[]); INSERT INTO t VALUES (1, 'old');`
	oidOfT    = `SELECT 't'::regclass::oid`
	largeRows = 1500
)

// largeCSV has enough rows for a swap to be worthwhile.
func largeCSV() string {
	return "id,v\n" + numbered(largeRows, func(i int) string { return fmt.Sprint(i, ",", strings.Repeat("new", 300)) })
}

// replaceLarge replaces the rows of t, and reports whether it did so by a swap.
func (s site) replaceLarge() (swapped bool) {
	s.t.Helper()
	before := rig.Value[uint32](s.Site, oidOfT)
	s.completes(s.load("a.csv", largeCSV(), "--table t --mode replace"), all(largeRows))
	s.holds("(SELECT count(DISTINCT id), count(*), max(left(v, 3)) FROM t)", fmt.Sprintf("(%d,%[1]d,new)", largeRows))
	return rig.Value[uint32](s.Site, oidOfT) != before
}

// definitions is pg_dump's account of the database, which owes nothing to our own.
func (s site) definitions() string {
	s.t.Helper()
	if _, err := exec.LookPath("pg_dump"); err != nil {
		s.t.Skip("needs pg_dump")
	}
	dump, err := exec.CommandContext(s.t.Context(), "pg_dump", "--schema-only", "--exclude-schema=windrow", s.DatabaseURL).Output()
	rig.Must(s.t, err)
	return regexp.MustCompile(`(?m)^\\.*$`).ReplaceAllString(string(dump), "") // psql's commands hold a random key
}

func newRole(s site) string {
	name := "role_" + strings.ToLower(rand.Text())
	s.Exec(fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD '%[1]s'`, name))
	return name
}

// as returns the site as a role from newRole has it.
func (s site) as(role string) site {
	address, err := url.Parse(s.DatabaseURL)
	rig.Must(s.t, err)
	address.User = url.UserPassword(role, role)
	s.DatabaseURL = address.String()
	return s
}

func TestReplaceKeepsEveryDefinition(t *testing.T) {
	t.Parallel()
	const trigger = `CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';`
	for name, c := range map[string]struct {
		sql     string
		swapped bool
	}{
		"a key": {"", true},
		"all that is carried over": {`
			ALTER TABLE t ADD gone int, ADD twice int GENERATED ALWAYS AS (2 * id) STORED, ADD state text COLLATE "C" NOT NULL DEFAULT 'it''s',
				ADD CONSTRAINT positive CHECK (id > 0), ADD CONSTRAINT "Late one" UNIQUE (twice) DEFERRABLE, ADD EXCLUDE (id WITH =),
				ALTER v SET STORAGE external, SET (fillfactor = 80, autovacuum_vacuum_scale_factor = 0.01), OWNER TO ROLE;
			ALTER TABLE t DROP gone;
			CREATE INDEX "by ON v" ON t (lower(v) DESC) INCLUDE (id) WITH (fillfactor = 50) WHERE id > 5; CREATE INDEX ON t USING gin (tags);
			CREATE INDEX twin ON t (state); CREATE INDEX other_twin ON t (state); CREATE UNIQUE INDEX lone ON t (id, state);
			COMMENT ON TABLE t IS 'it''s \ mine'; COMMENT ON COLUMN t.v IS 'v'; COMMENT ON CONSTRAINT positive ON t IS 'c'; COMMENT ON INDEX lone IS 'i';
			GRANT SELECT ON t TO PUBLIC; GRANT INSERT, UPDATE ON t TO pg_monitor WITH GRANT OPTION`, true},

		"a view":                {`CREATE VIEW w AS SELECT FROM t`, false},
		"a use of its type":     {`CREATE TABLE other (many t[])`, false},
		"an inbound key":        {`CREATE TABLE child (id int REFERENCES t)`, false},
		"a key to itself":       {`ALTER TABLE t ADD boss int REFERENCES t`, false},
		"an heir":               {`CREATE TABLE heir () INHERITS (t)`, false},
		"a parent":              {`CREATE TABLE whole (LIKE t) PARTITION BY RANGE (id); ALTER TABLE whole ATTACH PARTITION t DEFAULT`, false},
		"a trigger":             {trigger + `CREATE TRIGGER f AFTER DELETE ON t EXECUTE FUNCTION f()`, false},
		"a policy":              {`CREATE POLICY p ON t USING (true)`, false},
		"a publication":         {`CREATE PUBLICATION p FOR TABLE t`, false},
		"an identity":           {`ALTER TABLE t ADD n int GENERATED ALWAYS AS IDENTITY`, false},
		"statistics":            {`CREATE STATISTICS s ON id, v FROM t`, false},
		"a column's option":     {`ALTER TABLE t ALTER v SET (n_distinct = 5)`, false},
		"a column's grant":      {`GRANT SELECT (v) ON t TO PUBLIC`, false},
		"default privileges":    {`ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO PUBLIC`, false},
		"no autovacuum":         {`ALTER TABLE t SET (autovacuum_enabled = false)`, false},
		"no log":                {`ALTER TABLE t SET UNLOGGED`, false},
		"a clustering":          {`ALTER TABLE t CLUSTER ON own_name`, false},
		"an unchecked check":    {`ALTER TABLE t ADD CHECK (id > 0) NOT VALID`, false},
		"a stored oid":          {`CREATE TABLE config AS SELECT 't'::regclass AS watched`, false},
		"a plain oid":           {`CREATE TABLE config AS SELECT 't'::regclass::oid AS watched`, false},
		"its type's oid":        {`CREATE TABLE config AS SELECT ARRAY['t'::regtype] AS watched`, false},
		"an oid deep in a type": {`CREATE DOMAIN rel AS regclass; CREATE TYPE pair AS (n int, rels rel[]); CREATE TABLE config (watched pair)`, false},
		"a view of oids":        {`CREATE VIEW tables AS SELECT oid, oid::regclass AS name FROM pg_class`, true},
		"a use of its index":    {`CREATE VIEW w AS SELECT pg_relation_size('own_name')`, false},
		"a function's body":     {`CREATE FUNCTION f() RETURNS bigint RETURN (SELECT count(*) FROM t)`, false},
		"a rule":                {`CREATE RULE r AS ON UPDATE TO t DO INSTEAD NOTHING`, false},
		"an extension":          {`ALTER EXTENSION plpgsql ADD TABLE t`, false},
		"a replica identity":    {`ALTER TABLE t REPLICA IDENTITY USING INDEX own_name`, false},
		"a statistics target":   {`ALTER TABLE t ALTER v SET STATISTICS 7`, false},
		"an index's target":     {`CREATE INDEX i ON t (lower(v)); ALTER INDEX i ALTER 1 SET STATISTICS 7`, false},
		"a toast option":        {`ALTER TABLE t SET (toast.autovacuum_enabled = false)`, false},
		"a revoked right":       {`REVOKE TRUNCATE ON t FROM CURRENT_USER`, false},
		"an event trigger":      {`CREATE FUNCTION f() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN END'; CREATE EVENT TRIGGER f ON sql_drop EXECUTE FUNCTION f()`, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, swappable)
			s.Exec(strings.Replace(c.sql, "ROLE", newRole(s), 1))
			before := s.definitions()
			if swapped := s.replaceLarge(); swapped != c.swapped {
				t.Errorf("swapped = %v", swapped)
			}
			if after := s.definitions(); after != before {
				t.Errorf("the definitions were\n%s\nand are\n%s", before, after)
			}
			s.holds("(SELECT cardinality(histogram_bounds) FROM pg_stats WHERE tablename = 't' AND attname = 'id' AND NOT inherited)", "(101)")
		})
	}
}

func TestReplaceSwapsNothingUnderAReader(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]string{
		"with a lock":                "SELECT FROM t",
		"with only a snapshot":       "SELECT",
		"with only a predicate lock": "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SAVEPOINT s; SELECT FROM t; ROLLBACK TO s",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, swappable)
			reader := s.Connect()
			defer reader.Close(t.Context())
			_, err := reader.Exec(t.Context(), "BEGIN ISOLATION LEVEL REPEATABLE READ;"+first)
			rig.Must(t, err)
			s.replaceLarge()
			_, err = reader.Exec(t.Context(), `DO $$ BEGIN ASSERT (SELECT string_agg(v, '') FROM t) = 'old'; END $$`)
			rig.Must(t, err)
		})
	}
}

// The index is built after the first look for readers, and waits there until one has come.
func TestReplaceGivesWayToALateReader(t *testing.T) {
	s := newSite(t, swappable+`
		CREATE FUNCTION held(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); RETURN id; END';
		CREATE INDEX ON t (held(id))`)
	reader := s.Connect()
	defer reader.Close(t.Context())
	_, err := reader.Exec(t.Context(), "SELECT pg_advisory_lock(7)")
	rig.Must(t, err)
	before := s.definitions()
	run := s.load("a.csv", largeCSV(), "--table t --mode replace")
	s.Await(`SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory' AND query LIKE 'CREATE INDEX%')`)
	_, err = reader.Exec(t.Context(), "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM t; SELECT pg_advisory_unlock(7)")
	rig.Must(t, err)
	s.completes(run.Exits(0).Says("is using it"), all(largeRows))
	_, err = reader.Exec(t.Context(), `DO $$ BEGIN ASSERT (SELECT string_agg(v, '') FROM t) = 'old'; END $$; COMMIT`)
	rig.Must(t, err)
	s.holds("(SELECT count(*) FROM t)", fmt.Sprintf("(%d)", largeRows))
	if after := s.definitions(); after != before {
		t.Errorf("the definitions were\n%s\nand are\n%s", before, after)
	}
}

func TestOnlyItsOwnerSwapsATable(t *testing.T) {
	t.Parallel()
	for grant, swapped := range map[string]bool{"GRANT ALL ON t TO ": false, "ALTER TABLE t OWNER TO ": true} {
		t.Run(grant, func(t *testing.T) {
			s := newSite(t, swappable)
			role := newRole(s)
			s.Exec(grant + role + `; GRANT CREATE ON SCHEMA public TO ` + role + `; CREATE SCHEMA windrow AUTHORIZATION ` + role)
			if got := s.as(role).replaceLarge(); got != swapped {
				t.Errorf("swapped = %v", got)
			}
		})
	}
}

// Each of these concerns a whole server, so the test has its own.
func TestReplaceSwapsNothingWhereAStandbyMayBe(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	s := site{rig.Bare(t), t}
	s.DatabaseURL = server.URL
	s.Exec(swappable)
	expect := func(state string, want bool) {
		t.Helper()
		before := rig.Value[uint32](s.Site, oidOfT)
		s.completes(s.load("a.csv", largeCSV(), "--table t --mode replace --again"), all(largeRows))
		if swapped := rig.Value[uint32](s.Site, oidOfT) != before; swapped != want {
			t.Errorf("with %s, swapped = %v", state, swapped)
		}
	}
	for _, c := range []struct{ do, undo string }{
		{`SELECT pg_create_physical_replication_slot('s')`, `SELECT pg_drop_replication_slot('s')`},
		{`CREATE ROLE standby REPLICATION`, `DROP ROLE standby`},
	} {
		s.Exec(c.do)
		expect(c.do, false)
		s.Exec(c.undo)
	}

	config, err := pgconn.ParseConfig(server.URL)
	rig.Must(t, err)
	config.RuntimeParams["replication"] = "database"
	sender, err := pgconn.ConnectConfig(t.Context(), config)
	rig.Must(t, err)
	expect("a WAL sender", false)
	rig.Must(t, sender.Close(t.Context()))

	for _, setting := range []string{"SET archive_mode = on", "SET wal_keep_size = '1GB'", "RESET ALL"} {
		s.Exec("ALTER SYSTEM RESET ALL")
		s.Exec("ALTER SYSTEM " + setting)
		server.Stop(t)
		server.Start(t)
		expect(setting, setting == "RESET ALL")
	}
}

// These statements need no lock on the table that a replace has taken by then.
func TestReplaceKeepsWhatIsAddedAtTheLastMoment(t *testing.T) {
	t.Parallel()
	for way, last := range map[string]string{"rename": "ACCESS EXCLUSIVE", "swap": `'5s'; LOCK`} {
		for _, sql := range []string{`GRANT SELECT ON t TO PUBLIC`, `GRANT SELECT (v) ON t TO PUBLIC`, `CREATE VIEW w AS TABLE t`, `COMMENT ON TYPE t IS 'mine'`} {
			t.Run(way+"/"+sql, func(t *testing.T) {
				s := newSite(t, map[string]string{"swap": swappable}[way])
				if way == "rename" {
					s.completes(s.load("first.csv", "id,v\n1,old\n", "--table t"), all(1))
				}
				proxied, proxy := s.Proxied()
				trap := proxy.Hold(rig.BeforeStatement, last, 0)
				run := site{proxied, t}.load("a.csv", largeCSV(), "--table t --mode replace")
				trap.Await(run)
				s.Exec(sql)
				const added = `SELECT ROW(relacl, attacl, to_regclass('w'), obj_description(reltype, 'pg_type'))::text
					FROM pg_class JOIN pg_attribute ON attrelid = oid WHERE oid = 't'::regclass AND attname = 'v'`
				before := rig.Value[string](s.Site, added)
				trap.Release()
				s.completes(run, all(largeRows))
				s.holds("(SELECT count(*) FROM t)", fmt.Sprintf("(%d)", largeRows))
				if after := rig.Value[string](s.Site, added); after != before {
					t.Errorf("it had %s, and has %s", before, after)
				}
			})
		}
	}
}

func TestASwapThatIsKilledLeavesTheTableAndResumes(t *testing.T) {
	t.Parallel()
	for _, statement := range []string{"CREATE INDEX ON", "DROP TABLE", "SET spent = true WHERE instance_id"} {
		t.Run(statement, func(t *testing.T) {
			s := newSite(t, swappable+`CREATE INDEX ON t (v)`)
			before := s.definitions()
			proxied, proxy := s.Proxied()
			trap := proxy.Hold(rig.BeforeStatement, statement, 0)
			run := site{proxied, t}.load("a.csv", largeCSV(), "--table t --mode replace")
			trap.Await(run)
			run.Kill()
			trap.Cut()
			s.holds("t", "(1,old,)")
			s.again("a.csv", "--table t --mode replace").Exits(0)
			s.holds("(SELECT count(*) FROM t)", fmt.Sprintf("(%d)", largeRows))
			if after := s.definitions(); after != before {
				t.Errorf("the definitions were\n%s\nand are\n%s", before, after)
			}
		})
	}
}

func TestPreparedStatementsOutliveASwap(t *testing.T) {
	s := newSite(t, swappable+`CREATE FUNCTION f() RETURNS int LANGUAGE plpgsql AS 'DECLARE r t; BEGIN SELECT * INTO r FROM t ORDER BY id DESC; RETURN r.id; END'`)
	client := s.Connect()
	defer client.Close(t.Context())
	_, err := client.Exec(t.Context(), `PREPARE put(int) AS INSERT INTO t VALUES ($1) ON CONFLICT ON CONSTRAINT own_name DO NOTHING; EXECUTE put(1); SELECT f()`)
	rig.Must(t, err)
	if !s.replaceLarge() {
		t.Error("not swapped")
	}
	_, err = client.Exec(t.Context(), `EXECUTE put(1); EXECUTE put(9999); DO $$ BEGIN ASSERT f() = 9999; END $$`)
	rig.Must(t, err)
}
