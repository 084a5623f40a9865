package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/table"
)

func newDiffCommand(term *terminal) *cobra.Command {
	var options graft.DiffOptions
	var format formatFlag
	command := &cobra.Command{
		Use:   "diff TABLE V1 V2",
		Short: "Print the rows that differ between two versions",
		Long: `Print the changes that turn version V1 into V2, which may be the earlier one.

_change is insert, update or delete. The table's columns follow, as in V2 or as
they were deleted, and then _old_NAME for each, as in V1. Rows are paired by their
stable row id, or by --on.

` + versionHelp,
		Example: `  graft diff users.lance 7 8
  graft diff users.lance launch staging:latest
  graft diff users.lance 8 7 --on id --output parquet > undo.parquet`,
		Args: arguments(3, 3),
		RunE: term.reading(func(ctx context.Context, args []string) error {
			t, err := term.openTable(ctx, args[0])
			if err != nil {
				return err
			}
			branch, from, err := findVersion(ctx, t, args[1])
			if err != nil {
				return err
			}
			toBranch, to, err := findVersion(ctx, t, args[2])
			if err != nil {
				return err
			}
			options.To = toBranch
			term.applyMemory(&options.Memory)
			rows, err := graft.Diff(ctx, branch, from, to, options)
			if err != nil {
				return err
			}
			return term.printRows(ctx, rows, format.choose(term), false)
		}),
	}
	f := command.Flags()
	f.StringSliceVar(&options.On, "on", nil, "pair rows by these `COLUMNS` instead of their row id")
	f.StringSliceVar(&options.Columns, "columns", nil, "compare and print only these `NAMES`, beside the key")
	format.register(f)
	registerMemory(f, &options.Memory, &options.TempDir)
	return command
}

// findVersion returns the branch of t that a version is on, and the version's number.
func findVersion(ctx context.Context, t registry.Table, text string) (registry.Table, uint64, error) {
	ref, err := table.ParseRef(text)
	if err != nil {
		return nil, 0, err
	}
	branch, version, err := registry.Resolve(ctx, t, ref)
	if err != nil {
		return nil, 0, err
	}
	version, err = table.OrNewest(ctx, table.Of(branch), version)
	return branch, version, err
}
