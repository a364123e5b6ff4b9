package containers

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	ports "github.com/moby/moby/api/types/network"
	tc "github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/network"
	"github.com/testcontainers/testcontainers-go/wait"

	"github.com/windrow-batch/windrow/integration/rig"
)

// servers are a Postgres and a NATS server on a network of their own.
type servers struct {
	network  *tc.DockerNetwork
	password string
	address  string // of Postgres, as the host sees it
}

func startServers(t *testing.T) *servers {
	t.Helper()
	docker(t, "image", "inspect", postgresImage, natsImage, windrowImage) // a missing one must not be pulled
	s := &servers{password: rand.Text()}
	var err error
	s.network, err = network.New(t.Context(), network.WithLabels(map[string]string{"windrow.test": project}))
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, s.network.Remove(context.Background())) })

	const port = "5432/tcp"
	postgres := s.start(t, "postgres", postgresImage,
		tc.WithEnv(map[string]string{"POSTGRES_USER": "batch", "POSTGRES_PASSWORD": s.password}),
		tc.WithCmd("postgres", "-c", "max_connections=400"),
		tc.WithExposedPorts(port),
		tc.WithHostConfigModifier(func(config *container.HostConfig) {
			config.PortBindings = ports.PortMap{ports.MustParsePort(port): {{HostIP: netip.MustParseAddr("127.0.0.1")}}}
		}),
		tc.WithWaitStrategy(wait.ForLog("ready to accept connections")))
	s.address = docker(t, "port", postgres.id, port)
	s.start(t, "nats", natsImage,
		tc.WithEnv(map[string]string{"NATS_PASSWORD": strconv.Quote(s.password)}),
		tc.WithFiles(tc.ContainerFile{HostFilePath: filepath.Join(rig.Root, "deploy/compose/nats.conf"), ContainerFilePath: "/nats.conf", FileMode: 0o644}),
		tc.WithCmd("nats-server", "--config", "/nats.conf"),
		tc.WithWaitStrategy(wait.ForLog("Server is ready")))
	return s
}

// A host is a container. It is removed when its test ends, and its log is shown if the test has failed.
type host struct {
	t        *testing.T
	id, name string
}

func (s *servers) start(t *testing.T, name, image string, options ...tc.ContainerCustomizer) host {
	t.Helper()
	started, err := tc.Run(t.Context(), image, append(options,
		network.WithNetwork([]string{name}, s.network),
		tc.WithLabels(map[string]string{"windrow.test": project}),
		tc.WithConfigModifier(func(config *container.Config) { config.Hostname = name }))...)
	tc.CleanupContainer(t, started, tc.StopTimeout(0))
	rig.Must(t, err)
	h := host{t: t, id: started.ID, name: name}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s:\n%.6000s", name, h.log())
		}
	})
	return h
}

func (h host) log() string {
	h.t.Helper()
	log, err := exec.Command("docker", "logs", h.id).CombinedOutput()
	rig.Must(h.t, err)
	return string(log)
}

func (h host) exitCode() string {
	h.t.Helper()
	ctx, cancel := context.WithTimeout(h.t.Context(), rig.Patience)
	defer cancel()
	return output(h.t, exec.CommandContext(ctx, "docker", "wait", h.id))
}

// A cluster is one test's deployment on the servers: a database, a snapshot, and containers that see both.
type cluster struct {
	rig.Site
	*servers
	t        *testing.T
	database string
	want     rig.Arxiv
}

func (s *servers) newCluster(t *testing.T) *cluster {
	t.Helper()
	c := &cluster{Site: rig.Bare(t), servers: s, t: t, database: "test_" + strings.ToLower(rand.Text())}
	c.DatabaseURL = databaseURL(s.password, s.address, "batch")
	c.Exec("CREATE DATABASE " + c.database)
	c.DatabaseURL = databaseURL(s.password, s.address, c.database)
	c.want = rig.Arxiv{Content: rig.Snapshot(t, 6, 3000)}
	return c
}

func databaseURL(password, address, database string) string {
	return fmt.Sprintf("postgres://batch:%s@%s/%s", password, address, database)
}

