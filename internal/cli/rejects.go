package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/engine"
	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/load"
	"github.com/windrow-batch/windrow/internal/manager"
	"github.com/windrow-batch/windrow/pkg/file"
	"github.com/windrow-batch/windrow/pkg/repo"
)

// rejectList is the rejects of a run, or of one of its inputs.
type rejectList struct {
	engine *engine.Engine
	run    *repo.Execution
	input  string
}

func (l rejectList) has(input string) bool {
	return l.input == "" || input == l.input || strings.HasSuffix(input, "/"+strings.TrimPrefix(l.input, "./"))
}

// checkInput keeps a misspelt input from passing for one with no rejects.
func (l rejectList) checkInput(ctx context.Context) error {
	known := l.input == "" || slices.ContainsFunc(l.run.Inputs, func(in flow.Input) bool { return l.has(in.Location) })
	if known {
		return nil
	}
	// A job may also read files that are not its parameters.
	err := l.engine.Store.EachReject(ctx, l.run.Instance, false, func(r repo.Reject) error {
		known = known || l.has(r.Input)
		return nil
	})
	if err != nil || known {
		return err
	}
	return flow.Refuse(flow.Hint(fmt.Errorf("run %d has no input %s", l.run.ID, l.input), command("status", fmt.Sprint(l.run.ID))+" shows its inputs"))
}

func (a *app) rejectsVerb() *cobra.Command {
	var raw bool
	var path, input string
	const more = "Each comes with its file, its line and the reason. They are kept until the run is pruned."
	cmd := a.idVerb("rejects", "List the records that a run set aside", more, func(ctx context.Context, e *engine.Engine, id int64) error {
		run, err := e.Store.Execution(ctx, id)
		if err != nil {
			return err
		}
		list := rejectList{e, run, input}
		if err := list.checkInput(ctx); err != nil {
			return err
		}
		switch {
		case path != "":
			return a.saveRejects(ctx, list, path)
		case raw && !a.json:
			_, err := a.writeRejects(ctx, list, a.stdout)
			return err
		}
		return a.printRejects(ctx, list)
	})
	cmd.Example = `  manager rejects 12
  manager rejects 12 --out bad.csv`
	cmd.Flags().BoolVar(&raw, "raw", false, "print only the records, under their header, as a file to mend and load")
	cmd.Flags().StringVar(&path, "out", "", "write what --raw prints to a new `file`")
	cmd.Flags().StringVar(&input, "input", "", "only the rejects of this input `file`")
	return cmd
}

// printRejects writes even the JSON as they come, since there may be millions.
func (a *app) printRejects(ctx context.Context, list rejectList) error {
	out, count := bufio.NewWriter(a.stdout), 0
	if a.printed = a.json; a.json {
		fmt.Fprintf(out, `{"id": %d, "rejects": [`, list.run.ID)
	}
	err := list.engine.EachReject(ctx, list.run, func(r manager.Reject) (err error) {
		if !list.has(r.Input) {
			return nil
		}
		switch count++; {
		case a.json && count > 1:
			out.WriteString(",")
			fallthrough
		case a.json:
			err = json.NewEncoder(out).Encode(r)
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
}

func (a *app) saveRejects(ctx context.Context, list rejectList, path string) error {
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666) //nolint:gosec // as a shell would create it
	if err != nil {
		return flow.Refuse(flow.Hint(err, "name a new file in a folder that exists; none is overwritten"))
	}
	count, err := a.writeRejects(ctx, list, out)
	if err = errors.Join(err, out.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return say(a, struct {
		ID      int64  `json:"id"`
		Out     string `json:"out"`
		Records int    `json:"records"`
	}{list.run.ID, path, count}, "records written to %s: %d", path, count)
}

// writeRejects makes a file of the same kind as the records came from.
func (a *app) writeRejects(ctx context.Context, list rejectList, to io.Writer) (count int, err error) {
	layout, err := list.layout(ctx)
	if err != nil {
		return 0, err
	}
	first, between, last := "", "\n", "\n"
	if layout.Format == file.FormatJSONArray {
		first, between, last = "[\n", ",\n", "\n]\n"
	} else if layout.Header != "" {
		first = layout.Header + "\n"
	}
	out, cut := bufio.NewWriter(to), 0
	err = list.engine.Store.EachReject(ctx, list.run.Instance, true, func(r repo.Reject) error {
		if !list.has(r.Input) {
			return nil
		}
		if strings.HasPrefix(r.Reason, "the record is longer than the limit") {
			cut++
			return nil
		}
		out.WriteString(first)
		first, count = between, count+1
		_, err := out.Write(r.Raw)
		return err
	})
	if count > 0 {
		out.WriteString(last)
	} else if err == nil && cut == 0 {
		fmt.Fprintln(a.stderr, "no rejects")
	}
	if cut > 0 {
		fmt.Fprintf(a.stderr, "left out, as only their start was kept: %d records over --max-record-size\n", cut)
	}
	return count, errors.Join(err, out.Flush())
}

// layout returns the one that all of the rejects share.
func (l rejectList) layout(ctx context.Context) (shared load.Layout, err error) {
	var origins [][2]string // step and input
	err = l.engine.Store.EachReject(ctx, l.run.Instance, false, func(r repo.Reject) error {
		if origin := [2]string{r.Step, r.Input}; l.has(r.Input) && (origins == nil || origins[len(origins)-1] != origin) {
			origins = append(origins, origin)
		}
		return nil
	})
	if err != nil {
		return shared, err
	}
	var layoutOf func(location string) load.Layout
	for i, origin := range origins {
		if i == 0 || origin[0] != origins[i-1][0] {
			if layoutOf, err = l.layouts(ctx, origin[0]); err != nil {
				return shared, err
			}
		}
		own := layoutOf(origin[1])
		if i > 0 && !own.Same(shared) {
			return shared, flow.Refuse(flow.Hint(fmt.Errorf("%s and %s differ in format or header, so their rejects do not make one file", origins[0][1], origin[1]),
				"choose one with --input FILE"))
		}
		shared = own
	}
	return shared, nil
}

// layouts finds those of a step's inputs, which may have been moved between one execution and the next.
func (l rejectList) layouts(ctx context.Context, step string) (func(location string) load.Layout, error) {
	layouts, err := load.Layouts(ctx, l.engine.Store.Records(l.run.Instance), step)
	if err != nil {
		return nil, err
	}
	if len(layouts) == 1 {
		return func(string) load.Layout { return layouts[0] }, nil
	}
	executions, err := l.engine.Store.Executions(ctx, repo.Filter{Instance: l.run.Instance})
	byLocation := map[string]load.Layout{}
	for _, layout := range layouts {
		for place, location := range layout.Locations {
			byLocation[location] = layout
			for _, e := range executions {
				byLocation[e.Inputs[place].Location] = layout
			}
		}
	}
	return func(location string) load.Layout { return byLocation[location] }, err
}
