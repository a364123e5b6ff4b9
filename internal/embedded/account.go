package embedded

import (
	"errors"
	"io/fs"
	"os"
	"os/user"
	"strconv"
	"syscall"
)

func isRoot() bool { return os.Geteuid() == 0 }

func ownerOf(info fs.FileInfo) *syscall.Credential {
	stat := info.Sys().(*syscall.Stat_t) //nolint:errcheck // so it is on every Unix
	return &syscall.Credential{Uid: stat.Uid, Gid: stat.Gid}
}

// serverAccount returns the account that Postgres runs as, or nil for our own. Postgres refuses to run as
// root, so root uses the owner of the existing data, or else an unprivileged account.
func serverAccount(f folder) (*syscall.Credential, error) {
	if !isRoot() {
		return nil, nil //nolint:nilnil // no other account is needed
	}
	if info, err := os.Stat(f.path(dataDir)); err == nil && ownerOf(info).Uid != 0 {
		return ownerOf(info), nil
	}
	for _, name := range []string{"postgres", "nobody"} {
		found, err := user.Lookup(name)
		if err != nil {
			continue
		}
		uid, uidErr := strconv.Atoi(found.Uid)
		gid, gidErr := strconv.Atoi(found.Gid)
		return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, errors.Join(uidErr, gidErr)
	}
	return nil, errors.New(`the server cannot run as root, and there is no account "postgres" or "nobody"; add one, or run as an ordinary user`)
}

// handOver gives a file that we made to the server's account.
func handOver(path string, account *syscall.Credential) error {
	if account == nil {
		return nil
	}
	return os.Lchown(path, int(account.Uid), int(account.Gid))
}
