package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/embedded"
)

// The ways to Windrow that every case has.
const (
	windrowName     = "windrow"
	distributedName = "windrow-nats"
)

// command returns the whole of a manager's arguments.
func (o *options) command(args []string) []string {
	return slices.Concat(args, []string{"--json"}, o.managerFlags)
}

// describeCommand leaves out the folder of the inputs.
func (o *options) describeCommand(program string, args []string) string {
	return "`" + program + " " + strings.ReplaceAll(strings.Join(o.command(args), " "), o.dir+"/", "") + "`"
}

// windrow is the manager with nothing configured but the database.
func windrow(s *server, opts options, args []string, reads ...string) contender {
	return contender{
		name:  windrowName,
		note:  opts.describeCommand("manager", args) + ", from start to exit",
		reads: reads,
		run: func(ctx context.Context) (measurement, error) {
			return runProcesses(ctx, opts, 0, args, "DATABASE_URL="+s.url)
		},
	}
}

// distributed is the manager with NATS and the workers in processes of their own.
func distributed(s *server, opts options, args []string, reads ...string) contender {
	return contender{
		name:  distributedName,
		way:   "NATS and worker processes",
		note:  fmt.Sprintf("the same job on an external NATS and %d worker processes, which start with the manager", opts.workers),
		reads: reads,
		run: func(ctx context.Context) (measurement, error) {
			nats, natsURL, err := startNATS(ctx)
			if err != nil {
				return measurement{}, err
			}
			m, err := runProcesses(ctx, opts, opts.workers, args, "DATABASE_URL="+s.url, "NATS_URL="+natsURL)
			natsPeak, natsErr := nats.stop()
			m.peaks = append(m.peaks, natsPeak)
			return m, errors.Join(err, natsErr)
		},
	}
}

// runProcesses times everything from the first start to the manager's exit, then stops the workers.
func runProcesses(ctx context.Context, opts options, workers int, args []string, env ...string) (measurement, error) {
	if err := forgetOwnPeak(); err != nil {
		return measurement{}, err
	}
	var (
		residents   []*process
		managerPeak peak
	)
	m, err := timed(func() (err error) {
		for i := range workers {
			worker := newProcess(ctx, fmt.Sprintf("worker %d", i+1), env, opts.worker)
			if err := worker.Start(); err != nil {
				return err
			}
			residents = append(residents, worker)
		}
		manager := newProcess(ctx, "manager", env, opts.manager, opts.command(args)...)
		if err := manager.Start(); err != nil {
			return err
		}
		managerPeak, err = manager.wait()
		return err
	})
	m.peaks = []peak{managerPeak}
	for _, worker := range residents {
		workerPeak, workerErr := worker.stop()
		m.peaks, err = append(m.peaks, workerPeak), errors.Join(err, workerErr)
	}
	return m, err
}

const natsVerb = "nats"

// startNATS runs this program again as a NATS server, so that its memory is counted apart.
func startNATS(ctx context.Context) (_ *process, url string, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, "", err
	}
	nats := newProcess(ctx, "nats", nil, self, natsVerb)
	url, err = nats.startResident()
	return nats, url, err
}

func natsCommand() *cobra.Command {
	return &cobra.Command{
		Use:    natsVerb,
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			nats, err := embedded.StartNATS()
			if err != nil {
				return err
			}
			fmt.Println(nats.URL)
			<-cmd.Context().Done()
			return nats.Close()
		},
	}
}
