// Package engine wires a process together: database, state, NATS, manager and
// workers. The command line and the embeddable client both go through it, so
// there is one way in which a job runs.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/windrow-batch/windrow/internal/embedded"
	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/manager"
	"github.com/windrow-batch/windrow/internal/source"
	"github.com/windrow-batch/windrow/internal/worker"
	"github.com/windrow-batch/windrow/pkg/messaging"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// Config says what a process connects to. A zero field takes its default.
type Config struct {
	Database    *pgxpool.Config
	StateSchema string
	NATSURL     string // empty: an embedded server, with workers in this process
	Jobs        flow.Catalog
	Slots       int
	Log         *slog.Logger
}

// DefaultSlots keeps every core busy while one slot waits for the database. Beyond
// eight, a single server gains little and its connections run short.
func DefaultSlots() int { return min(runtime.GOMAXPROCS(0)+1, 8) }

// Engine is a connected process.
type Engine struct {
	*manager.Manager
	config  Config
	bus     *messaging.Bus
	closers []func()
}

// Index checks jobs, reporting all their mistakes together, and catalogues them.
func Index(jobs ...*flow.Job) (flow.Catalog, error) {
	byName := map[string]*flow.Job{}
	var problems []error
	for _, job := range jobs {
		if byName[job.Name] != nil {
			problems = append(problems, fmt.Errorf("two jobs are named %q", job.Name))
		}
		byName[job.Name], problems = job, append(problems, job.Problem)
	}
	return flow.Catalog{Jobs: byName}, errors.Join(problems...)
}

// Open connects to the database, and prepares the state. That is enough to look at
// runs, stop and abandon them; to drive or work on them, call Connect instead.
func Open(ctx context.Context, config Config) (*Engine, error) {
	config.Slots = cmp.Or(config.Slots, DefaultSlots())
	watching, unwatch := context.WithCancel(context.WithoutCancel(ctx))
	database := config.Database.Copy()
	watch(watching, database)
	// A slot reads on one connection while it writes on another; the rest is the manager's.
	pool, err := OpenPool(ctx, database, 2*config.Slots+5, config.Log)
	if err != nil {
		unwatch()
		return nil, err
	}
	store, err := repo.Open(ctx, pool, cmp.Or(config.StateSchema, repo.DefaultSchema))
	if err != nil {
		pool.Close()
		unwatch()
		return nil, err
	}
	return &Engine{
		Manager: &manager.Manager{Store: store, Source: source.Files{}, Jobs: config.Jobs, Log: config.Log},
		config:  config, closers: []func(){unwatch, pool.Close, store.Close},
	}, nil
}

// Connect is Open, and joins NATS. With no URL it starts a server, and a worker, in this process.
func Connect(ctx context.Context, config Config) (*Engine, error) {
	if config.NATSURL == "" {
		return connectEmbedded(ctx, config)
	}
	e, err := Open(ctx, config)
	if err != nil {
		return nil, err
	}
	if e.bus, err = messaging.Connect(ctx, config.NATSURL, e.Store.Deployment(), e.Log); err != nil {
		e.Close()
		return nil, err
	}
	e.Dispatcher, e.closers = e.bus, append(e.closers, e.bus.Close)
	return e, nil
}

func connectEmbedded(ctx context.Context, config Config) (*Engine, error) {
	var bus *messaging.Bus
	var stop func()
	var starting errgroup.Group
	starting.Go(func() (err error) {
		bus, stop, err = startBus(ctx, config.Log)
		return err
	})
	// A run in one process needs a second connection, which the pool then opens alongside
	// the first. In a cluster, a spare one for each worker would crowd the server.
	config.Database = config.Database.Copy()
	config.Database.MinConns = max(config.Database.MinConns, 1)
	e, err := Open(ctx, config)
	if err != nil {
		if starting.Wait() == nil {
			stop()
		}
		return nil, err
	}
	if err = starting.Wait(); err == nil {
		e.bus, e.Dispatcher, e.Crew, e.closers = bus, bus, repo.NewName(), append(e.closers, stop)
		e.OwnSlots, e.Lanes = e.config.Slots, e.config.Slots
		if config.Slots == 0 {
			e.Lanes = defaultLanes(ctx, e.Store.Pool())
		}
		err = e.employWorker(ctx)
	}
	if err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

// startBus starts a NATS server in this process, and joins it.
func startBus(ctx context.Context, log *slog.Logger) (bus *messaging.Bus, stop func(), err error) {
	server, err := embedded.StartNATS()
	if err != nil {
		return nil, nil, err
	}
	stopServer := func() {
		if err := server.Close(); err != nil {
			log.WarnContext(ctx, "cannot remove the embedded NATS server's store", "error", err)
		}
	}
	if bus, err = messaging.ConnectEmbedded(ctx, server.URL, log); err != nil {
		stopServer()
		return nil, nil, err
	}
	return bus, func() { bus.Close(); stopServer() }, nil
}

// employWorker starts a worker that lasts until Close.
func (e *Engine) employWorker(ctx context.Context) error {
	ctx, dismiss := context.WithCancel(context.WithoutCancel(ctx))
	_, wait, err := e.StartWorker(ctx)
	if err != nil {
		dismiss()
		return err
	}
	e.closers = append(e.closers, func() { dismiss(); wait() })
	return nil
}

// StartWorker takes requests until ctx ends; wait returns once it has let go of them all.
func (e *Engine) StartWorker(ctx context.Context) (name string, wait func(), err error) {
	name = repo.NewName()
	w := &worker.Resident{
		Runner: &worker.Runner{Name: name, Store: e.Store, Source: e.Source, Jobs: e.Jobs, Log: e.Log},
		Bus:    e.bus, Slots: e.config.Slots, Crew: e.Crew,
	}
	wait, err = w.Start(ctx)
	return name, wait, err
}

// Close releases everything, in the reverse of the order in which it was started.
func (e *Engine) Close() {
	for _, closer := range slices.Backward(e.closers) {
		closer()
	}
	e.closers = nil
}
