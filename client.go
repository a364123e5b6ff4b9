package windrow

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/windrow-batch/windrow/internal/engine"
	"github.com/windrow-batch/windrow/internal/manager"
	"github.com/windrow-batch/windrow/pkg/job"
)

// Config is for programs that embed Windrow instead of calling [Main]. Only DB is required.
type Config struct {
	// DB holds the state and the tables that jobs write. The Client takes its settings,
	// and opens connections of its own, so that neither side can starve the other.
	DB *pgxpool.Pool
	// StateSchema is where Windrow's own tables live (windrow).
	StateSchema string
	// NATSURL is the server that managers and workers share. With none, the Client
	// runs a server and a worker in this process.
	NATSURL string
	// Jobs are the jobs that this process can start, manage and work on.
	Jobs []job.Any
	// Slots is how many partitions a worker runs at once (cores + 1, at most 8).
	Slots int
	// Logger gets warnings, and what steps log (slog.Default).
	Logger *slog.Logger
}

// Client starts and operates runs from inside a program. It is safe for concurrent use.
type Client struct {
	engine *engine.Engine
	jobs   []job.Any

	life  context.Context // ends with Close
	close context.CancelCauseFunc
	mu    sync.Mutex // orders additions to busy before Close's wait
	busy  sync.WaitGroup
}

// ErrClosed is returned by a Client, and by its runs' Wait, after Close.
var ErrClosed = errors.New("windrow: the client is closed")

// New checks cfg and every job, reporting all problems together, and connects.
// ctx bounds only that.
func New(ctx context.Context, cfg Config) (*Client, error) {
	jobs, err := engine.Index(compile(cfg.Jobs)...)
	if cfg.DB == nil {
		err = errors.Join(err, errors.New("windrow: Config.DB is nil"))
	}
	if cfg.Slots < 0 {
		err = errors.Join(err, errors.New("windrow: Config.Slots is negative"))
	}
	if err != nil {
		return nil, err
	}
	e, err := engine.Connect(ctx, engine.Config{
		Database: cfg.DB.Config(), StateSchema: cfg.StateSchema, NATSURL: cfg.NATSURL,
		Jobs: jobs, Slots: cfg.Slots, Log: cmp.Or(cfg.Logger, slog.Default()),
	})
	if err != nil {
		return nil, err
	}
	c := &Client{engine: e, jobs: slices.Clone(cfg.Jobs)}
	c.life, c.close = context.WithCancelCause(context.WithoutCancel(ctx))
	return c, nil
}

// Close lets running steps commit what they have, and disconnects. Runs that this
// Client was driving are not stopped but handed over: the next Start of the same
// job and parameters, or any Client in Manage, goes on with them.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.close(ErrClosed)
	c.busy.Wait()
	c.engine.Close()
}

// enter keeps the Client open until leave is called. The context ends with ctx or with Close.
func (c *Client) enter(ctx context.Context) (_ context.Context, leave func(), _ error) {
	if c.life.Err() != nil { // before the lock, which Close holds while steps wind down
		return nil, nil, ErrClosed
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return nil, nil, ErrClosed
	}
	c.busy.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	unwatch := context.AfterFunc(c.life, func() { cancel(ErrClosed) })
	return ctx, func() { unwatch(); cancel(nil); c.busy.Done() }, nil
}

func (c *Client) do(ctx context.Context, fn func(ctx context.Context) error) error {
	ctx, leave, err := c.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	return fn(ctx)
}

// Work runs partitions that managers publish, until ctx ends. With no NATSURL the
// Client has a worker already, and this adds another.
func (c *Client) Work(ctx context.Context) error {
	return c.do(ctx, func(ctx context.Context) error {
		_, wait, err := c.engine.StartWorker(ctx)
		if err == nil {
			wait()
		}
		return err
	})
}

// Manage drives the runs that were started detached or have lost their manager,
// until ctx ends. Any number of processes may manage at once.
func (c *Client) Manage(ctx context.Context) error { return c.do(ctx, c.engine.Serve) }

// Stop asks a run to stop at its next checkpoint, whichever process drives it.
func (c *Client) Stop(ctx context.Context, id int64) error {
	return c.do(ctx, func(ctx context.Context) error { return c.engine.Stop(ctx, id) })
}

// Abandon gives up a run that failed or was stopped, and removes what it had staged.
func (c *Client) Abandon(ctx context.Context, id int64) error {
	return c.do(ctx, func(ctx context.Context) error { return c.engine.Abandon(ctx, id) })
}

// Status returns a run as it stands.
func (c *Client) Status(ctx context.Context, id int64) (report Report, err error) {
	err = c.do(ctx, func(ctx context.Context) error {
		stored, err := c.engine.Store.Report(ctx, id)
		if err == nil {
			report = reportOf(stored)
		}
		return err
	})
	return report, err
}

// Rejects yields the records that a run has set aside, with those of the runs that it resumed,
// in order of step, input and position. An error ends the sequence. Close waits for the loop to end.
func (c *Client) Rejects(ctx context.Context, id int64) iter.Seq2[Reject, error] {
	return func(yield func(Reject, error) bool) {
		enough := errors.New("the loop has ended")
		err := c.do(ctx, func(ctx context.Context) error {
			e, err := c.engine.Store.Execution(ctx, id)
			if err != nil {
				return err
			}
			return c.engine.EachReject(ctx, e, func(stored manager.Reject) error {
				if !yield(rejectOf(stored), nil) {
					return enough
				}
				return nil
			})
		})
		if err != nil && !errors.Is(err, enough) {
			yield(Reject{}, err)
		}
	}
}
