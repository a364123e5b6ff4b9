package embedded

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// superuser is not called "windrow": psql would then create users' tables in the state schema of that name.
const superuser = "postgres"

// loadSettings go into a new postgresql.conf, where the user can change them.
const loadSettings = `
# Windrow: room for bulk loads, with full durability.
max_connections = 200
shared_buffers = 128MB
wal_buffers = 32MB
max_wal_size = 4GB
checkpoint_timeout = 15min
maintenance_work_mem = 128MB
`

// scratchSettings follow loadSettings for data that is thrown away.
const scratchSettings = `
max_connections = 500
max_wal_size = 512MB
fsync = off
# A client that a test freezes while it logs in holds up every DROP DATABASE.
authentication_timeout = 10s
full_page_writes = off
`

// initialize creates the data unless it exists. The data gets its name only when it is whole,
// so a creation that was cut short is simply done again.
func (c *Cluster) initialize(ctx context.Context, running lock) error {
	if _, err := os.Lstat(c.folder.path(dataDir)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	const draft, passwordCopy = dataDir + ".new", passwordFile + ".initdb"
	defer os.RemoveAll(c.folder.path(draft))     // the next attempt removes it too
	defer os.Remove(c.folder.path(passwordCopy)) // the next attempt replaces it
	password := rand.Text()
	err := errors.Join(
		os.RemoveAll(c.folder.path(draft)),
		os.Mkdir(c.folder.path(draft), 0o700),
		handOver(c.folder.path(draft), c.account),
		c.folder.write(passwordFile, password),
		c.folder.write(passwordCopy, password),
		handOver(c.folder.path(passwordCopy), c.account),
	)
	if err != nil {
		return err
	}

	args := []string{
		"--pgdata", c.serverPath(draft), "--username", superuser, "--pwfile", c.serverPath(passwordCopy),
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--no-instructions",
	}
	settings := loadSettings
	if c.scratch {
		args = append(args, "--no-sync")
		settings += scratchSettings
	}
	initdb, err := c.spawn(running, "initdb", args...)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return errors.Join(context.Cause(ctx), initdb.stop(fastShutdown))
	case <-initdb.exited:
	}
	if initdb.err != nil {
		return c.folder.explain(fmt.Errorf("initdb: %w", initdb.err))
	}
	if err := writeSynced(c.folder.path(draft, "postgresql.conf"), os.O_APPEND, settings); err != nil {
		return err
	}
	return c.folder.rename(draft, dataDir)
}
