package embedded

import (
	"os"
	"path/filepath"
	"syscall"
)

// rootCacheDir holds root's downloads, where the server's account can run them.
const rootCacheDir = "/var/cache/windrow"

func userDataDir() (string, error) {
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return dir, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".local", "share"), err
}

// seenByAccount returns the path by which another account reaches the folder, which it inherits as
// descriptor 3. That needs no right to the folders above, such as /root, and grants none.
func (folder) seenByAccount() string { return "/proc/self/fd/3" }

// childAttributes keeps the terminal's signals from a child, and has it shut down if we are killed.
func childAttributes(account *syscall.Credential) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Credential: account, Setpgid: true, Pdeathsig: fastShutdown}
}

// stopOrphan has nothing to do: the kernel signalled the server when its parent died.
func stopOrphan(int) {}
