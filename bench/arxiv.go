package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
)

var arxivTables = []table{
	{
		name: "raw_arxiv_entry", key: "id", columns: "id, doi, text_json",
		definition: "id bigint PRIMARY KEY, doi text NOT NULL, text_json text NOT NULL",
	},
	{
		name: "arxiv_article_entry", key: "raw_id",
		columns: "raw_id, arxiv_id, doi, journal_ref, categories, title, authors, abstract_text",
		definition: `raw_id bigint PRIMARY KEY, arxiv_id text NOT NULL, doi text NOT NULL, journal_ref text,
			categories text, title text NOT NULL, authors text NOT NULL, abstract_text text NOT NULL`,
	},
}

var (
	arxivContenders = []string{windrowName, distributedName, floorName, clientFloorName, sqlOnlyName}
	arxivDefaults   = []string{windrowName, floorName, sqlOnlyName}
	arxivSizes      = []string{"1GB", "3.5GB"}
)

const arxivFloorConnections = 3

// arxivSuite times the arxiv job.
type arxivSuite struct {
	options
	sizes        []string
	file, repeat string
	smallFile    string
	tunedTables  bool
	managerFlags []string
}

func arxivCommand() *cobra.Command {
	var a arxivSuite
	cmd := &cobra.Command{
		Use:   "arxiv [flags] [-- MANAGER FLAGS]",
		Short: "Time the arxiv job against plain COPY and against SQL alone",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("unexpected argument %q: flags for the manager go after --", args[0])
			}
			a.managerFlags = args
			return a.serve(cmd.Context(), arxivContenders, func(s *server) error { return a.run(cmd.Context(), s) })
		},
	}
	a.register(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&a.only, "only", arxivDefaults, "contenders, from "+strings.Join(arxivContenders, ", "))
	flags.StringSliceVar(&a.sizes, "sizes", arxivSizes, `sizes of the inputs to make; "" for the small input alone`)
	flags.StringVar(&a.file, "file", "", "time this snapshot instead: plain JSON Lines with LF line ends")
	flags.StringVar(&a.repeat, "repeat", "", "make the inputs by repeating this file's records, instead of generating them")
	flags.StringVar(&a.smallFile, "small-file", "", fmt.Sprintf("the small input (default: %d generated records)", smallRecords))
	flags.BoolVar(&a.tunedTables, "tuned-tables", false, "spare the floor and sql-only compression too: create their tables "+inlineStorage)
	cmd.MarkFlagsMutuallyExclusive("file", "sizes")
	cmd.MarkFlagsMutuallyExclusive("file", "repeat")
	return cmd
}

// scaledArxivSuite is the suite with none of its own flags given.
var scaledArxivSuite = suite{arxivContenders, arxivDefaults, func(ctx context.Context, s *server, opts options) error {
	return (&arxivSuite{options: opts, sizes: arxivSizes}).run(ctx, s)
}}

func (a *arxivSuite) run(ctx context.Context, s *server) error {
	inputs, err := a.largeInputs(ctx)
	if err != nil {
		return err
	}
	// The small input goes first: it shows a broken manager in seconds.
	if slices.Contains(a.only, windrowName) {
		small, err := a.smallInput(ctx)
		if err != nil {
			return err
		}
		if err := a.measure(ctx, s, small, []string{windrowName}); err != nil {
			return err
		}
	}
	for _, in := range inputs {
		if err := a.measure(ctx, s, in, a.only); err != nil {
			return err
		}
	}
	return nil
}

// measure races the named contenders on one input, and prints the results.
func (a *arxivSuite) measure(ctx context.Context, s *server, in input, names []string) error {
	title := fmt.Sprintf("%s of %s", humanize.Bytes(uint64(in.size)), in.origin)
	progress("%s", title)
	storage := ""
	if a.tunedTables {
		storage = inlineStorage
		title += "; the tables of floor and sql-only are " + storage
	}
	bySQL := sqlOnly(s, in, storage)
	refDir := filepath.Join(a.dir, "reference-"+fingerprint(in.version, parseStaged, fmt.Sprint(arxivTables), digestQuery))
	ref, err := loadReference(ctx, s, reference{dir: refDir, tables: arxivTables, parts: arxivFloorConnections}, bySQL)
	if err != nil {
		return err
	}
	args := append([]string{"run", "arxiv", "file=" + in.path, "--json"}, a.managerFlags...)
	contenders := chosen(names,
		windrow(s, a.options, args, in.path),
		distributed(s, a.options, args, in.path),
		floor(ctx, s, ref, storage),
		clientFloor(s, ref, storage),
		bySQL,
	)
	results, err := race(contenders, a.rounds, ref.attempt(ctx, s))
	if err != nil {
		return err
	}
	return printResults(title, ref.digests, results)
}
