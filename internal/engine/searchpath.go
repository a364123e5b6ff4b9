package engine

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/pkg/repo"
)

// pathAroundState returns the search path that conn should have, or "" if its own will do.
//
// The usual path begins with "$user", so for a role that is named like the state schema,
// making that schema would change where its new tables go. With "$user" last they go where
// they went before, and those in the state schema are still found. The path stays as it is
// if the role may create tables nowhere else, or if a name would come to mean another table.
func pathAroundState(ctx context.Context, conn *pgx.Conn) (path string, err error) {
	if conn.Config().User != repo.DefaultSchema {
		return "", nil
	}
	err = conn.QueryRow(ctx, `
		SELECT rest || ', "$user"'
		FROM substring(current_setting('search_path') FROM '^"\$user", *(.+)') AS rest, array_remove(current_schemas(false), $1) AS others
		WHERE rest IS NOT NULL AND has_schema_privilege(others[1], 'CREATE') AND NOT EXISTS (
			SELECT FROM pg_class own JOIN pg_class other USING (relname) JOIN pg_namespace n ON n.oid = other.relnamespace
			WHERE own.relnamespace = to_regnamespace($1::text) AND n.nspname = ANY(others))`, repo.DefaultSchema).Scan(&path)
	if errors.Is(err, pgx.ErrNoRows) {
		return "", nil
	}
	return path, err
}
