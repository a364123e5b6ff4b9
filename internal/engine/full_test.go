package engine

import (
	"crypto/rand"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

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
	pool, err := OpenPool(t.Context(), config, 1)
	if err != nil {
		t.Fatal(err)
	}
	if pool.Close(); refusals.Load() != 2 {
		t.Errorf("it was refused %d times, want 2", refusals.Load())
	}
}
