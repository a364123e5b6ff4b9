package cli

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/jobfile"
)

func (a *app) validateVerb() *cobra.Command {
	return &cobra.Command{
		Use:   "validate FILE.yaml [name=value ...]",
		Short: "Check a job file, and report its mistakes by line",
		Long: `Check a job file, and report all its mistakes by line and column. No database and
no input is opened. Parameters may be left out; those that are given are checked too.`,
		Args:              needs("the path of a job file", true),
		ValidArgsFunction: a.completeRun,
		RunE: func(_ *cobra.Command, args []string) error {
			outline, err := jobfile.Check(args[0], args[1:])
			if mistakes, ok := errors.AsType[*jobfile.Mistakes](err); ok && a.json {
				return errors.Join(err, printJSON(a, struct {
					Error string `json:"error"`
					*jobfile.Mistakes
				}{err.Error(), mistakes}))
			} else if err != nil {
				return err
			}
			usage := command("run", args[0])
			for _, p := range outline.Params {
				usage += " " + p.Usage()
			}
			return say(a, outline, "%s is valid: job %s, with the steps %s\nto run it: %s",
				printable(args[0]), outline.Job, strings.Join(outline.Steps, ", "), printable(usage))
		},
	}
}