func (c *cluster) windrow(name string, options ...tc.ContainerCustomizer) host {
	c.t.Helper()
	return c.start(c.t, name, windrowImage, append(options,
		tc.WithFiles(tc.ContainerFile{Reader: bytes.NewReader(c.want.Content), ContainerFilePath: "/snapshot.json", FileMode: 0o644}),
		tc.WithEnv(map[string]string{
			"DATABASE_URL": databaseURL(c.password, "postgres", c.database),
			"NATS_URL":     "nats://windrow:" + c.password + "@nats",
		}))...)
}

func (c *cluster) worker(name string, slots int) host {
	c.t.Helper()
	return c.windrow(name, tc.WithEntrypoint("/usr/local/bin/worker"), tc.WithCmd("--slots", strconv.Itoa(slots)),
		tc.WithWaitStrategy(wait.ForLog("worker ready")))
}

func (c *cluster) run(flags ...string) host {
	c.t.Helper()
	return c.windrow("manager", tc.WithCmd("run", "arxiv", "file=/snapshot.json", "--json"), tc.WithCmdArgs(flags...))
}

// completed expects the result of an undisturbed run, reached in one execution.
func (c *cluster) completed(manager host) {
	c.t.Helper()
	if code := manager.exitCode(); code != "0" {
		c.t.Fatalf("the manager exited with %s", code)
	}
	checkArxiv(c.t, c.Site, c.want, docker(c.t, "logs", manager.id))
	equal(c.t, "executions", rig.Value[int](c.Site, `SELECT count(*) FROM windrow.windrow_execution`), 1)
}

// checkArxiv holds the tables, and what a run with --json printed, against the oracle.
func checkArxiv(t *testing.T, s rig.Site, want rig.Arxiv, stdout string) {
	t.Helper()
	var report rig.Report
	rig.Must(t, json.Unmarshal([]byte(stdout), &report))
	steps, differences := want.Compare(s)
	for _, difference := range differences {
		t.Error(difference)
	}
	if report.Status != "COMPLETED" || !slices.Equal(report.Steps, steps) {
		t.Errorf("the report is %+v, want the steps %+v", report, steps)
	}
	s.CheckClean()
}

// slowRun starts a run of four partitions in which every chunk takes half a second, until hurry is
// called. It so stays in mid-run for over a minute, and its workers are nearly always in a transaction.
func (c *cluster) slowRun() (manager host, hurry func()) {
	c.t.Helper()
	c.Exec(`
		CREATE TABLE brake AS SELECT 0.5 AS seconds;
		CREATE FUNCTION brake() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN PERFORM pg_sleep(seconds) FROM public.brake; RETURN NULL; END';
		CREATE TRIGGER brake AFTER UPDATE ON windrow.windrow_partition
			FOR EACH ROW WHEN (NEW.read > OLD.read) EXECUTE FUNCTION brake()`)
	return c.run("--partitions=4", "--chunk-size=5"), func() { c.Exec(`DELETE FROM brake`) }
}

// holdings returns how many records have been committed of each partition that a worker owns.
func (c *cluster) holdings(worker host) map[string]int {
	c.t.Helper()
	return rig.Value[map[string]int](c.Site, `
		SELECT coalesce(jsonb_object_agg(id, read), '{}') FROM windrow.windrow_partition
		WHERE token IS NOT NULL AND starts_with(worker, $1)`, worker.name)
}

// awaitWorking waits until a worker owns so many partitions, and has itself committed a chunk of each.
func (c *cluster) awaitWorking(worker host, partitions int) {
	c.t.Helper()
	var first map[string]int
	rig.Eventually(c.t, func() error {
		now := c.holdings(worker)
		if len(first) != partitions {
			first = now
		}
		if len(now) != partitions || !maps.EqualFunc(now, first, func(now, first int) bool { return now > first }) {
			return fmt.Errorf("%s holds %v, after %v; want progress in %d partitions", worker.name, now, first, partitions)
		}
		return nil
	})
}
