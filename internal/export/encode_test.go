package export

import (
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/windrow-batch/windrow/internal/pgtest"
)

// rowOf joins values as the server does. Nil is NULL.
func rowOf(values [][]byte) (joined row) {
	for _, value := range values {
		size := int32(len(value))
		if value == nil {
			size = -1
		}
		joined = append(wire.AppendUint32(joined, uint32(size)), value...)
	}
	return joined
}

func BenchmarkEncoder(b *testing.B) {
	const query = `SELECT n::int8 AS id, (random() * 1e6)::int AS count, (random() * 1e5)::numeric(12,2) AS price, random() AS score,
		random() < 0.3 AS flag, current_date - (random() * 2000)::int AS day, now() - random() * interval '2000 days' AS instant,
		CASE WHEN random() < 0.9 THEN left(md5(n::text), (random() * 16)::int + 8) END AS note FROM generate_series(1, 20000) n`
	conn, err := pgtest.Pool(b).Acquire(b.Context())
	if err != nil {
		b.Fatal(err)
	}
	defer conn.Release()
	var columns []column
	for _, oid := range []uint32{pgtype.Int8OID, pgtype.Int4OID, pgtype.NumericOID, pgtype.Float8OID, pgtype.BoolOID, pgtype.DateOID, pgtype.TimestamptzOID, pgtype.TextOID} {
		columns = append(columns, column{Name: "column", OID: oid})
	}
	for _, format := range []string{"csv", "jsonl"} {
		e := newEncoder(Spec{Out: "t." + format}, columns)
		result := conn.Conn().PgConn().ExecParams(b.Context(), query, nil, nil, nil, e.formats).Read()
		if result.Err != nil {
			b.Fatal(result.Err)
		}
		rows := each(result.Rows, rowOf)
		b.Run(format, func(b *testing.B) {
			var lines []byte
			for i := 0; b.Loop(); i++ {
				if i == len(rows) {
					i, lines = 0, lines[:0]
				}
				lines = e.appendRow(lines, rows[i])
			}
		})
	}
}
