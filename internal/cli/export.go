package cli

import (
	"github.com/spf13/cobra"

	"github.com/windrow-batch/windrow/internal/export"
	"github.com/windrow-batch/windrow/internal/jobfile"
)

func (a *app) exportVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export (--table T | --query SQL) --out FILE",
		Short: "Write a table or a query to CSV or JSON Lines files",
		Long: `Write a table, a view or a query to files, as it is at one moment. The files
appear once all are complete, and then a manifest with their counts and checksums.`,
		Example: `  manager export --table orders --out out/orders.csv
  manager export --table orders --out out/orders.jsonl.zst --items-per-file 1000000
  manager export --query 'SELECT id, total FROM orders WHERE paid' --key id --out out/paid.csv`,
		Args: noArgs,
	}
	var spec export.Spec
	own := cmd.Flags()
	own.StringVar(&spec.Table, "table", "", "the table or view to export, by its SQL `name`")
	own.StringVar(&spec.Query, "query", "", "one `SELECT` to export instead; it runs read-only, in UTC")
	own.StringVar(&spec.Out, "out", "", "the `file` to write: .csv, .tsv or .jsonl, and then .gz or .zst to compress it")
	own.IntVar(&spec.ItemsPerFile, "items-per-file", 0, "write numbered files of `N` rows each; by default one file")
	own.StringSliceVar(&spec.Columns, "columns", nil, "write only these `columns`, in this order")
	own.StringSliceVar(&spec.Key, "key", nil, "order and split the rows by these `columns`; by default a table's primary key")
	own.BoolVar(&spec.Spreadsheet, "spreadsheet", false, "write CSV for spreadsheets, in which cells such as =1+1 stay text")
	own.BoolVar(&spec.Overwrite, "overwrite", false, "replace the files of an earlier export to the same path")
	own.BoolVar(&spec.Unchanging, "unchanging", false, "declare that nothing writes to the source, so that the export resumes after its snapshot is lost")
	flags := a.addRunFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		job, params, err := jobfile.Export(spec)
		if err != nil {
			return err
		}
		return a.run(cmd.Context(), flags, job, params)
	}
	return cmd
}
