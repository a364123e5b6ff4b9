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
// they went before. The path stays as it is if somebody else made the schema, or if the role
// may create tables nowhere else. It must not depend on which tables exist: a job that makes
// one would then change what a name means to the next run.
func pathAroundState(ctx context.Context, conn *pgx.Conn) (path string, err error) {
	if conn.Config().User != repo.DefaultSchema {
		return "", nil
	}
	err = conn.QueryRow(ctx, `
		SELECT rest || ', "$user"'
		FROM substring(current_setting('search_path') FROM '^"\$user", *(.+)') AS rest
		WHERE rest IS NOT NULL AND has_schema_privilege((array_remove(current_schemas(false), $1))[1], 'CREATE') AND NOT EXISTS (
			SELECT FROM pg_namespace WHERE nspname = $1 AND obj_description(oid, 'pg_namespace') IS DISTINCT FROM $2)`,
		repo.DefaultSchema, repo.SchemaComment).Scan(&path)
	if errors.Is(err, pgx.ErrNoRows) {
		return "", nil
	}
	return path, err
}
