package embedded

import (
	"os"
	"syscall"
)

// rootCacheDir holds root's downloads, where the server's account can run them.
const rootCacheDir = "/Library/Caches/windrow"

func userDataDir() (string, error) {
	if isRoot() {
		return "/Library/Application Support", nil // the server's account cannot enter root's home
	}
	return os.UserConfigDir()
}

// seenByAccount returns the path by which another account reaches the folder. It needs the right
// to pass through every folder above.
func (f folder) seenByAccount() string { return string(f) }

// childAttributes keeps the terminal's signals from a child.
func childAttributes(account *syscall.Credential) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: account, Setpgid: true}
}

// stopOrphan shuts down a server that outlived its keeper.
func stopOrphan(pid int) { _ = syscall.Kill(pid, fastShutdown) }
