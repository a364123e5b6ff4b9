package main

import (
	"context"
	"fmt"
	"path/filepath"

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

const arxivFloorConnections = 3

// arxivOptions are the flags that only the arxiv suite heeds.
type arxivOptions struct {
	sizes        []string
	file, repeat string
	smallFile    string
	tunedTables  bool
}

func (a *arxivOptions) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&a.sizes, "sizes", []string{"1GB", "3.5GB"}, "arxiv: sizes of the large inputs to make")
	flags.StringVar(&a.file, "file", "", "arxiv: time this snapshot instead, plain JSON Lines with LF line ends")
	flags.StringVar(&a.repeat, "repeat", "", "arxiv: make the inputs by repeating this file's records, instead of generating them")
	flags.StringVar(&a.smallFile, "small-file", "", fmt.Sprintf("arxiv: the small input (default: %d generated records)", smallRecords))
	flags.BoolVar(&a.tunedTables, "tuned-tables", false, "arxiv: spare the floor and sql-only compression too, with tables "+inlineStorage)
	cmd.MarkFlagsMutuallyExclusive("file", "sizes")
	cmd.MarkFlagsMutuallyExclusive("file", "repeat")
	cmd.MarkFlagsMutuallyExclusive("file", "scaling")
}

// arxivSuite times the arxiv job. The small input goes first: it shows a broken manager in seconds.
var arxivSuite = suite{"arxiv", []benchCase{
	{"arxiv-small", func(ctx context.Context, s *server, opts options) ([]outcome, error) {
		if opts.scaling { // it has one size
			return nil, nil
		}
		in, err := snapshots{opts}.small(ctx)
		if err != nil {
			return nil, err
		}
		return measureArxiv(ctx, s, opts, in)
	}},
	{"arxiv-large", func(ctx context.Context, s *server, opts options) ([]outcome, error) {
		inputs, err := snapshots{opts}.large(ctx)
		if err != nil {
			return nil, err
		}
		return measureArxiv(ctx, s, opts, inputs...)
	}},
}}

func measureArxiv(ctx context.Context, s *server, opts options, inputs ...input) (outcomes []outcome, _ error) {
	storage, tuning := "", recipe{}
	if opts.arxiv.tunedTables {
		storage, tuning.note = inlineStorage, ", into tables "+inlineStorage
	}
	create := func(ctx context.Context) error { return s.createTables(ctx, arxivTables, storage) }
	for _, in := range inputs {
		title := fmt.Sprintf("%s of %s", humanize.Bytes(uint64(in.size)), in.origin)
		progress("%s", title)
		bySQL := sqlOnly(s, in, storage)
		bySQL.note += tuning.note
		refDir := filepath.Join(opts.dir, "reference-"+fingerprint(in.version, parseStaged, fmt.Sprint(arxivTables), digestQuery))
		ref, err := loadReference(ctx, s, reference{dir: refDir, tables: arxivTables, parts: arxivFloorConnections}, bySQL)
		if err != nil {
			return nil, err
		}
		args := []string{"run", "arxiv", "file=" + in.path}
		o, err := race(title, opts.choose(
			windrow(s, opts, args, in.path),
			distributed(s, opts, args, in.path).onRequest(),
			floor(ctx, s, ref, tuning).after(create),
			clientFloor(s, ref, tuning).after(create),
			bySQL,
		), opts.rounds, ref.attempt(ctx, s))
		if err != nil {
			return nil, err
		}
		outcomes = append(outcomes, o)
	}
	return outcomes, nil
}
