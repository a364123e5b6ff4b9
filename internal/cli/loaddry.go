package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/windrow-batch/windrow/internal/load"
	"github.com/windrow-batch/windrow/internal/manager"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// dryReport is what a dry run of load prints.
type dryReport struct {
	*repo.Report
	load.Preview
	Problems load.Problems `json:"problems"`
}

// dryRun runs a load that publishes nothing. It fails if the load itself would.
func (a *app) dryRun(ctx context.Context, flags *runFlags) error {
	allowed := flags.Settings.MaxRejects
	flags.Settings.MaxRejects, flags.Again = nil, true
	e, err := a.connect(ctx)
	if err != nil {
		return err
	}
	launch, err := e.Submit(ctx, flags.Request)
	if err != nil {
		return err
	}
	report, err := a.follow(ctx, e, launch)
	if err != nil {
		return err
	}
	if outcome := report.Outcome(); outcome != nil {
		return errors.Join(outcome, e.Abandon(context.WithoutCancel(ctx), launch.ID))
	}
	counts := report.Steps[0]
	dry := dryReport{Report: report, Problems: load.Problems{}}
	if dry.Preview, err = load.PreviewOf(ctx, e.Store.Records(report.Instance), counts.Name); err != nil {
		return err
	}
	err = e.EachReject(ctx, report.Execution, func(r manager.Reject) error {
		dry.Problems.Add(r.Reason, r.Place)
		return nil
	})
	if err != nil {
		return err
	}
	if a.json {
		err = printJSON(a, dry)
	} else {
		a.printDryRun(dry, counts)
	}
	if err == nil && counts.Rejected > 0 && (allowed == nil || counts.Rejected > int64(*allowed)) {
		err = fmt.Errorf("%s of %s records would be rejected; to see them all: %s",
			humanize.Comma(counts.Rejected), humanize.Comma(counts.Read), command("rejects", fmt.Sprint(report.ID)))
	}
	return err
}

func (a *app) printDryRun(dry dryReport, counts repo.StepReport) {
	verb := "CREATE TABLE "
	if dry.Exists {
		verb = "The table is "
	}
	fmt.Fprintf(a.stdout, "\n%s%s\n\n%s records read, %s would load. Nothing was changed.\n",
		verb, printable(dry.Definition()), humanize.Comma(counts.Read), humanize.Comma(counts.Written))
	for _, p := range dry.Problems {
		subject := "whole records"
		if p.Column != "" {
			subject = fmt.Sprintf("column %q", p.Column)
		}
		fmt.Fprintf(a.stdout, "\n%s: %s (%s)\n    first in %s: %s\n", subject, cell(p.Reason, 300), humanize.Comma(p.Count), cell(p.First, 1000), cell(p.Example, 300))
	}
}
