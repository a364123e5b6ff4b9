package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Home returns the folder under which the private Postgres lives: WINDROW_HOME, or else
// "windrow" in the user's data folder. It does not create the folder.
func Home() (string, error) {
	if home := os.Getenv("WINDROW_HOME"); home != "" {
		return filepath.Abs(home)
	}
	data, err := userDataDir()
	if err != nil {
		return "", fmt.Errorf("find a folder for the private Postgres: %w; set WINDROW_HOME to one", err)
	}
	return filepath.Join(data, "windrow"), nil
}

// A folder holds one private Postgres: its data, and the files below.
type folder string

const (
	dataDir      = "data"
	passwordFile = "password"
	portFile     = "port"
	logFile      = "server.log"
	gateLock     = "gate.lock"
	usersLock    = "users.lock"
	keeperLock   = "keeper.lock"
	serverLock   = "server.lock"
)

// makeFolder creates home and its "postgres" folder if they are missing.
func makeFolder(home string) (folder, error) {
	dir, err := filepath.Abs(filepath.Join(home, "postgres"))
	if err != nil {
		return "", err
	}
	mode := fs.FileMode(0o700)
	if isRoot() {
		mode = 0o711 // the server's account passes through to its data
	}
	if err := makeDirs(dir, mode); err != nil {
		return "", fmt.Errorf("%w; set WINDROW_HOME to a folder that you can write to", err)
	}
	info, err := os.Stat(dir)
	if err != nil {
		return "", err
	}
	if uid := ownerOf(info).Uid; int(uid) != os.Geteuid() {
		return "", fmt.Errorf("%s belongs to another user (uid %d); run as that user, or set WINDROW_HOME to a folder of your own", dir, uid)
	}
	return folder(dir), nil
}

// makeDirs is os.MkdirAll, except that the folders it creates get mode whatever the umask.
func makeDirs(dir string, mode fs.FileMode) error {
	err := os.Mkdir(dir, mode)
	if errors.Is(err, fs.ErrNotExist) {
		if err := makeDirs(filepath.Dir(dir), mode); err != nil {
			return err
		}
		err = os.Mkdir(dir, mode)
	}
	switch {
	case err == nil:
		return os.Chmod(dir, mode)
	case errors.Is(err, fs.ErrExist):
		return nil
	default:
		return err
	}
}

func (f folder) path(names ...string) string {
	return filepath.Join(string(f), filepath.Join(names...))
}

// write replaces a file durably and all at once. Only its owner can read it.
func (f folder) write(name, content string) error {
	draft := name + ".new"
	if err := writeSynced(f.path(draft), os.O_CREATE|os.O_TRUNC, content); err != nil {
		return err
	}
	return f.rename(draft, name)
}

// rename returns once the new name is durable.
func (f folder) rename(from, to string) error {
	if err := os.Rename(f.path(from), f.path(to)); err != nil {
		return err
	}
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func writeSynced(path string, flag int, content string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NOFOLLOW|flag, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Sync(), file.Close())
}
