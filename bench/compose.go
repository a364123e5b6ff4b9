package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

const composeName = "windrow-compose"

// A cluster is the checkout's docker-compose.yml as a project of its own. It has the
// images that .env names, and nothing else in common with the cluster of make up.
type cluster struct {
	program  []string
	env      []string
	password string
}

// raceOnCompose is a case of its own, as the cluster has its own Postgres, and its health checks would slow other races.
func raceOnCompose(ctx context.Context, _ *server, opts options) (_ []outcome, err error) {
	if !opts.wants(contender{name: composeName}) {
		return nil, nil
	}
	c := newCluster(ctx, opts)
	if lack := c.checkImages(ctx); lack != nil {
		fmt.Printf("\nLeft out: Compose, which needs a Docker engine and the images of `make up` or `make local-images`.\n")
		progress("  %v", lack)
		return nil, nil
	}
	defer func() {
		_, downErr := c.output(context.WithoutCancel(ctx), "--profile", "command", "down", "--volumes", "--timeout", "1")
		err = errors.Join(err, downErr)
	}()
	s, err := c.up(ctx, opts.workers)
	if err != nil {
		return nil, err
	}
	ours := func(_ string, args []string) []contender { return []contender{c.manager(opts, args)} }
	in, err := waysIn.race(ctx, s, opts, ours)
	if err != nil {
		return nil, err
	}
	out, err := waysOut.race(ctx, s, opts, ours)
	return []outcome{in, out}, err
}

func newCluster(ctx context.Context, opts options) cluster {
	c := cluster{program: []string{"docker", "compose"}, password: rand.Text()}
	if exec.CommandContext(ctx, "docker", "compose", "version").Run() != nil {
		c.program = []string{"docker-compose"}
	}
	c.env = []string{
		"COMPOSE_PROJECT_NAME=windrow-bench-" + strings.ToLower(rand.Text()[:8]),
		"POSTGRES_PASSWORD=" + c.password, "NATS_PASSWORD=" + rand.Text(), "WINDROW_TOKEN=" + rand.Text(), "POSTGRES_PORT=0", "WINDROW_PORT=0",
		"WINDROW_DATA=" + opts.dir, "WINDROW_OUT=" + opts.dir, fmt.Sprintf("WINDROW_USER=%d:%d", os.Getuid(), os.Getgid()),
	}
	return c
}

func (c cluster) process(ctx context.Context, args ...string) *process {
	return newProcess(ctx, "compose", c.env, c.program[0], slices.Concat(c.program[1:], args)...)
}

func (c cluster) output(ctx context.Context, args ...string) ([]byte, error) {
	p := c.process(ctx, args...)
	out, err := p.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", p, err, &p.stderr)
	}
	return bytes.TrimSpace(out), nil
}

// checkImages fails unless the cluster can start with nothing to pull or build.
func (c cluster) checkImages(ctx context.Context) error {
	text, err := c.output(ctx, "config")
	if err != nil {
		return err
	}
	var config struct {
		Services map[string]struct{ Image string }
	}
	if err := yaml.Unmarshal(text, &config); err != nil {
		return err
	}
	for _, service := range config.Services {
		if err := exec.CommandContext(ctx, "docker", "image", "inspect", service.Image).Run(); err != nil {
			return fmt.Errorf("docker image inspect %s: %w", service.Image, err)
		}
	}
	return nil
}

// up returns the cluster's Postgres once every worker has joined.
func (c cluster) up(ctx context.Context, workers int) (*server, error) {
	progress("Starting the Compose cluster")
	if _, err := c.output(ctx, "up", "--detach", "--no-build", "--scale", fmt.Sprint("worker=", workers), "worker"); err != nil {
		return nil, err
	}
	address, err := c.output(ctx, "port", "postgres", "5432")
	if err != nil {
		return nil, err
	}
	url := fmt.Sprintf("postgres://batch:%s@%s/batch", c.password, address)
	joined := fmt.Sprintf("DO $$ BEGIN ASSERT (SELECT count(*) FROM windrow.windrow_worker WHERE slots > 0) = %d, 'not every worker has joined'; END $$", workers)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err := execOn(ctx, url, joined); err == nil || ctx.Err() != nil || time.Now().After(deadline) {
			return &server{adminURL: url, url: url, inUse: true}, err
		}
	}
}

func (c cluster) manager(opts options, args []string) contender {
	// The state outlives each run, so it knows the file from the last.
	args = append(slices.Clone(args), "--again")
	return contender{
		name: composeName, way: "Compose",
		note: fmt.Sprintf("%s, from start to exit, with %d workers up", opts.describeCommand("compose run --rm manager", args), opts.workers),
		run: func(ctx context.Context) (measurement, error) {
			command := []string{"run", "--rm", "-T", "manager"}
			for _, arg := range opts.command(args) {
				command = append(command, strings.Replace(arg, opts.dir, "/out", 1))
			}
			return timed(func() error {
				_, err := c.output(ctx, command...)
				return err
			})
		},
	}
}
