package export

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/windrow-batch/windrow/pkg/step"
)

// row is as the server sends it: for each value its length in four bytes, which is
// -1 for NULL, and then the value.
type row []byte

// messages is those of one or more rows, whole.
type messages []byte

// take removes the first row.
func (m *messages) take() row {
	size := messageSize(*m)
	first := (*m)[rowHead:size]
	*m = (*m)[size:]
	return row(first)
}

// stream reads a query's rows from the socket straight into the memory of their chunk.
// pgx would copy each twice and take it apart first.
type stream struct {
	conn    *pgconn.PgConn
	unwatch func() bool
	unread  []byte // more is received into the room after it
	ended   bool   // and left the connection fit for another query
}

// openStream sends a query. Its connection serves nothing else until close, and the
// end of ctx fails any wait for the server.
func openStream(ctx context.Context, conn *pgconn.PgConn, sql string, args [][]byte, formats []int16) (*stream, error) {
	if err := conn.SyncConn(ctx); err != nil {
		return nil, err
	}
	s := &stream{conn: conn, unwatch: context.AfterFunc(ctx, func() { _ = conn.Conn().SetDeadline(time.Now()) })}
	out := conn.Frontend()
	out.SendParse(&pgproto3.Parse{Query: sql})
	out.SendBind(&pgproto3.Bind{Parameters: args, ResultFormatCodes: formats})
	out.SendExecute(&pgproto3.Execute{})
	out.SendSync(&pgproto3.Sync{})
	if err := out.Flush(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// A message is a letter and its length, which counts itself. A row's goes on with the number of values.
const messageHead, rowHead = 1 + 4, 1 + 4 + 2

func messageSize(head []byte) int { return 1 + int(wire.Uint32(head[1:])) }

// arrived takes up to most rows that need no wait. They last until their chunk commits.
func (s *stream) arrived(most int) (_ messages, count int) {
	all, rest := s.unread, s.unread
	for ; count < most && len(rest) >= messageHead && rest[0] == 'D' && messageSize(rest) <= len(rest); count++ {
		rest = rest[messageSize(rest):]
	}
	s.unread = rest
	return all[:len(all)-len(rest)], count
}

// next returns a row that lasts until its chunk commits, or step.ErrEnd.
func (s *stream) next(ctx context.Context) (messages, error) {
	var refusal error
	for {
		size := messageHead
		if len(s.unread) >= messageHead {
			size = messageSize(s.unread)
		}
		if len(s.unread) < size {
			if err := s.receive(ctx, size); err != nil {
				return nil, cmp.Or(context.Cause(ctx), refusal, err) // a server that shuts down says so, and hangs up
			}
			continue
		}
		message := s.unread[:size]
		s.unread = s.unread[size:]
		switch message[0] {
		case 'D':
			return message, nil
		case 'E':
			var response pgproto3.ErrorResponse
			if refusal = response.Decode(message[messageHead:]); refusal == nil {
				refusal = pgconn.ErrorResponseToPgError(&response)
			}
		case 'Z':
			if s.ended = s.unwatch() && len(s.unread) == 0; refusal != nil {
				return nil, refusal
			}
			return nil, step.ErrEnd
		case '1', '2', 'C', 'N', 'S', 'A': // the query's progress, and news that does not concern it
		default:
			return nil, fmt.Errorf("the server sent a message of the unexpected kind %q", message[0])
		}
	}
}

// receive waits until size bytes are unread, and takes any more that have come.
func (s *stream) receive(ctx context.Context, size int) error {
	const usualRoom, leastRoom = 64 << 10, 4 << 10
	if cap(s.unread) < max(size, leastRoom) {
		s.unread = append(step.Buffer(ctx, max(size, usualRoom)), s.unread...)
	}
	have := len(s.unread)
	n, err := io.ReadAtLeast(s.conn.Conn(), s.unread[have:cap(s.unread)], size-have)
	s.unread = s.unread[:have+n]
	return err
}

// leaveChunk moves what is unread out of memory that is about to be recycled.
func (s *stream) leaveChunk() { s.unread = bytes.Clone(s.unread) }

// close gives the connection up, unless the query has ended.
func (s *stream) close() {
	if s.unwatch(); s.ended {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.conn.CancelRequest(ctx) // or a long sort would go on, with its locks, until it had a row to send
	_ = s.conn.Close(ctx)
}
