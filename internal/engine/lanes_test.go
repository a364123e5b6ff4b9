package engine

import (
	"context"
	"io"
	"net"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/windrow-batch/windrow/internal/pgtest"
)

func TestATunnelIsNotALocalServer(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	config, err := pgx.ParseConfig(pgtest.URL(t))
	if err != nil {
		t.Fatal(err)
	}
	local := func() bool {
		conn, err := pgx.ConnectConfig(ctx, config)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close(ctx)
		return onThisMachine(ctx, conn)
	}
	if !local() {
		t.Error("a server on loopback is not taken for local")
	}

	tunnel, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer tunnel.Close()
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		far, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		go func() {
			defer far.Close()
			if near, err := tunnel.Accept(); err == nil {
				defer near.Close()
				go func() { _, _ = io.Copy(near, far) }()
				_, _ = io.Copy(far, near)
			}
		}()
		return dial(ctx, "tcp", tunnel.Addr().String())
	}
	if local() {
		t.Error("a tunnel is taken for a local server")
	}
}
