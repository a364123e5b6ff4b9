package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/flow"
	"github.com/windrow-batch/windrow/internal/jobfile"
	"github.com/windrow-batch/windrow/internal/load"
)

func (a *app) loadVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "load FILE... --table T",
		Short: "Load CSV, TSV or JSON files into a table",
		Long: `Load CSV, TSV, JSON Lines or JSON arrays into a table. Files may be patterns,
and packed with gzip, zstd or zip. Columns are matched by name. A table that is
missing is created, with types that keep every value. A table that holds rows
needs --mode. After any failure, the same command resumes.`,
		Example: `  manager load orders.csv --table orders --dry-run
  manager load orders.csv --table orders
  manager load 'daily/*.jsonl.gz' --table orders --mode upsert --key id --max-rejects 100`,
		Args:              needs("a file to load", true),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}
	var spec load.Spec
	f := cmd.Flags()
	f.StringVar(&spec.Table, "table", "", "the `table` to load, named as in SQL")
	f.StringVar((*string)(&spec.Mode), "mode", "", "`how` to load a table that holds rows: append, replace or upsert")
	f.StringSliceVar(&spec.Key, "key", nil, "the `columns` by which an upsert finds a row")
	f.BoolVar(&spec.Atomic, "atomic", false, "append all the rows at once, or none")
	f.BoolVar(&spec.DryRun, "dry-run", false, "check the whole input, show the table and the errors, and change nothing")
	endSection(cmd, "Flags")
	mapped := f.StringArray("map", nil, "fill a column from another name, a JSON path or the whole record: `COLUMN=SOURCE`, as in city=$.address.city or raw=$")
	f.StringSliceVar(&spec.Ignore, "ignore", nil, "input `columns` to leave out")
	f.BoolVar(&spec.IgnoreExtra, "ignore-extra", false, "leave out every input column that the table lacks")
	types := f.StringArray("type", nil, "in a table that is created, give a column its type: `COLUMN=TYPE`")
	endSection(cmd, "Flags for columns")
	f.StringVar(&spec.Format, "format", "", "the `format`: csv, tsv, jsonl or json; by default it is detected")
	f.StringVar(&spec.Delimiter, "delimiter", "", "the `character` between fields, or tab; by default it is detected")
	f.StringVar(&spec.Encoding, "encoding", "", "the `name` of a CSV file's encoding, such as windows-1252 (default UTF-8)")
	f.BoolVar(&spec.NoHeader, "no-header", false, "the first row is data")
	skipRows := f.Int("skip-rows", 0, "there are `N` lines above the header; by default titles are detected")
	f.BoolVar(&spec.NullRows, "null-rows", false, "a row of only delimiters is a row of NULLs, not a blank line")
	f.StringVar(&spec.Spaces, "spaces", "", "`what` to do with spaces around CSV fields: keep (the default) or trim")
	endSection(cmd, "Flags for the files' layout")
	f.StringArrayVar(&spec.Nulls, "null", nil, "a `text` that stands for NULL, such as NA")
	f.StringVar(&spec.DateOrder, "date-order", "", "the `order` in 03/04/2024: dmy, mdy or ymd")
	f.IntVar(&spec.FirstYear, "first-year", 0, "the first `year` of the hundred that a year of two digits can mean")
	f.StringVar(&spec.Decimal, "decimal", "", "the decimal `mark`: point (1,234.5) or comma (1.234,5)")
	f.StringVar(&spec.TimeZone, "time-zone", "", "the `zone` of times that name none; by default the database's")
	f.BoolVar(&spec.Round, "round", false, "let a column round or cut a value that it cannot hold whole")
	endSection(cmd, "Flags for values")
	offer(cmd, "mode", "append", "replace", "upsert")
	offer(cmd, "format", "csv", "tsv", "jsonl", "json")
	offer(cmd, "spaces", "keep", "trim")
	offer(cmd, "date-order", "dmy", "mdy", "ymd")
	offer(cmd, "decimal", "point", "comma")
	flags := a.addRunFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("dry-run", "detach")

	cmd.RunE = func(cmd *cobra.Command, files []string) (err error) {
		if spec.Table == "" {
			return flow.Refuse(flow.Hint(errors.New("load needs a table"), "name one with --table; it is created if it is missing"))
		}
		if slices.Contains(files, "-") {
			return flow.Refuse(flow.Hint(errors.New("standard input cannot be split or resumed"), "save the data to a file first"))
		}
		if f.Changed("skip-rows") {
			spec.SkipRows = skipRows
		}
		if spec.Columns, err = byColumn("map", *mapped); err != nil {
			return err
		}
		if spec.Types, err = byColumn("type", *types); err != nil {
			return err
		}
		job, params, err := jobfile.Load(spec, files)
		if err != nil {
			return err
		}
		if spec.DryRun {
			flags.Job, flags.Params = job, params
			return a.dryRun(cmd.Context(), flags)
		}
		return a.run(cmd.Context(), flags, job, params)
	}
	return cmd
}

// byColumn reads the COLUMN=VALUE words of a flag.
func byColumn(flag string, words []string) (map[string]string, error) {
	values := map[string]string{}
	for _, word := range words {
		column, value, ok := strings.Cut(word, "=")
		if !ok || column == "" {
			return nil, flow.Refuse(fmt.Errorf("--%s takes COLUMN=VALUE, not %q", flag, word))
		}
		if _, twice := values[column]; twice {
			return nil, flow.Refuse(fmt.Errorf("--%s names the column %q twice", flag, column))
		}
		values[column] = value
	}
	return values, nil
}
