package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/lance"
)

func newCreateCommand(term *terminal) *cobra.Command {
	var sources sourceFlags
	var stableRowIDs bool
	options := lance.CreateOptions{Progress: term.progress}
	command := &cobra.Command{
		Use:   "create TABLE SOURCE...",
		Short: "Make a table from files",
		Long:  "Make a table with the columns and rows of the sources. The types of a text file's\ncolumns are inferred.\n\n" + sourceHelp,
		Example: `  graft create users.lance users.csv
  graft create events.lance 'export/*.parquet' --stable-row-ids=false`,
		Args: arguments(2, -1),
		RunE: term.writing(func(ctx context.Context, args []string) error {
			options.NoStableRowIDs = !stableRowIDs
			_, rows, err := term.createTable(ctx, args[0], sources.open(args[1:]), options)
			if err != nil {
				return err
			}
			return term.result(map[string]any{"version": 1, "committed": true, "num_inserted": rows},
				fmt.Sprintf("Created %s with %s", args[0], count(rows, "row", "rows")))
		}),
	}
	f := command.Flags()
	f.SortFlags = false
	f.BoolVar(&stableRowIDs, "stable-row-ids", true, "let a row keep its id when it is updated or compacted")
	f.StringVar(&options.StorageVersion, "storage-version", "2.2", "the `VERSION` of Lance's file format: 2.0, 2.1 or 2.2")
	registerMaxRows(f, &options.MaxRowsPerFile)
	sources.register(f)
	registerTempDir(f, &sources.options.TempDir)
	return command
}
