package repo

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/flow"
)

// A released migration never changes; a change is a new file with the next number.
//
//go:embed migrations/*.sql
var migrationFiles embed.FS

// migrations returns the SQL of each version, which also records that version.
func migrations(schema string) ([]string, error) {
	names, err := fs.Glob(migrationFiles, "migrations/*.sql")
	scripts := make([]string, len(names))
	for i, name := range names {
		text, err := migrationFiles.ReadFile(name)
		if err != nil {
			return nil, err
		}
		script := fmt.Sprintf("%s\nINSERT INTO wr.migration (version) VALUES (%d);\n", text, i+1)
		if i == 0 {
			script = `CREATE TABLE wr.migration (
    version    integer CONSTRAINT windrow_migration_pkey PRIMARY KEY,
    applied_at timestamptz NOT NULL DEFAULT now()
);

` + script
		}
		scripts[i] = strings.ReplaceAll(script, "wr.", tablePrefix(schema))
	}
	return scripts, err
}

// Script returns the SQL that takes the state in schema from the given version, 0
// for none, to the current one. It is for people who apply migrations themselves.
func Script(schema string, from int) (string, error) {
	scripts, err := migrations(schema)
	if err != nil {
		return "", err
	}
	if from < 0 || from > len(scripts) {
		return "", fmt.Errorf("there is no state version %d; the newest is %d", from, len(scripts))
	}
	scripts = scripts[from:]
	if from == 0 {
		scripts[0] = "CREATE SCHEMA IF NOT EXISTS " + pgx.Identifier{schema}.Sanitize() + ";\n\n" + scripts[0]
	}
	return "BEGIN;\n\n" + strings.Join(scripts, "\n") + "\nCOMMIT;\n", nil
}

// Version returns the version of the stored state; 0 if there is none.
func (s *Store) Version(ctx context.Context) (int, error) { return s.version(ctx, s.pool) }

func (s *Store) version(ctx context.Context, db querier) (int, error) {
	// pg_tables, unlike to_regclass, is sure to show what another process has just made.
	tables, err := query(ctx, s, db, pgx.RowTo[string],
		`SELECT tablename::text FROM pg_tables WHERE schemaname = $1 AND tablename = 'windrow_migration'`, s.schema)
	if err != nil || len(tables) == 0 {
		return 0, err
	}
	versions, err := query(ctx, s, db, pgx.RowTo[int], `SELECT coalesce(max(version), 0) FROM wr.migration`)
	if err != nil {
		return 0, err
	}
	return versions[0], nil
}

func (s *Store) migrate(ctx context.Context) error {
	scripts, err := migrations(s.schema)
	if err != nil {
		return err
	}
	version, err := s.version(ctx, s.pool)
	if err == nil && version < len(scripts) {
		err = s.transact(ctx, "migrate", func(tx Tx) error { return tx.apply(ctx, scripts) })
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == "42501" {
		return flow.Hint(fmt.Errorf("this database role cannot keep its state in the schema %q: %s", s.schema, pgErr.Message),
			"name an existing schema in which it may create tables, with --state-schema; or have the output of 'manager migrate --print' applied")
	}
	if err != nil {
		return fmt.Errorf("prepare the state in the schema %q: %w", s.schema, err)
	}
	if version > len(scripts) {
		return flow.Hint(fmt.Errorf("the state in the schema %q is of version %d, and this build knows only %d", s.schema, version, len(scripts)),
			"use a newer build of Windrow")
	}
	return nil
}

// SchemaComment tells a schema that was made for the state from one that was there before.
const SchemaComment = "Made by Windrow for its state"

// apply runs what is still missing once it is this process's turn.
func (tx Tx) apply(ctx context.Context, scripts []string) error {
	if err := tx.takeTurn(ctx, "windrow schema"); err != nil {
		return err
	}
	s := tx.store
	version, err := s.version(ctx, tx)
	if err != nil {
		return err
	}
	// Even IF NOT EXISTS needs the right to create schemas.
	schemas, err := query(ctx, s, tx, pgx.RowTo[uint32], `SELECT oid FROM pg_namespace WHERE nspname = $1`, s.schema)
	if err == nil && len(schemas) == 0 {
		_, err = tx.Exec(ctx, fmt.Sprintf("CREATE SCHEMA %s; COMMENT ON SCHEMA %[1]s IS '%s'", pgx.Identifier{s.schema}.Sanitize(), SchemaComment))
	}
	for ; err == nil && version < len(scripts); version++ {
		_, err = tx.Exec(ctx, scripts[version])
	}
	return err
}

// takeTurn waits until no other process is in a transaction of the same purpose.
// One that freezes in its turn loses it after a few seconds.
func (tx Tx) takeTurn(ctx context.Context, purpose string) error {
	return tx.exec(ctx, `SELECT set_config('idle_in_transaction_session_timeout', '5s', true), pg_advisory_xact_lock(hashtext($1), hashtext($2))`,
		purpose, tx.store.schema)
}
