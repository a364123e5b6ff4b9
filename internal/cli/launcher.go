package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/embedded"
	"github.com/windrow-batch/windrow/internal/engine"
	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/launcher"
)

var launchers = []string{"nats", "process", "kubernetes"}

// launcherFlags say how workers come to exist.
type launcherFlags struct {
	kind       string
	maxWorkers int

	command, logDir string
	args, env       []string
	cleanEnv        bool

	kubernetes kubernetesFlags
}

func (l *launcherFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&l.kind, "launcher", "nats", "the `kind` of workers: nats (resident or embedded), or process or kubernetes (one for each partition), whose flags --help shows if it is given too")
	offer(cmd, "launcher", launchers...)
	flags.IntVar(&l.maxWorkers, "max-workers", runtime.GOMAXPROCS(0), "with process or kubernetes: run at most `N` workers at once")
	endSection(cmd, "Flags for workers")
	flags.StringVar(&l.command, "worker-command", "", "the worker's `program`; by default this one's worker verb")
	flags.StringArrayVar(&l.args, "worker-arg", nil, "pass this `argument` to each worker; repeatable")
	flags.StringArrayVar(&l.env, "worker-env", nil, "set `NAME=VALUE` for each worker, or pass on NAME; repeatable")
	flags.BoolVar(&l.cleanEnv, "worker-clean-env", false, "pass on no variables but those and the database's")
	flags.StringVar(&l.logDir, "worker-log-dir", "", "the `folder` for the workers' logs; by default logs under WINDROW_HOME")
	endSection(cmd, launcherSection+"process")
	l.kubernetes.add(flags)
	endSection(cmd, launcherSection+"kubernetes")
}

func (l *launcherFlags) launches() bool { return l.kind != "" && l.kind != "nats" }

func (l *launcherFlags) check(cmd *cobra.Command) error {
	flags := cmd.Flags()
	switch {
	case flags.Lookup("launcher") == nil:
		return nil
	case !slices.Contains(launchers, l.kind):
		return fmt.Errorf("--launcher is %q, but must be nats, process or kubernetes", l.kind)
	case l.maxWorkers < 1:
		return errors.New("--max-workers must be at least 1")
	case !l.launches() && flags.Changed("max-workers"):
		return errors.New("--max-workers goes with --launcher process or kubernetes; embedded workers have --slots")
	case l.launches() && flags.Changed("detach"):
		return errors.New("a detached run uses the launcher of the resident manager, so give --launcher to serve")
	case l.kind != "process" && slices.ContainsFunc([]string{"command", "arg", "env", "clean-env", "log-dir"}, func(name string) bool { return flags.Changed("worker-" + name) }):
		return errors.New("the --worker-... flags go with --launcher process")
	case l.kind != "kubernetes" && l.kubernetes.given():
		return errors.New("the --kube... flags go with --launcher kubernetes")
	}
	return nil
}

// startLauncher has e start a worker for each partition.
func (a *app) startLauncher(ctx context.Context, e *engine.Engine) (err error) {
	var platform launcher.Platform
	switch {
	case a.launcher.kind == "process":
		platform, err = a.processes(e.Store.Pool().Config().ConnString())
	case a.private():
		err = flow.Hint(errors.New("Pods cannot reach the private Postgres"), "name the database with --database-url or DATABASE_URL") //nolint:staticcheck // a proper noun
	default:
		platform, err = a.launcher.kubernetes.platform(e.Store.Deployment(), a.log)
	}
	if err == nil {
		e.Launch(ctx, platform, a.launcher.maxWorkers)
	}
	return flow.Refuse(err)
}

func (a *app) processes(databaseURL string) (launcher.Processes, error) {
	l := &a.launcher
	p := launcher.Processes{Command: slices.Concat([]string{l.command}, l.args), LogDir: l.logDir, Log: a.log}
	if l.command == "" {
		self, err := os.Executable()
		if err != nil {
			return p, err
		}
		p.Command = slices.Concat([]string{self, "worker"}, l.args)
	}
	if p.LogDir == "" {
		home, err := embedded.Home()
		if err != nil {
			return p, err
		}
		p.LogDir = filepath.Join(home, "logs")
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if !l.cleanEnv || strings.HasPrefix(name, "PG") || slices.Contains(l.env, name) {
			p.Env = append(p.Env, variable)
		}
	}
	// The password goes by the environment, which other users cannot list.
	p.Env = append(p.Env, "DATABASE_URL="+databaseURL)
	for _, variable := range l.env {
		if strings.Contains(variable, "=") {
			p.Env = append(p.Env, variable)
		}
	}
	return p, nil
}
