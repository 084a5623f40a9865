package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
)

func newScanCommand(term *terminal) *cobra.Command {
	options := table.ScanOptions{Warn: func(message string) { term.warn(message) }}
	var format formatFlag
	var version versionFlag
	var command *cobra.Command
	command = &cobra.Command{
		Use:   "scan TABLE",
		Short: "Print a table's rows",
		Example: `  graft scan users.lance --columns id,name --where "plan = 'pro'" --limit 10
  graft scan users.lance --version 3 --output parquet > old.parquet`,
		Args: arguments(1, 1),
		RunE: term.reading(func(ctx context.Context, args []string) error {
			if options.Limit < 0 {
				return fault.Input("--limit cannot be negative")
			}
			t, number, err := term.openVersion(ctx, args[0], version.ref)
			if err != nil {
				return err
			}
			options.Version = number
			rows, err := t.Scan(ctx, options)
			if err != nil {
				return err
			}
			return term.printRows(ctx, rows, format.choose(term), command.Flags().Changed("limit") && options.Limit == 0)
		}),
	}
	f := command.Flags()
	f.StringSliceVar(&options.Columns, "columns", nil, "print only these `NAMES`, of which _rowid, or Paimon's _ROW_ID, may be one")
	f.StringVar(&options.Where, "where", "", "print only the rows that meet an SQL `CONDITION`")
	f.Int64Var(&options.Limit, "limit", 0, "print at most `N` rows")
	version.register(f, "read version `V` instead of the newest")
	f.StringVar(&options.UseIndex, "use-index", "auto", "`WHEN` to find the rows for --where through an index: auto, always or never")
	format.register(f)
	return command
}
