package engine

import (
	"crypto/rand"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/pgtest"
)

func TestStartWaitsForAServerThatIsFull(t *testing.T) {
	t.Parallel()
	admin, role := pgtest.Pool(t), "role_"+strings.ToLower(rand.Text())
	if _, err := admin.Exec(t.Context(), "CREATE ROLE "+role+" LOGIN PASSWORD '"+role+"' CONNECTION LIMIT 0"); err != nil {
		t.Fatal(err)
	}
	config := admin.Config()
	config.ConnConfig.User, config.ConnConfig.Password = role, role
	var refusals atomic.Int32
	config.ConnConfig.OnPgError = func(*pgconn.PgConn, *pgconn.PgError) bool {
		if refusals.Add(1) == 2 {
			if _, err := admin.Exec(t.Context(), "ALTER ROLE "+role+" CONNECTION LIMIT 1"); err != nil {
				t.Error(err)
			}
		}
		return false
	}
	var said strings.Builder
	pool, err := OpenPool(t.Context(), config, 1, slog.New(slog.NewTextHandler(&said, nil)))
	if err != nil {
		t.Fatal(err)
	}
	if pool.Close(); refusals.Load() != 2 {
		t.Errorf("it was refused %d times, want 2", refusals.Load())
	}
	if strings.Count(said.String(), "too many connections") != 1 {
		t.Errorf("it said %q, want the reason for the wait once", said.String())
	}
}

func TestARefusalIsNotBlamedOnTLS(t *testing.T) {
	t.Parallel()
	address, _, _ := strings.Cut(pgtest.URL(t), "?")
	config, err := pgxpool.ParseConfig(address + "?sslmode=prefer&work_mem=much")
	if err != nil {
		t.Fatal(err)
	}
	_, err = OpenPool(t.Context(), config, 1, slog.Default())
	if err == nil || !strings.Contains(err.Error(), "work_mem") || strings.Contains(flow.HintOf(err), "ssl") {
		t.Errorf("got %v, with the hint %q", err, flow.HintOf(err))
	}
}
