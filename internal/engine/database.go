package engine

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pooler"
)

// Describe names a database without its password.
func Describe(config *pgxpool.Config) string {
	c := config.ConnConfig
	return fmt.Sprintf("postgres://%s@%s/%s", c.User, net.JoinHostPort(c.Host, strconv.Itoa(int(c.Port))), cmp.Or(c.Database, c.User))
}

// OpenPool returns a pool of at least size connections, once the database has answered.
func OpenPool(ctx context.Context, config *pgxpool.Config, size int, log *slog.Logger) (*pgxpool.Pool, error) {
	config = config.Copy()
	config.MaxConns = max(config.MaxConns, int32(size))
	config.MaxConnIdleTime = min(config.MaxConnIdleTime, time.Minute)
	config.PingTimeout = cmp.Or(config.PingTimeout, 3*time.Second)
	conn := config.ConnConfig
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, 5*time.Second)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "windrow")
	conn.RuntimeParams["client_encoding"] = "UTF8"
	conn.RuntimeParams["standard_conforming_strings"] = "on" // or a backslash in our SQL would be an escape
	// pgx reads 8 KiB at a time, which costs more than parsing a long result does.
	frontend := conn.BuildFrontend
	conn.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend { return frontend(bufio.NewReaderSize(r, 128<<10), w) }

	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	var pooled bool
	var path string
	err = withFirst(ctx, pool, log, func(first *pgxpool.Conn) (err error) {
		// A pooler refuses a search path, or passes it on to its other clients.
		if pooled, err = pooler.Between(ctx, first.Conn()); err == nil && !pooled {
			path, err = pathAroundState(ctx, first.Conn())
		}
		return err
	})
	if err == nil && !pooled && path == "" {
		return pool, nil
	}
	pool.Close()
	if err != nil {
		return nil, unreachable(config, err)
	}
	if config = config.Copy(); pooled {
		pooler.Suit(config.ConnConfig)
	} else {
		config.ConnConfig.RuntimeParams["search_path"] = path
	}
	return pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
}

const tooManyConnections = "53300"

// withFirst calls use with a pool's first connection. It waits a while for a server that is full, as one is when
// many commands start together. Any other failure is more likely a mistake, of which the user should hear at once.
func withFirst(ctx context.Context, pool *pgxpool.Pool, log *slog.Logger, use func(*pgxpool.Conn) error) error {
	const patience = time.Minute
	for retry, started := 1, time.Now(); ; retry++ {
		err := pool.AcquireFunc(ctx, use)
		refusal, answered := errors.AsType[*pgconn.PgError](err)
		if !answered || refusal.Code != tooManyConnections || time.Since(started) > patience {
			return err
		}
		if retry == 1 {
			log.WarnContext(ctx, "waiting up to a minute for a free connection to the database", "reason", refusal.Message)
		}
		if flow.Sleep(ctx, flow.OutageBackoff(retry)) != nil {
			return err
		}
	}
}

func unreachable(config *pgxpool.Config, err error) error {
	const general = "check that the server is up, and that --database-url or DATABASE_URL is right"
	cause, hint := err.Error(), general
	if netErr, ok := errors.AsType[*net.OpError](err); ok {
		cause = netErr.Err.Error()
	}
	if errors.Is(err, context.DeadlineExceeded) {
		cause = "it did not answer in time"
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		cause = untrusted.Err.Error()
	}
	if strings.Contains(cause, "x509: ") { // with verify-ca, the error has no type of its own
		hint = "name the certificate of the server's authority in sslrootcert or PGSSLROOTCERT, and use a host name that the server's certificate has"
	} else if strings.Contains(cause, "server refused TLS") {
		hint = "turn ssl on in the server, or lower sslmode"
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch cause = pgErr.Message; pgErr.Code {
		case "28P01", "28000":
			hint = "check the user and the password in --database-url or DATABASE_URL"
			if strings.Contains(cause, "certificate") || strings.Contains(cause, "no encryption") {
				hint = "the server wants TLS or a client certificate: set sslmode, sslcert and sslkey"
			}
		case "3D000":
			hint = "create that database, or name another in --database-url or DATABASE_URL"
		case tooManyConnections:
			hint = "end other connections, or raise max_connections or the CONNECTION LIMIT"
		default: // the server has answered, so a first try with TLS was not the trouble
			hint = general
		}
	}
	return flow.Hint(fmt.Errorf("cannot connect to the database %s: %s", Describe(config), cause), hint)
}
