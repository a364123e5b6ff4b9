package remote

import (
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/integration/rig"
	"github.com/windrow-batch/windrow/internal/engine"
	"github.com/windrow-batch/windrow/internal/flow"
)

// pooled returns the site with a PgBouncer in transaction mode between it and its database.
func pooled(t *testing.T, s rig.Site, size int, settings ...string) rig.Site {
	t.Helper()
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		if program, err = exec.LookPath("/usr/sbin/pgbouncer"); err != nil {
			t.Skip("pgbouncer is not installed")
		}
	}
	address, free := must(url.Parse(s.DatabaseURL)), rig.Refusing(t)
	password, _ := address.User.Password()
	_, port, _ := net.SplitHostPort(free)
	cmd := exec.Command(program, save(t, fmt.Appendf(nil, `[databases]
* = host=%s port=%s user=%s password=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = %d
server_round_robin = 1
%s
`, address.Hostname(), address.Port(), address.User.Username(), password, port, size, strings.Join(settings, "\n"))))
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--user=nobody")
	}
	var output strings.Builder
	cmd.Stderr = &output
	rig.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("pgbouncer: %.4000s", &output)
		}
	})
	address.Host = free
	rig.Eventually(t, func() error {
		conn, err := net.Dial("tcp", address.Host)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	s.DatabaseURL = address.String()
	return s
}

func TestPoolerWithAWorkerLost(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		signal      syscall.Signal
		size, slots int
	}{{syscall.SIGKILL, 20, 3}, {syscall.SIGSTOP, 20, 3}, {syscall.SIGKILL, 2, 1}, {syscall.SIGSTOP, 2, 1}} {
		t.Run(fmt.Sprintf("%s, pool of %d", c.signal, c.size), func(t *testing.T) {
			t.Parallel()
			s, want := rig.Distributed(t), rig.Arxiv{Content: rig.Snapshot(t, 8, 400)}
			behind := pooled(t, s, c.size)
			proxied, proxy := behind.Proxied()
			trap, victim := proxy.Hold(rig.MidCopy, rawChunk, 2), proxied.Worker(fmt.Sprint("--slots=", c.slots))
			run := runArxiv(behind, s.Write("snapshot.json", want.Content))
			awaitMidRun(s, trap, run)
			if victim.Signal(c.signal); c.signal == syscall.SIGKILL {
				trap.Cut()
			}
			behind.Worker()
			want.Check(s, run)
			expectRetaken(t, s)
			if c.signal == syscall.SIGSTOP {
				trap.Release()
				victim.Signal(syscall.SIGCONT)
				victim.Signal(syscall.SIGTERM)
				victim.Wait()
				want.Check(s, run)
			}
			s.CheckClean()
		})
	}
}

func TestFailedCopiesPinNoPooledConnection(t *testing.T) {
	t.Parallel()
	s, want := rig.New(t), rig.Arxiv{KeepAll: true}
	s.Exec(`
		CREATE FUNCTION constrain() RETURNS event_trigger LANGUAGE plpgsql AS $$
		DECLARE name text;
		BEGIN
			FOR name IN SELECT object_identity FROM pg_event_trigger_ddl_commands() JOIN pg_attribute ON attrelid = objid AND attname = 'text_json' LOOP
				EXECUTE format('ALTER TABLE %s ADD CHECK (doi <> ''refused'')', name);
			END LOOP;
		END $$;
		CREATE EVENT TRIGGER constrain ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION constrain()`)
	for i := range 5 {
		want.Content = append(want.Content, `{"id":"1","doi":"refused","title":"T","authors":"A","abstract":"B"}`+"\n"...)
		want.Content, want.Rejects = append(want.Content, rig.Snapshot(t, uint64(i), 99)...), append(want.Rejects, 100*i+1)
	}
	want.Check(s, runArxiv(pooled(t, s, 2), s.Write("snapshot.json", want.Content), "keep=all", "--max-rejects=5", "--chunk-size=100"))
	s.CheckClean()
}

func TestAFullPoolerIsAnOutage(t *testing.T) {
	t.Parallel()
	s := pooled(t, rig.New(t), 1, "query_wait_timeout = 1")
	var pool *pgxpool.Pool
	rig.Eventually(t, func() (err error) { // even its first login may take that long
		pool, err = engine.OpenPool(t.Context(), must(pgxpool.ParseConfig(s.DatabaseURL)), 2, slog.Default())
		return err
	})
	defer pool.Close()
	tx := must(pool.Begin(t.Context()))
	_, err := pool.Exec(t.Context(), `SELECT $1::int`, 1)
	rig.Must(t, tx.Rollback(t.Context()))
	if !flow.IsOutage(err) {
		t.Errorf("%v is no outage", err)
	}
}
