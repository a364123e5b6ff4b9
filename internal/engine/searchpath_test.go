package engine

import (
	"log/slog"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/pgtest"
)

func TestRoleNamedLikeTheStateSchema(t *testing.T) {
	t.Parallel()
	// Roles belong to the server, so this one may be left from an earlier run.
	const createRole = `DO $$ BEGIN CREATE ROLE windrow LOGIN PASSWORD 'secret'; EXCEPTION WHEN duplicate_object OR unique_violation THEN END $$`
	const mayUsePublic = `GRANT CREATE ON SCHEMA public TO windrow;`
	for name, c := range map[string]struct{ setup, want string }{
		"at the first start":              {mayUsePublic, "public.kept public.made"},
		"with a schema of its own":        {mayUsePublic + `CREATE SCHEMA AUTHORIZATION windrow; CREATE TABLE windrow.kept (); ALTER TABLE windrow.kept OWNER TO windrow`, "windrow.kept windrow.made"},
		"with no other schema to work in": {"", "windrow.kept windrow.made"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, admin := t.Context(), pgtest.Pool(t)
			config, err := pgxpool.ParseConfig(admin.Config().ConnString())
			if err != nil {
				t.Fatal(err)
			}
			config.ConnConfig.User, config.ConnConfig.Password = "windrow", "secret"
			for _, sql := range []string{createRole, `GRANT CREATE ON DATABASE "` + config.ConnConfig.Database + `" TO windrow`, c.setup} {
				if _, err := admin.Exec(ctx, sql); err != nil {
					t.Fatal(err)
				}
			}
			// Each start must give a name the same table, whatever the one before has made.
			for _, sql := range []string{"", `CREATE TABLE IF NOT EXISTS windrow.made ()`, ""} {
				e, err := Open(ctx, Config{Database: config, Log: slog.Default()})
				if err != nil {
					t.Fatal(err)
				}
				t.Cleanup(e.Close)
				if _, err := e.Store.Pool().Exec(ctx, `RESET ALL; CREATE TABLE IF NOT EXISTS kept (); CREATE TABLE IF NOT EXISTS made ();`+sql); err != nil {
					t.Fatal(err)
				}
				var got string
				err = e.Store.Pool().QueryRow(ctx, `SELECT string_agg(relnamespace::regnamespace || '.' || relname, ' ' ORDER BY relname)
					FROM pg_class WHERE oid IN ('kept'::regclass, 'made'::regclass)`).Scan(&got)
				if err != nil || got != c.want {
					t.Errorf("the names lead to %q (%v), want %q", got, err, c.want)
				}
			}
		})
	}
}
