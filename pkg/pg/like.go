package pg

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
)

// stagingColumns returns the definition of d's staging table. One that copies an
// existing table gets its constraints, so that single rows are refused as they are
// written, unless a trigger may yet mend them.
func (d destination) stagingColumns(ctx context.Context, tx pgx.Tx) (string, error) {
	if d.Columns != "" {
		return d.Columns, nil
	}
	old, err := lookUp(ctx, tx, d.sqlName)
	if errors.Is(err, errNoTable) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	like := "LIKE " + old.name + " INCLUDING DEFAULTS INCLUDING GENERATED INCLUDING STORAGE INCLUDING COMPRESSION INCLUDING COMMENTS"
	mended, err := collect[bool](ctx, tx, "SELECT "+mendsRows, old.name)
	if err == nil && !mended[0] {
		like += " INCLUDING CONSTRAINTS INCLUDING INDEXES"
	}
	return like, err
}

// mendsRows is true if the table $1 has a trigger BEFORE INSERT FOR EACH ROW.
const mendsRows = `EXISTS (SELECT FROM pg_trigger WHERE tgtype & 7 = 7 AND tgenabled <> 'D'
	AND (tgrelid = to_regclass($1) OR tgrelid IN (SELECT relid FROM pg_partition_tree(to_regclass($1)))))`

// adaptCopy drops the indexes that refuse nothing, has rows stored as the table stores them,
// and has serial and identity columns draw from the table's own sequences. It names those as
// text, so that a staging table which is left over does not keep the table from being dropped.
func (d destination) adaptCopy(ctx context.Context, tx pgx.Tx, staging relation) error {
	statements, err := collect[string](ctx, tx, `
		SELECT format('DROP INDEX %s', indexrelid::regclass) FROM pg_index WHERE indrelid = $2::oid AND NOT indisunique AND NOT indisexclusion
		UNION ALL
		SELECT format('ALTER TABLE %s RESET (toast_tuple_target)', $2::regclass) || array_to_string(ARRAY(
			SELECT format(', SET (%I = %L)', option_name, option_value) FROM pg_options_to_table(reloptions) WHERE option_name <> 'autovacuum_enabled'), '')
		FROM pg_class WHERE oid = to_regclass($1) AND relkind = 'r'
		UNION ALL
		SELECT format('ALTER TABLE %s ALTER %I SET DEFAULT nextval(%L::text)', $2::regclass, attname, sequence)
		FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum),
			LATERAL (SELECT CASE WHEN attnum > 0 AND NOT attisdropped THEN pg_get_serial_sequence($1, attname) END) AS owned(sequence)
		WHERE attrelid = to_regclass($1) AND sequence IS NOT NULL
			AND (attidentity <> '' OR pg_get_expr(adbin, adrelid) = format('nextval(%L::regclass)', sequence::regclass))
		UNION ALL
		SELECT format('ALTER TABLE %s ALTER %I DROP NOT NULL', $2::regclass, attname) FROM pg_attribute
		WHERE attrelid = $2 AND attnum > 0 AND attnotnull AND `+mendsRows, d.sqlName, staging.oid)
	if err != nil {
		return err
	}
	return execAll(ctx, tx, statements)
}
