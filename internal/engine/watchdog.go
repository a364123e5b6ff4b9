package engine

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/flow"
)

// A link that has been silent for one patrol is looked up at the server, and again
// after a second; if nothing has changed on either side by then, it is dead.
const patrolEvery = 2 * time.Second

// watchdog closes connections that a proxy or firewall has silently stopped
// forwarding. No timeout can: a statement may rightly take hours, and keepalives are
// answered by the box in the middle. So it asks the server, on a new connection,
// whether that backend is working, or is waiting for us while we wait for it.
type watchdog struct {
	probe *pgx.ConnConfig
	mu    sync.Mutex
	links map[*link]bool
}

// watch puts the connections of config under a watchdog, until ctx ends.
func watch(ctx context.Context, config *pgxpool.Config) {
	dog := &watchdog{probe: config.ConnConfig.Copy(), links: map[*link]bool{}}
	dial, connected := config.ConnConfig.DialFunc, config.AfterConnect
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &link{Conn: conn, dog: dog}, nil
	}
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		socket := conn.PgConn().Conn()
		if secured, ok := socket.(*tls.Conn); ok {
			socket = secured.NetConn()
		}
		if l, ok := socket.(*link); ok {
			l.pid, l.born = conn.PgConn().PID(), time.Now()
			dog.mu.Lock()
			dog.links[l] = true
			dog.mu.Unlock()
		}
		if connected == nil {
			return nil
		}
		return connected(ctx, conn)
	}
	beforeConnect := config.BeforeConnect
	go func() {
		for flow.Sleep(ctx, patrolEvery) == nil {
			dog.patrol(ctx, beforeConnect)
		}
	}()
}

// link is a socket that counts its reads and writes.
type link struct {
	net.Conn
	dog            *watchdog
	pid            uint32
	born           time.Time
	begun, settled atomic.Int64
	writing        atomic.Bool

	// What the last patrol saw.
	activity int64
	verdict  string
	strikes  int
}

func (l *link) Read(b []byte) (int, error) {
	l.begun.Add(1)
	defer l.settled.Add(1)
	return l.Conn.Read(b)
}

// Write goes in pieces, so that a long one on a slow network shows as activity.
func (l *link) Write(b []byte) (written int, err error) {
	l.writing.Store(true)
	defer l.writing.Store(false)
	for piece := range slices.Chunk(b, 1<<20) {
		l.begun.Add(1)
		n, err := l.Conn.Write(piece)
		l.settled.Add(1)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (l *link) Close() error {
	l.dog.mu.Lock()
	delete(l.dog.links, l)
	l.dog.mu.Unlock()
	return l.Conn.Close()
}

// silent reports whether the link has been waiting, with nothing moved, since it was last asked.
func (l *link) silent() bool {
	settled, before := l.settled.Load(), l.activity
	begun := l.begun.Load()
	if l.activity = begun + settled; begun == settled || l.activity != before {
		l.verdict, l.strikes = "", 0
		return false
	}
	return true
}

// strike notes that the server's side looks stuck, and reports whether it has looked
// just the same this many times in a row.
func (l *link) strike(verdict string, limit int) bool {
	if verdict != l.verdict {
		l.verdict, l.strikes = verdict, 0
	}
	l.strikes++
	return verdict != "" && l.strikes >= limit
}

func (dog *watchdog) patrol(ctx context.Context, beforeConnect func(context.Context, *pgx.ConnConfig) error) {
	dog.mu.Lock()
	links := slices.Collect(maps.Keys(dog.links))
	dog.mu.Unlock()
	if links = slices.DeleteFunc(links, func(l *link) bool { return !l.silent() }); len(links) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*patrolEvery)
	defer cancel()
	config := dog.probe.Copy()
	if beforeConnect != nil && beforeConnect(ctx, config) != nil {
		return
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		if _, answered := errors.AsType[*pgconn.PgError](err); !answered {
			for _, l := range links {
				if l.strike("unreachable", 3) {
					_ = l.Close() // its user sees the error, and starts again
				}
			}
		}
		return
	}
	defer conn.Close(ctx)
	for _, l := range links {
		l.examine(ctx, conn)
	}
}

// examine closes l if its backend is gone or has been waiting for it, and ends that
// backend, which would otherwise keep its locks.
func (l *link) examine(ctx context.Context, probe *pgx.Conn) {
	// A backend that is younger than the link has only inherited its pid.
	const backend = ` FROM pg_stat_activity a WHERE pid = $1 AND usename = session_user AND backend_start <= clock_timestamp() - $2::interval`
	age := time.Since(l.born) * 99 / 100
	var verdict string
	// Behind a pooler, pids are made up and nothing can be told. A user's COPY from a slow
	// source, and a LISTEN, rightly have both sides waiting.
	err := probe.QueryRow(ctx, `SELECT CASE WHEN pg_backend_pid() <> $3::bigint THEN '' ELSE coalesce((
		SELECT CASE WHEN wait_event IN ('ClientRead', 'ClientWrite') AND ($4 OR query !~* '^\s*(copy|listen)\s' OR strpos(query, $5) > 0)
			THEN concat('waiting ', state_change, (SELECT bytes_processed FROM pg_stat_progress_copy c WHERE c.pid = a.pid)) ELSE '' END`+
		backend+`), 'gone') END`, pgx.QueryExecModeSimpleProtocol, l.pid, age, probe.PgConn().PID(), l.writing.Load(), flow.ReadyCopy).Scan(&verdict)
	if err == nil && l.strike(verdict, 2) && l.silent() {
		_, _ = probe.Exec(ctx, `SELECT pg_terminate_backend(pid)`+backend, pgx.QueryExecModeSimpleProtocol, l.pid, age) // or else a takeover ends it
		_ = l.Close()
	}
}
