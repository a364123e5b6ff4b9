package pg

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"io"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// answer is what the server made of the statements of a wire.
type answer struct {
	rows    int64 // that it took
	done    int   // COPYs that succeeded
	refusal error
	lost    error // the connection is of no more use
}

// send runs the statements of w.
func (w *wire) send(ctx context.Context, conn *pgconn.PgConn) (rows int64, done int, err error) {
	query, err := (&pgproto3.Query{String: view(w.sql)}).Encode(nil)
	if err != nil {
		return 0, 0, err
	}
	// The server may send notices for every row, so a long write needs a reader beside
	// it. After an error the server passes over the rest of the data.
	socket, answered := conn.Conn(), make(chan answer, 1)
	listen := func() {
		a := receive(ctx, conn)
		if a.lost != nil {
			_ = socket.Close() // which ends the write
		}
		answered <- a
	}
	early := time.AfterFunc(5*time.Millisecond, listen)
	spare := context.AfterFunc(ctx, func() { _ = socket.Close() })
	unsent := w.writeTo(socket, query)
	if !spare() {
		unsent = context.Cause(ctx)
	}
	if early.Stop() {
		listen()
	}
	a := <-answered
	if lost := cmp.Or(a.lost, unsent); lost != nil {
		_ = conn.Close(ctx)
		return a.rows, a.done, lost
	}
	return a.rows, a.done, a.refusal
}

// The buffers are small enough to stay in the processor's cache.
var spareWriters = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 256<<10) }}

func (w *wire) writeTo(socket io.Writer, query []byte) error {
	out := spareWriters.Get().(*bufio.Writer) //nolint:errcheck // the pool holds nothing else
	defer func() { out.Reset(nil); spareWriters.Put(out) }()
	out.Reset(socket)
	_, _ = out.Write(query) // Flush reports the first error
	from := 0
	for _, s := range w.splices {
		_, _ = out.Write(w.buf[from:s.at])
		for _, row := range s.rows {
			_, _ = out.Write(row.bytes())
		}
		from = s.at
	}
	_, _ = out.Write(w.buf[from:])
	return out.Flush()
}

func receive(ctx context.Context, conn *pgconn.PgConn) (a answer) {
	for {
		var message pgproto3.BackendMessage
		if message, a.lost = conn.ReceiveMessage(ctx); a.lost != nil {
			return a
		}
		switch message := message.(type) {
		case *pgproto3.CommandComplete:
			if bytes.HasPrefix(message.CommandTag, []byte("COPY")) {
				a.rows += pgconn.NewCommandTag(string(message.CommandTag)).RowsAffected()
				a.done++
			}
		case *pgproto3.ErrorResponse:
			a.refusal = pgconn.ErrorResponseToPgError(message)
		case *pgproto3.ReadyForQuery:
			return a
		}
	}
}
