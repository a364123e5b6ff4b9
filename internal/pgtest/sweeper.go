package pgtest

import (
	"context"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

const namePrefix = "test_"

// A sweeper drops databases in the background. No test may wait for that: DROP DATABASE waits for every
// backend of the server, and one that another test holds in mid-COPY does not answer. What is left when
// a package ends goes to the sweeper of the next, or goes with the server.
type sweeper struct {
	admin *pgxpool.Pool
	due   chan struct{}
	stop  func()
}

func startSweeper(admin *pgxpool.Pool) *sweeper {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	s := &sweeper{admin: admin, due: make(chan struct{}, 1), stop: func() { cancel(); running.Wait() }}
	running.Go(func() {
		for {
			select {
			case <-s.due:
				s.sweep(ctx)
			case <-ctx.Done():
				return
			}
		}
	})
	return s
}

// discard shuts everybody out of a database, which also marks it to be dropped.
func (s *sweeper) discard(ctx context.Context, name string) error {
	if _, err := s.admin.Exec(ctx, "ALTER DATABASE "+name+" ALLOW_CONNECTIONS false"); err != nil {
		return err
	}
	_, err := s.admin.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1`, name)
	select {
	case s.due <- struct{}{}:
	default:
	}
	return err
}

// sweep leaves whatever fails to the next sweep.
func (s *sweeper) sweep(ctx context.Context) {
	rows, _ := s.admin.Query(ctx, `SELECT quote_ident(datname) FROM pg_database WHERE starts_with(datname, $1) AND NOT datallowconn`, namePrefix)
	names, _ := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, name := range names {
		_, _ = s.admin.Exec(ctx, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)")
	}
}
