package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// quietWait is how long a wait may last before we say what it is for.
	quietWait = 5 * time.Second
	// answerTimeout is how long a server that has a keeper may fail to answer. Time spent recovering does not count.
	answerTimeout = 30 * time.Second
	// watchInterval is how often a user checks that the keeper lives.
	watchInterval = 500 * time.Millisecond
)

// Postgres is a hold on the private Postgres, which stays up while any process has one.
type Postgres struct {
	// URL connects as the superuser, and contains the password.
	URL string

	folder  folder
	scratch bool
	log     *slog.Logger
	user    lock // its File is nil until we have joined
	close   func() error
}

// OpenPostgres joins the private Postgres under home, creating and starting it if need be, and returns once
// it accepts connections. The context bounds only that wait. The program must have called [Dispatch].
func OpenPostgres(ctx context.Context, home string, log *slog.Logger) (*Postgres, error) {
	return open(ctx, home, &Postgres{log: log})
}

// OpenScratchPostgres is [OpenPostgres] for tests. The server never syncs, and the data under home is
// erased when it starts and when its last user has gone.
func OpenScratchPostgres(ctx context.Context, home string, log *slog.Logger) (*Postgres, error) {
	return open(ctx, home, &Postgres{log: log, scratch: true})
}

// Close gives up the hold. If it was the last, Close returns once the server has stopped. It may be called again.
func (p *Postgres) Close() error { return p.close() }

func open(ctx context.Context, home string, p *Postgres) (_ *Postgres, err error) {
	if p.folder, err = makeFolder(home); err == nil {
		err = p.join(ctx)
	}
	if err != nil {
		if p.user.File != nil {
			p.user.release()
		}
		return nil, fmt.Errorf("start the private Postgres: %w", err)
	}
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	var watcher sync.WaitGroup
	watcher.Go(func() { p.watchKeeper(watching) })
	p.close = sync.OnceValue(func() error {
		stopWatching()
		watcher.Wait()
		if err := p.leave(); err != nil {
			return fmt.Errorf("stop the private Postgres: %w", err)
		}
		return nil
	})
	return p, nil
}

// join waits until the server lets us in. Another's keeper may be restarting it, or may just have been killed.
func (p *Postgres) join(ctx context.Context) error {
	defer p.mentionIfSlow("waiting for the private Postgres to start").Stop()
	var silentSince time.Time
	return poll(ctx, func() (_ bool, err error) {
		if err := p.ensureKeeper(ctx); err != nil {
			return false, err
		}
		if p.URL, err = p.folder.url(); err != nil {
			return false, err
		}
		config, err := pgconn.ParseConfig(p.URL)
		if err != nil {
			return false, err
		}
		config.ConnectTimeout = answerTimeout
		conn, err := pgconn.ConnectConfig(ctx, config)
		if err == nil {
			return true, conn.Close(ctx)
		}
		const cannotConnectNow, shuttingDown, crashing = "57P03", "57P01", "57P02"
		refusal, answered := errors.AsType[*pgconn.PgError](err)
		switch {
		case answered && refusal.Code != cannotConnectNow && refusal.Code != shuttingDown && refusal.Code != crashing:
			return false, p.folder.explain(refusal)
		case answered || silentSince.IsZero():
			silentSince = time.Now()
		case time.Since(silentSince) > answerTimeout:
			return false, p.folder.explain(err)
		}
		return false, nil
	})
}

// ensureKeeper makes us a user if we are none yet, and starts a keeper if there is none.
func (p *Postgres) ensureKeeper(ctx context.Context) error {
	gate, err := awaitLock(ctx, p.folder.path(gateLock), exclusive)
	if err != nil {
		return err
	}
	defer gate.leave()
	if p.user.File == nil {
		if p.user, err = awaitLock(ctx, p.folder.path(usersLock), shared); err != nil {
			return err
		}
	}
	alive, err := openLock(p.folder.path(keeperLock))
	if err != nil {
		return err
	}
	defer alive.leave()
	if vacant, err := alive.try(exclusive); !vacant {
		return err
	}
	cluster, err := p.folder.cluster(ctx, p.log)
	if err != nil {
		return err
	}
	cluster.scratch = p.scratch
	return startKeeper(ctx, cluster, gate, alive)
}

// watchKeeper replaces a keeper that is killed while we use the server.
func (p *Postgres) watchKeeper(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(watchInterval):
		}
		err := p.ensureKeeper(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			p.log.Warn("cannot bring the private Postgres back; still trying", "error", err)
		}
		failing = err != nil
	}
}

// leave stops being a user. The last one waits, inside the gate, for the keeper to finish.
func (p *Postgres) leave() error {
	defer p.mentionIfSlow("waiting for the private Postgres to stop").Stop()
	ctx := context.Background()
	gate, err := awaitLock(ctx, p.folder.path(gateLock), exclusive)
	p.user.release()
	if err != nil {
		return err
	}
	defer gate.release()
	if inUse, err := p.folder.hasUsers(); inUse || err != nil {
		return err
	}
	alive, err := awaitLock(ctx, p.folder.path(keeperLock), exclusive)
	if err != nil {
		return err
	}
	alive.release()
	return nil
}

// hasUsers is called inside the gate.
func (f folder) hasUsers() (bool, error) {
	users, err := openLock(f.path(usersLock))
	if err != nil {
		return false, err
	}
	defer users.release()
	// Sharing fails while the keeper holds the lock, and succeeding keeps the keeper out for the second question.
	if sharing, err := users.try(shared); !sharing {
		return false, err
	}
	alone, err := users.try(exclusive)
	return !alone, err
}

func (p *Postgres) mentionIfSlow(message string) *time.Timer {
	return time.AfterFunc(quietWait, func() { p.log.Info(message, "log", p.folder.path(logFile)) })
}
