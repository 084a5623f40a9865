package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster/loadjob"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/table"
)

func newCreateCommand(term *terminal) *cobra.Command {
	var sources sourceFlags
	var tasks resourceFlags
	var format string
	var stableRowIDs bool
	var tableOptions []string
	options := registry.CreateOptions{Options: map[string]string{}, Progress: term.progress}
	command := &cobra.Command{
		Use:   "create TABLE SOURCE...",
		Short: "Make a table from files",
		Long:  "Make a table with the columns and rows of the sources. The types of a text file's\ncolumns are inferred.\n\n" + sourceHelp,
		Example: `  graft create users.lance users.csv
  graft create events.lance 'export/*.parquet' --stable-row-ids=false
  graft create docs.lance docs.jsonl --select "*, CAST(vector AS float32[768]) AS vector"
  graft create --catalog warehouse sales.orders orders.csv --format paimon --partition-by day
  graft create warehouse/logs.db/clicks clicks.csv --format paimon --option data-evolution.enabled=false`,
		Args: arguments(2, -1),
	}
	f := command.Flags()
	command.RunE = term.writing(func(ctx context.Context, args []string) error {
		if err := term.connect(ctx); err != nil {
			return err
		}
		if !f.Changed("format") {
			format = cmp.Or(term.place.Format(), format)
		}
		for _, only := range [][2]string{{"stable-row-ids", "lance"}, {"storage-version", "lance"}, {"allow-external-blobs", "lance"}, {"partition-by", "paimon"}, {"primary-key", "paimon"}, {"option", "paimon"}} {
			if f.Changed(only[0]) && format != only[1] {
				return fault.Input("--%s needs --format %s", only[0], only[1])
			}
		}
		if term.branch != "" && term.branch != table.MainBranch {
			return fault.Input("a new table has only the branch main; leave out --branch, and then use graft branch create")
		}
		options.NoStableRowIDs = !stableRowIDs
		options.TempDir = sources.options.TempDir
		for _, option := range tableOptions {
			key, value, ok := strings.Cut(option, "=")
			if !ok || key == "" {
				return fault.Input("--option is KEY=VALUE, such as file.compression=snappy")
			}
			options.Options[key] = value
		}
		term.target = cmp.Or(term.place.Catalog, args[0])
		on, err := tasks.cluster.open()
		if err != nil {
			return err
		}
		tasks.resources.Cluster = on
		var rows int64
		if source := sources.open(term, args[1:]); loadjob.IsAskedFor(*tasks.resources) {
			rows, err = loadjob.Create(ctx, term.place, format, args[0], source, options, *tasks.resources)
		} else {
			rows, err = term.place.Create(ctx, format, args[0], source, options)
		}
		if err != nil {
			return err
		}
		return term.result(map[string]any{"version": 1, "committed": true, "num_inserted": rows},
			fmt.Sprintf("Created %s with %s", args[0], count(rows, "row", "rows")))
	})
	f.SortFlags = false
	f.StringVar(&format, "format", "lance", "the table's `FORMAT`: "+strings.Join(registry.Names(), " or ")+"; a REST catalog has its own")
	f.BoolVar(&stableRowIDs, "stable-row-ids", true, "let a row keep its id when it is updated or compacted")
	f.StringVar(&options.StorageVersion, "storage-version", "2.2", "the `VERSION` of Lance's file format: 2.0, 2.1 or 2.2")
	f.StringSliceVar(&options.PartitionBy, "partition-by", nil, "partition a Paimon table by these `COLUMNS`")
	f.StringSliceVar(&options.PrimaryKey, "primary-key", nil, "give a Paimon table these `COLUMNS` as its primary key")
	f.StringArrayVar(&tableOptions, "option", nil, "set an option of a Paimon table, as `KEY=VALUE`; may be repeated")
	registerBlobs(f, &options.IngestBlobs, &options.AllowExternalBlobs)
	registerMaxRows(f, &options.MaxRowsPerFile)
	sources.register(f)
	registerProjection(f, &options.Select, &options.SourceWhere)
	tasks.registerStreaming(f, &sources.options.TempDir)
	return command
}
