package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/engine"
	"github.com/windrow-batch/windrow/internal/manager"
)

func (a *app) rejectsVerb() *cobra.Command {
	var raw bool
	cmd := a.idVerb("rejects", "List the records that a run set aside", func(ctx context.Context, e *engine.Engine, id int64) error {
		run, err := e.Store.Execution(ctx, id)
		if err != nil {
			return err
		}
		// There may be millions, so even the JSON is written as they come.
		out, count := bufio.NewWriter(a.stdout), 0
		if a.printed = a.json; a.json {
			fmt.Fprintf(out, `{"id": %d, "rejects": [`, id)
		}
		err = e.EachReject(ctx, run, func(r manager.Reject) (err error) {
			switch count++; {
			case a.json && count > 1:
				out.WriteString(",")
				fallthrough
			case a.json:
				err = json.NewEncoder(out).Encode(r)
			case raw:
				_, err = fmt.Fprintln(out, r.Raw)
			default:
				_, err = fmt.Fprintf(out, "%s (%s): %s\n    %s\n", cell(r.Place, 1000), r.Step, cell(r.Reason, 1000), cell(r.Raw, 160))
			}
			return err
		})
		if err != nil {
			return err
		}
		if a.json {
			out.WriteString("]}\n")
		} else if count == 0 {
			fmt.Fprintln(a.stderr, "no rejects")
		}
		return out.Flush()
	})
	cmd.Flags().BoolVar(&raw, "raw", false, "print only the records, byte for byte, as a file to mend")
	return cmd
}
