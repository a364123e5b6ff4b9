package pg

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
)

// shape is all that the catalogs say about a table, but for its rows, its name and those of its indexes.
type shape struct {
	table   string
	indexes []index // in the order of their shapes
}

type index struct {
	Name    string // quoted
	Shape   string
	Rebuild string // what follows CREATE INDEX ON table, if that alone makes the like of it
}

// Rows of the catalogs are taken whole, less the columns that are known not to matter,
// so that whatever a later Postgres adds counts as a difference.
const (
	tableShapes = `
		SELECT ROW(
			to_jsonb(c) - '{oid, relname, reltype, relfilenode, reltoastrelid, relpages, reltuples, relallvisible, relallfrozen, relfrozenxid,
				relminmxid, relnatts, relhasindex, relhasrules, relhastriggers, relhassubclass, relacl, reloptions}'::text[],
			ARRAY(SELECT unnest(coalesce(relacl, acldefault('r', relowner)))::text ORDER BY 1),
			ARRAY(SELECT o FROM unnest(reloptions) o WHERE (n, o) <> (2, 'autovacuum_enabled=false') ORDER BY 1),
			(SELECT reloptions FROM pg_class WHERE oid = c.reltoastrelid), typacl, obj_description(reltype, 'pg_type'),
			ARRAY(SELECT ROW(to_jsonb(a) - '{attrelid, attnum, attndims, attnotnull, atthasmissing, attmissingval}'::text[], $2 AND attnotnull,
					col_description(c.oid, attnum), (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid AND adnum = attnum))
				FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
			ARRAY(SELECT ROW(CASE WHEN $2 AND conindid = 0 THEN conname END, pg_get_constraintdef(oid), obj_description(oid, 'pg_constraint'))::text
				FROM pg_constraint WHERE conrelid = c.oid AND ($2 OR contype <> 'n') ORDER BY 1),
			ARRAY(SELECT ROW(refclassid, refobjid, deptype) FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid ORDER BY 1),
			ARRAY(SELECT ROW(classid, deptype) FROM (VALUES (c.tableoid, c.oid), (t.tableoid, t.oid), (t.tableoid, typarray)) AS own(class, id)
				JOIN pg_depend ON refclassid = class AND refobjid = id
				WHERE (classid, objid) NOT IN (SELECT c.tableoid, c.reltoastrelid
					UNION ALL SELECT c.tableoid, indexrelid FROM pg_index WHERE indrelid = c.oid
					UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE conrelid = c.oid) ORDER BY 1),
			ARRAY(SELECT ROW(objsubid, provider, label) FROM pg_seclabel WHERE objoid = c.oid AND classoid = c.tableoid ORDER BY 1),
			ARRAY(SELECT srsubid FROM pg_subscription_rel WHERE srrelid = c.oid))::text
		FROM unnest($1::text[]::regclass[]) WITH ORDINALITY AS wanted(id, n) JOIN pg_class c ON c.oid = wanted.id JOIN pg_type t ON t.oid = reltype
		ORDER BY n`

	indexShapes = `
		SELECT quote_ident(c.relname), ROW(definition, c.reltablespace, comment, pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint'),
				to_jsonb(i) - '{indexrelid, indrelid, indkey, indexprs, indpred, indcheckxmin}'::text[],
				ARRAY(SELECT attstattarget FROM pg_attribute WHERE attrelid = c.oid ORDER BY attnum),
				ARRAY(SELECT refobjid FROM pg_depend WHERE classid = c.tableoid AND objid = c.oid AND deptype = 'x'))::text,
			CASE WHEN indisvalid AND NOT (indisunique OR indisexclusion OR indisclustered) AND c.reltablespace = 0 AND comment IS NULL THEN definition ELSE '' END
		FROM pg_index i JOIN pg_class c ON c.oid = indexrelid JOIN pg_class t ON t.oid = indrelid
			LEFT JOIN pg_constraint k ON conrelid = indrelid AND conindid = indexrelid AND contype <> 'f',
			obj_description(c.oid, 'pg_class') AS comment,
			substr(pg_get_indexdef(c.oid), 1 + length(
				format('CREATE %sINDEX %I ON %s.%I ', CASE WHEN indisunique THEN 'UNIQUE ' END, c.relname, t.relnamespace::regnamespace, t.relname))) AS definition
		WHERE indrelid = $1::text::regclass ORDER BY 2`
)

// shapesOf describes a table and its staging table. If a job has defined the latter, they need
// not be exact: the names of constraints, and which columns may be NULL, are the job's to say.
func shapesOf(ctx context.Context, tx pgx.Tx, table, staging string, exact bool) (old, staged shape, err error) {
	names := []string{table, staging}
	tables, err := collect[string](ctx, tx, tableShapes, names, exact)
	var shapes [2]shape
	for i := 0; i < len(tables) && err == nil; i++ {
		rows, _ := tx.Query(ctx, indexShapes, names[i]) // CollectRows reports the error
		shapes[i].table = tables[i]
		shapes[i].indexes, err = pgx.CollectRows(rows, pgx.RowToStructByPos[index])
	}
	return shapes[0], shapes[1], flow.FromDB(err)
}

// equal reports whether dropping one table for the other would lose nothing but rows: no view,
// key, index, trigger, policy, publication, grant, column, setting or comment on a part of it.
func (s shape) equal(other shape) bool {
	return s.table == other.table && slices.EqualFunc(s.indexes, other.indexes, func(a, b index) bool { return a.Shape == b.Shape })
}

// indexesBeyond returns the indexes of s that other lacks.
func (s shape) indexesBeyond(other shape) []index {
	beyond := slices.Clone(s.indexes)
	for _, theirs := range other.indexes {
		if i := slices.IndexFunc(beyond, func(ours index) bool { return ours.Shape == theirs.Shape }); i >= 0 {
			beyond = slices.Delete(beyond, i, i+1)
		}
	}
	return beyond
}
