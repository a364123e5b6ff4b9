package containers

import (
	"strings"
	"testing"

	"github.com/windrow-batch/windrow/integration/rig"
)

// lapsed is what the manager says when it has had to wait for a lease.
const lapsed = "has gone silent"

func TestWorkers(t *testing.T) {
	t.Parallel()
	servers := startServers(t)
	for name, test := range map[string]func(*cluster){
		"full run": fullRun, "scaling": scaling, "killed": killed, "paused": paused, "cut off": cutOff,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(servers.newCluster(t))
		})
	}
}

func fullRun(c *cluster) {
	c.worker("first", 2)
	c.worker("second", 2)
	c.completed(c.run("--partitions=16"))
	equal(c.t, "workers that took part", rig.Value[int](c.Site, `SELECT count(DISTINCT worker) FROM windrow.windrow_partition`), 2)
}

func scaling(c *cluster) {
	first := c.worker("first", 1)
	manager, hurry := c.slowRun()
	c.awaitWorking(first, 1)

	second := c.worker("second", 4)
	c.awaitWorking(second, 3)

	docker(c.t, "stop", first.id)
	equal(c.t, "exit code after docker stop", first.exitCode(), "0")
	equal(c.t, "partitions that the stopped worker holds", len(c.holdings(first)), 0)
	c.awaitWorking(second, 4)

	hurry()
	c.completed(manager)
	equal(c.t, "a lease lapsed", strings.Contains(manager.log(), lapsed), false)
}

func killed(c *cluster) {
	takeOver(c, func(victim host) { docker(c.t, "kill", victim.id) }, func(victim host) { docker(c.t, "start", victim.id) })
}

func paused(c *cluster) {
	takeOver(c, func(victim host) { docker(c.t, "pause", victim.id) }, func(victim host) { docker(c.t, "unpause", victim.id) })
}

func cutOff(c *cluster) {
	takeOver(c,
		func(victim host) { docker(c.t, "network", "disconnect", c.network.Name, victim.id) },
		func(victim host) { docker(c.t, "network", "connect", c.network.Name, victim.id) })
}

// takeOver strikes a worker in mid-run, and expects another to take its partitions. The victim then
// comes back with whatever it had in hand, and must do no harm and be fit to finish the run alone.
func takeOver(c *cluster, strike, heal func(victim host)) {
	victim := c.worker("victim", 4)
	manager, hurry := c.slowRun()
	c.awaitWorking(victim, 4)
	heir := c.worker("heir", 4)

	strike(victim)
	c.awaitWorking(heir, 4)
	equal(c.t, "a lease lapsed", strings.Contains(manager.log(), lapsed), true)

	heal(victim)
	c.Await(`SELECT EXISTS (SELECT FROM windrow.windrow_worker WHERE starts_with(name, $1) AND expires_at > now())`, victim.name)
	docker(c.t, "stop", heir.id)
	c.awaitWorking(victim, 4)

	hurry()
	c.completed(manager)
}
