package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/monitor"
	"github.com/windrow-batch/windrow/internal/server"
	"github.com/windrow-batch/windrow/pkg/repo"
)

func (a *app) serveVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the dashboard and the API, and manage detached runs",
		Long: `Serve the dashboard, the JSON API and metrics over HTTP. Manage the runs that were
started there or with --detach, and adopt those whose manager has died. Any number
may serve at once. On a signal, runs are handed over, not stopped.

Requests need the token in WINDROW_TOKEN, as a bearer. If it is not set, one is
generated, and printed as part of a link.`,
		Example: `  manager serve
  manager serve --listen 127.0.0.1:9000 --allow-dir /data/incoming`,
		Args: noArgs,
	}
	address := cmd.Flags().String("listen", "127.0.0.1:8080", "the `HOST:PORT` to listen on; port 0 takes a free one")
	places := cmd.Flags().StringArray("allow-dir", nil, "let runs asked for over HTTP use files under this `folder` or URL prefix; repeatable")
	check := cmd.Flags().String("check", "", "only ask whether the server at `HOST:PORT` is ready, and exit with 0 or 1")
	endSection(cmd, "Flags")
	a.addWorkerFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("check") {
			return monitor.Check(cmd.Context(), *check)
		}
		a.logResident()
		allowed, err := server.Allow(*places)
		if err != nil {
			return flow.Refuse(fmt.Errorf("--allow-dir: %w", err))
		}
		token := strings.TrimSpace(os.Getenv("WINDROW_TOKEN")) // a secret's file ends with a newline
		if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return flow.Refuse(errors.New("WINDROW_TOKEN has to fit a header: use only ASCII letters, digits and punctuation"))
		}
		listener, err := a.listenHTTP(*address, !cmd.Flags().Changed("listen"))
		if err != nil {
			return flow.Refuse(flow.Hint(err, "give --listen a free address, such as 127.0.0.1:8081"))
		}
		defer listener.Close()
		return ignoreInterrupt(cmd, a.serve(cmd.Context(), listener, server.Config{Token: token, Allowed: allowed}))
	}
	return cmd
}

// listenHTTP takes the address or, if it is only the default and in use, a free port.
func (a *app) listenHTTP(address string, isDefault bool) (net.Listener, error) {
	if address == "" { // which would mean every interface
		return nil, errors.New("--listen is empty")
	}
	listener, err := net.Listen("tcp", address)
	if isDefault && errors.Is(err, syscall.EADDRINUSE) {
		a.log.Warn("the default address is in use; taking a free port", "address", address)
		return net.Listen("tcp", "127.0.0.1:0")
	}
	return listener, err
}

func (a *app) serve(ctx context.Context, listener net.Listener, config server.Config) error {
	e, err := a.connect(ctx)
	if err != nil {
		return err
	}
	watcher := monitor.New(e)
	config.Manager, config.Health, config.Metrics = e.Manager, watcher.Health(), watcher.Metrics()
	link := a.announce(listener)
	if config.Token == "" {
		config.Token = rand.Text()
		link += "#token=" + config.Token // browsers keep a fragment to themselves
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return e.Serve(ctx) })
	group.Go(func() error {
		awaitResidentManager(ctx, e.Store)
		// On stdout, so that the token stays out of the log.
		if err := say(a, map[string]string{"url": link}, "dashboard: %s", link); err != nil {
			return err
		}
		return server.Serve(ctx, listener, config)
	})
	return group.Wait()
}

// announce logs where the server listens, and returns its URL for a browser on this host.
func (a *app) announce(listener net.Listener) string {
	address := listener.Addr().String()
	a.log.Info("listening", "address", address)
	host, port, _ := net.SplitHostPort(address) // a TCP listener's has both
	ip := net.ParseIP(host)
	if !ip.IsLoopback() {
		a.log.Warn("listening beyond loopback, in plain HTTP; keep the network private, or put a TLS proxy in front")
	}
	if ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, port) + "/"
}

// awaitResidentManager keeps the very first launch from being refused for want of one.
func awaitResidentManager(ctx context.Context, store *repo.Store) {
	for flow.Sleep(ctx, 10*time.Millisecond) == nil {
		live, err := store.Workers(ctx)
		if err != nil || slices.ContainsFunc(live, func(w repo.Worker) bool { return w.Slots == 0 }) {
			return
		}
	}
}
