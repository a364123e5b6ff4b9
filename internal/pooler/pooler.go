// Package pooler copes with connection poolers such as PgBouncer, which may give each
// transaction another backend.
package pooler

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Between reports whether a pooler stands between conn and the server. It is known by
// the backend id that it makes up for its clients.
func Between(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var backend uint32
	err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeSimpleProtocol).Scan(&backend)
	return backend != conn.PgConn().PID(), err
}

// Suit makes connections fit for a pooler. They still work without one.
func Suit(conn *pgx.ConnConfig) {
	if conn.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		conn.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // which names no statement
	}
	// PgBouncer calls all its own errors protocol violations, though they mean that it has
	// no server for us just now, and then hangs up. Those of Postgres name a source file.
	keepOpen := conn.OnPgError
	conn.OnPgError = func(c *pgconn.PgConn, err *pgconn.PgError) bool {
		if err.Code == "08P01" && err.File == "" {
			err.Code = "08006" // connection failure
			return false
		}
		return keepOpen == nil || keepOpen(c, err)
	}
}
