package pg

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/pkg/step"
)

// target is the table of a writer.
type target struct {
	relation
	table  string // as the job names it
	env    *step.Env
	pinned bool // there is no need for a pin

	bareName      string // with no schema or quotes
	insertOnly    bool   // COPY is not allowed
	deferrable    bool   // some constraint may wait for the commit
	selfReferring bool   // it has a foreign key to itself, or within its tree of partitions
	textOnly      bool   // some column's type has no binary form, not even for a NULL
}

// Open refuses if a table is no longer the one to which an unfinished step has committed
// rows. That goes for the other steps too: the run must start over, which would double ours.
func (t *target) Open(ctx context.Context, env *step.Env, _ step.None) (err error) {
	t.env = env
	if t.relation, err = find(ctx, env, env.DB, t.table); err != nil {
		return err
	}
	if _, t.pinned = env.Engine.Staged(flow.StageTable, t.table); t.pinned {
		return nil // the manager watches over staging tables
	}
	pins, err := env.Engine.OpenNotes(ctx, pinPrefix)
	for key, mark := range pins {
		now := t.relation
		if key == t.noteKey() {
			t.pinned = true
		} else {
			_, table, _ := strings.Cut(key, "/"+pinPrefix)
			if now, err = lookUp(ctx, env.DB, table); err != nil {
				return err
			}
		}
		// A partition may have been added since, but none may have gone.
		files := strings.Fields(now.mark)
		if slices.ContainsFunc(strings.Fields(mark), func(file string) bool { return !slices.Contains(files, file) }) {
			return step.Hint(fmt.Errorf("table %s was dropped, truncated or rewritten after this run wrote to it, so the run cannot go on from its checkpoint", now.name),
				"remove any rows that are left of this run, in every table that it writes; then run the same command with --again")
		}
	}
	return err
}

const pinPrefix = "table "

// inspect learns how the table must be written, and gives columns their types.
func (t *target) inspect(ctx context.Context, db querier, columns []column) error {
	names := make([]string, len(columns))
	for i, c := range columns {
		if names[i] = c.name; slices.Contains(names[:i], c.name) {
			return fmt.Errorf("column %q of %s is written twice in a row", c.name, t.table)
		}
	}
	var oids []uint32
	var generated []string
	err := db.QueryRow(ctx, `
		WITH RECURSIVE typed AS (
			SELECT n, atttypid AS type FROM unnest($2::text[]) WITH ORDINALITY AS wanted(name, n)
			LEFT JOIN pg_attribute ON attrelid = $1 AND attname = wanted.name AND attnum > 0
			UNION ALL SELECT n, typbasetype FROM typed JOIN pg_type ON oid = type AND typtype = 'd')
		SELECT ARRAY(SELECT CASE typtype WHEN 'e' THEN 'text'::regtype::oid ELSE coalesce(type, 0) END
				FROM typed LEFT JOIN pg_type ON oid = type WHERE typtype IS DISTINCT FROM 'd' ORDER BY n),
			ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = $1 AND attname = ANY($2) AND attgenerated <> ''),
			relname::text, row_security_active($1) OR relkind = 'v',
			relkind = 'v' OR EXISTS (SELECT FROM pg_trigger WHERE tgdeferrable AND (tgrelid = $1 OR tgrelid IN (SELECT relid FROM pg_partition_tree($1)))),
			EXISTS (SELECT FROM pg_constraint WHERE conrelid = ANY($1::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree($1)))
				AND (confrelid = $1 OR pg_partition_root(confrelid) = pg_partition_root($1))),
			EXISTS (SELECT FROM typed JOIN pg_type ON oid = type WHERE typreceive = 0)
		FROM pg_class WHERE oid = $1::oid`, t.oid, names).Scan(&oids, &generated, &t.bareName, &t.insertOnly, &t.deferrable, &t.selfReferring, &t.textOnly)
	if err != nil {
		return fmt.Errorf("look up the columns of %s: %w", t.table, flow.FromDB(err))
	}
	if len(generated) > 0 {
		return step.Hint(fmt.Errorf("column %q of %s is generated, so it cannot be written", generated[0], t.table),
			"leave that column out: Postgres computes it")
	}
	for i, oid := range oids {
		if columns[i].oid = oid; oid == 0 {
			return fmt.Errorf("table %s has no column %q", t.table, names[i])
		}
	}
	return nil
}

// pin records, with the rows, which table they went to.
func (t *target) pin(ctx context.Context, tx pgx.Tx) (err error) {
	if !t.pinned {
		t.pinned, err = t.env.Engine.KeepNote(ctx, tx, t.noteKey(), t.mark)
	}
	return err
}

func (t *target) noteKey() string       { return t.env.Step + "/" + pinPrefix + t.table }
func (t *target) Checkpoint() step.None { return step.None{} }
func (t *target) Close() error          { return nil }
