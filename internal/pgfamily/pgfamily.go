// Package pgfamily finds the partitions and heirs of a table.
package pgfamily

// With begins a query in which family holds the oids of the table named $1, and of those whose rows a DELETE from it removes too.
const With = `WITH RECURSIVE family(oid) AS (
	SELECT $1::text::regclass::oid UNION SELECT inhrelid FROM pg_inherits JOIN family ON inhparent = family.oid)`
