package pg

import (
	"context"
	"encoding/binary"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/windrow-batch/windrow/internal/flow"
)

// wire is a chunk as protocol messages, ready for the socket: for each COPY, its
// CopyData messages and a CopyDone. pgx's CopyFrom would copy all of it once more,
// and wait for the server between one COPY and the next.
type wire struct {
	buf   []byte
	frame int    // where the open CopyData message begins
	sql   []byte // a statement for each COPY
}

// frameBytes is about how long a message grows; the server holds one at a time.
const frameBytes = 60 << 10

func (w *wire) openFrame() {
	w.frame = len(w.buf)
	w.buf = append(w.buf, 'd', 0, 0, 0, 0)
}

func (w *wire) closeFrame() {
	binary.BigEndian.PutUint32(w.buf[w.frame+1:], uint32(len(w.buf)-w.frame-1))
}

// endRow starts a new message if the open one is long enough.
func (w *wire) endRow() {
	if len(w.buf)-w.frame >= frameBytes {
		w.closeFrame()
		w.openFrame()
	}
}

func (w *wire) endCopy(statement string) {
	w.closeFrame()
	w.buf = append(w.buf, 'c', 0, 0, 0, 4)
	w.sql = append(append(w.sql, flow.ReadyCopy...), statement...)
}

// send runs the statements of w. It returns how many rows were taken and how many
// of the statements succeeded.
func (w *wire) send(ctx context.Context, conn *pgconn.PgConn) (rows int64, copies int, err error) {
	query, err := (&pgproto3.Query{String: view(w.sql)}).Encode(nil)
	if err != nil {
		return 0, 0, err
	}
	// The server may send notices for every row, so we must read while we write.
	// After an error it passes over the rest of the data.
	socket, written := conn.Conn(), make(chan error, 1)
	go func() {
		_, err := (&net.Buffers{query, w.buf}).WriteTo(socket)
		written <- err
	}()
	for {
		message, lost := conn.ReceiveMessage(ctx)
		if lost != nil {
			_ = socket.SetDeadline(time.Now())
			_ = <-written //nolint:staticcheck // lost says why
			_ = conn.Close(ctx)
			return rows, copies, lost
		}
		switch message := message.(type) {
		case *pgproto3.CommandComplete:
			rows += pgconn.NewCommandTag(string(message.CommandTag)).RowsAffected()
			copies++
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(message)
		case *pgproto3.ReadyForQuery:
			defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
			if lost := <-written; lost != nil {
				_ = conn.Close(ctx)
				return rows, copies, lost
			}
			return rows, copies, err
		}
	}
}
