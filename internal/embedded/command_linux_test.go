package embedded

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// A machine runs commands as one user, with a home folder that nobody else can enter.
type machine struct {
	t       *testing.T
	program string
	user    *syscall.Credential
	env     []string
	home    string
	folder  folder
}

// forEachUser runs test as ourselves and, if we are root, as an ordinary user too.
func forEachUser(t *testing.T, test func(*testing.T, *machine)) {
	t.Run("self", func(t *testing.T) {
		t.Parallel()
		test(t, newMachine(t, nil))
	})
	if isRoot() {
		t.Run("nobody", func(t *testing.T) {
			t.Parallel()
			test(t, newMachine(t, &syscall.Credential{Uid: 65534, Gid: 65534}))
		})
	}
}

func newMachine(t *testing.T, user *syscall.Credential) *machine {
	t.Helper()
	dir := t.TempDir()
	home := filepath.Join(dir, "my hömé")
	check(t, os.Mkdir(home, 0o700))
	program, err := os.Executable()
	check(t, err)
	if user != nil {
		check(t, os.Chmod(filepath.Dir(dir), 0o755))
		check(t, os.Chmod(dir, 0o755))
		check(t, handOver(home, user))
		copied := filepath.Join(dir, "program")
		check(t, exec.Command("install", "-m", "755", program, copied).Run())
		program = copied
	}
	// Share our programs, so that a machine without Postgres downloads them only once.
	cluster, err := NewCluster(t.Context(), t.TempDir(), quiet)
	check(t, err)
	return &machine{
		t: t, program: program, user: user, home: home,
		folder: folder(filepath.Join(home, ".local", "share", "windrow", "postgres")),
		env: []string{
			"HOME=" + home, "TMPDIR=" + home, "PATH=" + cluster.bin, "GORACE=atexit_sleep_ms=0",
			"LC_ALL=en_US.ISO-8859-1", "PGDATA=" + filepath.Join(home, "other"), "PGPORT=1",
		},
	}
}

// A command is a real process that holds a server open.
type command struct {
	*exec.Cmd
	t      *testing.T
	input  io.Closer
	output *bufio.Reader
}

func (m *machine) start(server string) *command {
	m.t.Helper()
	output, writer, err := os.Pipe()
	check(m.t, err)
	c := &command{Cmd: exec.Command(m.program), t: m.t, output: bufio.NewReader(output)}
	c.Dir, c.Env = "/", append([]string{holdVariable + "=" + server}, m.env...)
	c.Stdout, c.Stderr = writer, writer
	c.ExtraFiles = []*os.File{9: writer} // as a shell may pass down
	c.SysProcAttr = &syscall.SysProcAttr{Credential: m.user, Setpgid: true}
	c.input, err = c.StdinPipe()
	check(m.t, err)
	check(m.t, c.Start())
	check(m.t, writer.Close())
	m.t.Cleanup(func() {
		_ = c.input.Close()
		_ = c.Wait()
		_ = output.Close()
	})
	return c
}

// url waits until the command has its server.
func (c *command) url() string {
	c.t.Helper()
	var said strings.Builder
	for {
		line, err := c.output.ReadString('\n')
		if err != nil {
			c.t.Fatalf("the command ended with: %s", &said)
		}
		if strings.HasPrefix(line, "postgres://") || strings.HasPrefix(line, "nats://") {
			return strings.TrimSpace(line)
		}
		said.WriteString(line)
	}
}

// finish lets the command end by itself.
func (c *command) finish() {
	c.t.Helper()
	check(c.t, c.input.Close())
	if output, err := c.wait(); err != nil {
		c.t.Fatalf("%v: %s", err, output)
	}
}

// interrupt signals the command's process group, as a terminal does.
func (c *command) interrupt(signal syscall.Signal) {
	c.t.Helper()
	check(c.t, syscall.Kill(-c.Process.Pid, signal))
	if _, err := c.wait(); err == nil {
		c.t.Fatalf("the command survived %v", signal)
	}
}

// wait reads to the end of the output, so it hangs if a keeper holds the pipe.
func (c *command) wait() ([]byte, error) {
	output, _ := io.ReadAll(c.output)
	return output, c.Wait()
}

// startIdle returns the pid of a process that does nothing until the test ends.
func startIdle(t *testing.T, account *syscall.Credential) int {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sleep", "600")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: account}
	check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return cmd.Process.Pid
}

// processes returns the keeper, the postmaster, and then the postmaster's children.
func (m *machine) processes() []int {
	m.t.Helper()
	postmaster, err := m.folder.readNumber(serverLock)
	check(m.t, err)
	keeper, alive := parentOf(postmaster)
	arguments, _ := os.ReadFile("/proc/" + strconv.Itoa(keeper) + "/cmdline")
	if !alive || !strings.Contains(string(arguments), string(m.folder)) {
		m.t.Fatalf("process %d is not the child of our keeper", postmaster)
	}
	pids := []int{keeper, postmaster}
	entries, err := os.ReadDir("/proc")
	check(m.t, err)
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		if parent, _ := parentOf(pid); parent == postmaster {
			pids = append(pids, pid)
		}
	}
	return pids
}

func parentOf(pid int) (parent int, alive bool) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return 0, false
	}
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	parent, _ = strconv.Atoi(fields[1])
	return parent, fields[0] != "Z"
}

func signalAll(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // a session's process may have ended
	}
}

func awaitExit(t *testing.T, pids []int) {
	t.Helper()
	for _, pid := range pids {
		eventually(t, "process "+strconv.Itoa(pid)+" has ended", func() bool {
			_, alive := parentOf(pid)
			return !alive
		})
	}
}
