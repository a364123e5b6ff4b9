package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// holdVariable makes the test binary act as a command that holds "postgres" or "nats" open.
const holdVariable = "WINDROW_TEST_HOLD"

var quiet = slog.New(slog.DiscardHandler)

func TestMain(m *testing.M) {
	Dispatch()
	if server := os.Getenv(holdVariable); server != "" {
		if err := hold(server); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// hold prints the server's URL, and closes it at the end of its input.
func hold(server string) error {
	wait := func(url string) error {
		fmt.Println(url)
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	}
	if server == "nats" {
		n, err := StartNATS()
		if err != nil {
			return err
		}
		return errors.Join(wait(n.URL), n.Close())
	}
	home, err := Home()
	if err != nil {
		return err
	}
	p, err := OpenPostgres(context.Background(), home, slog.Default())
	if err != nil {
		return err
	}
	return errors.Join(wait(p.URL), p.Close())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := poll(ctx, func() (bool, error) { return done(), nil }); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func mustOpen(t *testing.T, home string) *Postgres {
	t.Helper()
	p, err := OpenPostgres(t.Context(), home, quiet)
	check(t, err)
	t.Cleanup(func() { check(t, p.Close()) })
	return p
}

// tryQuery runs statements on a new connection, and returns the first value of the last one's result, if any.
func tryQuery(ctx context.Context, url, statements string) (string, error) {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	results, err := conn.PgConn().Exec(ctx, statements).ReadAll()
	if err = errors.Join(err, conn.Close(ctx)); err != nil || len(results[len(results)-1].Rows) == 0 {
		return "", err
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}

func query(t *testing.T, url, statements string) string {
	t.Helper()
	value, err := tryQuery(t.Context(), url, statements)
	check(t, err)
	return value
}

const (
	storeRow  = "CREATE TABLE kept AS SELECT 'Erdős' AS name"
	startTime = "SELECT pg_postmaster_start_time()"
)

func wantRow(t *testing.T, url string) {
	t.Helper()
	if got := query(t, url, "SELECT name || length(name) FROM kept"); got != "Erdős5" {
		t.Fatalf("the stored name and its length are %q", got)
	}
}
