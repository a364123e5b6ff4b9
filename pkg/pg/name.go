// Package pg reads and writes Postgres tables in steps.
//
// Tables are named as in SQL: orders, sales.orders or "Orders". [Name] quotes a
// name that comes from a user.
package pg

import "github.com/jackc/pgx/v5"

// Name returns the SQL name of a table, whatever characters its parts hold. With
// no schema the search path decides.
func Name(schema, table string) string {
	if schema == "" {
		return quote(table)
	}
	return pgx.Identifier{schema, table}.Sanitize()
}

func quote(identifier string) string { return pgx.Identifier{identifier}.Sanitize() }
