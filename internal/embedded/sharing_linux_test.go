package embedded

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestSimultaneousCommandsShareOneServer(t *testing.T) {
	t.Parallel()
	forEachUser(t, func(t *testing.T, m *machine) {
		commands := []*command{m.start("postgres"), m.start("postgres"), m.start("postgres"), m.start("postgres")}
		url := commands[0].url()
		for _, c := range commands[1:] {
			if c.url() != url {
				t.Fatal("two commands got different URLs")
			}
		}
		query(t, url, storeRow)
		started, pids := query(t, url, startTime), m.processes()
		for _, c := range commands {
			if query(t, url, startTime) != started {
				t.Fatal("the server restarted while in use")
			}
			c.finish()
		}
		if _, alive := parentOf(pids[1]); alive {
			t.Error("the server outlived its last user")
		}
		awaitExit(t, pids)

		if m.start("postgres").url() != url {
			t.Error("the URL changed between starts")
		}
		wantRow(t, url)
	})
}

func TestServerOutlivesItsStarterButNotItsLastUser(t *testing.T) {
	t.Parallel()
	forEachUser(t, func(t *testing.T, m *machine) {
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
			starter := m.start("postgres")
			url := starter.url()
			other := m.start("postgres")
			other.url()
			started, pids := query(t, url, startTime), m.processes()
			starter.interrupt(signal)
			if query(t, url, startTime) != started {
				t.Fatalf("the server restarted after its starter got %v", signal)
			}
			other.interrupt(signal)
			awaitExit(t, pids)
		}
	})
}

func TestServerComesBackWhileInUse(t *testing.T) {
	t.Parallel()
	forEachUser(t, func(t *testing.T, m *machine) {
		url := m.start("postgres").url()
		query(t, url, storeRow)
		for name, victims := range map[string]func([]int) []int{
			"the postmaster":  func(pids []int) []int { return pids[1:2] },
			"all of Postgres": func(pids []int) []int { return pids[1:] },
			"the keeper":      func(pids []int) []int { return pids[:1] },
		} {
			pids := m.processes()
			signalAll(victims(pids), syscall.SIGKILL)
			awaitExit(t, pids[1:])
			eventually(t, "the server is back after the death of "+name, func() bool {
				_, err := tryQuery(t.Context(), url, startTime)
				return err == nil
			})
			wantRow(t, url)
		}
	})
}

func TestNextCommandRecoversAfterEverythingIsKilled(t *testing.T) {
	t.Parallel()
	forEachUser(t, func(t *testing.T, m *machine) {
		first := m.start("postgres")
		query(t, first.url(), storeRow)
		pids := append(m.processes(), first.Process.Pid)
		signalAll(pids, syscall.SIGSTOP) // so that none reacts to another's death
		signalAll(pids, syscall.SIGKILL)
		awaitExit(t, pids)

		// As after a reboot, the old server's pid now belongs to a live process of the same account.
		account, err := serverAccount(m.folder)
		check(t, err)
		stranger := startIdle(t, account)
		for _, path := range []string{m.folder.path(serverLock), m.folder.path(dataDir, pidFile)} {
			text, err := os.ReadFile(path)
			check(t, err)
			check(t, os.WriteFile(path, []byte(strings.Replace(string(text), strconv.Itoa(pids[1]), strconv.Itoa(stranger), 1)), 0o600))
		}

		wantRow(t, m.start("postgres").url())
		if _, alive := parentOf(stranger); !alive {
			t.Error("the stranger was killed")
		}
	})
}

func TestCommandKilledDuringTheFirstStart(t *testing.T) {
	t.Parallel()
	var m *machine
	exists := func(path ...string) bool {
		_, err := os.Stat(m.folder.path(path...))
		return err == nil
	}
	eventually(t, "a kill has come before the end of initdb", func() bool {
		m = newMachine(t, nil)
		first := m.start("postgres")
		eventually(t, "initdb has begun", func() bool { return exists(dataDir+".new", "PG_VERSION") || exists(dataDir) })
		inTime := !exists(dataDir)
		first.interrupt(syscall.SIGKILL)
		return inTime
	})
	url := m.start("postgres").url()
	query(t, url, storeRow)
	wantRow(t, url)
}

// Whenever a command arrives, relative to the last one's leaving or being killed, it gets a server that stays.
func TestArrivingAsTheLastLeaves(t *testing.T) {
	t.Parallel()
	m := newMachine(t, nil)
	random := rand.New(rand.NewPCG(1, 2))
	last := m.start("postgres")
	query(t, last.url(), storeRow)
	for range 15 {
		next := m.start("postgres")
		time.Sleep(time.Duration(random.IntN(8000)) * time.Microsecond)
		if random.IntN(2) == 0 {
			last.interrupt(syscall.SIGKILL)
		} else {
			last.finish()
		}
		wantRow(t, next.url())
		last = next
	}
}

func TestStoreOfAKilledNATSIsSwept(t *testing.T) {
	t.Parallel()
	m := newMachine(t, nil)
	wantStores := func(want int) {
		t.Helper()
		stores, err := filepath.Glob(filepath.Join(m.home, storePrefix+"*"))
		if err != nil || len(stores) != want {
			t.Fatalf("stores = %v, %v; want %d", stores, err, want)
		}
	}
	killed, live := m.start("nats"), m.start("nats")
	killed.url()
	live.url()
	killed.interrupt(syscall.SIGKILL)
	wantStores(2)
	later := m.start("nats")
	later.url()
	later.finish()
	wantStores(1)
	live.finish()
	wantStores(0)
}
