package engine

import (
	"context"
	"net"
	"os"
	"runtime"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// defaultLanes is how many partitions of a load to run at once. On cores that the server
// shares with us, one too many sets a backend aside while it holds a page of an index,
// and the others sleep until it is back.
func defaultLanes(ctx context.Context, pool *pgxpool.Pool) int {
	lanes, cores := DefaultSlots(), max(runtime.NumCPU(), 2)
	if cores >= lanes {
		return lanes
	}
	_ = pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { // an outage is for the run to meet
		if onThisMachine(ctx, conn.Conn()) {
			lanes = cores
		}
		return nil
	})
	return lanes
}

// onThisMachine tells a local server from the local end of a tunnel or proxy.
func onThisMachine(ctx context.Context, conn *pgx.Conn) bool {
	socket := conn.PgConn().Conn()
	switch server := socket.RemoteAddr().(type) {
	case *net.UnixAddr:
		_, err := os.Stat(server.Name + ".lock") // which only Postgres itself makes
		return err == nil
	case *net.TCPAddr:
		var seen int
		ours, ok := socket.LocalAddr().(*net.TCPAddr)
		return ok && server.IP.IsLoopback() &&
			conn.QueryRow(ctx, `SELECT inet_client_port()`, pgx.QueryExecModeSimpleProtocol).Scan(&seen) == nil && seen == ours.Port
	}
	return false
}
