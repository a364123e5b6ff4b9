package pg

import (
	"bytes"
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/windrow-batch/windrow/internal/pooler"
)

// heldPageBytes bounds a page that is read into memory.
const heldPageBytes = 8 << 20

// heldPage is a page that needs its connection no more. Behind a pooler, readers that
// kept theirs while they waited for their writers could leave none for those writers.
type heldPage struct {
	pgx.Rows // closed
	columns  []pgconn.FieldDescription
	rest     [][][]byte
	row      [][]byte
	size     int
	cut      bool // the query had more rows than fit
}

// pooled knows a connection through a pooler by its mode, unless it is marked as direct.
func pooled(tx pgx.Tx) bool {
	return tx.Conn().PgConn().CustomData()[directMark] != true && tx.Conn().Config().DefaultQueryExecMode != pgx.QueryExecModeCacheStatement
}

const directMark = "windrow.direct"

// markDirect notes whether conn leads straight to a server.
func markDirect(ctx context.Context, conn *pgx.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, conn.Config().ConnectTimeout)
	defer cancel()
	indirect, err := pooler.Between(ctx, conn)
	conn.PgConn().CustomData()[directMark] = !indirect
	return err
}

func holdPage(rows pgx.Rows) *heldPage {
	defer rows.Close()
	page := &heldPage{Rows: rows, columns: slices.Clone(rows.FieldDescriptions())}
	for rows.Next() {
		if page.cut = page.size > heldPageBytes; page.cut {
			break
		}
		row := slices.Clone(rows.RawValues())
		for i, value := range row {
			row[i] = bytes.Clone(value)
			page.size += len(value) + 24 // with its slice
		}
		page.rest = append(page.rest, row)
	}
	return page
}

func (p *heldPage) Next() bool {
	if len(p.rest) == 0 {
		return false
	}
	p.row, p.rest = p.rest[0], p.rest[1:]
	return true
}

func (p *heldPage) RawValues() [][]byte                          { return p.row }
func (p *heldPage) FieldDescriptions() []pgconn.FieldDescription { return p.columns }
