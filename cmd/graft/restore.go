package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/lance"
)

func newRestoreCommand(term *terminal) *cobra.Command {
	var retries retriesFlag
	command := &cobra.Command{
		Use:   "restore TABLE VERSION",
		Short: "Make an old version the newest",
		Long: `Commit a new version with the rows, schema and indexes of an old one. No data is
copied, and the versions in between stay. Their commit ids count as not applied.`,
		Example: `  graft history users.lance
  graft restore users.lance 12`,
		Args: arguments(2, 2),
		RunE: term.writing(func(ctx context.Context, args []string) error {
			old, err := strconv.ParseUint(args[1], 10, 64)
			if err != nil {
				return fault.Input("%q is no version number; graft history lists them", args[1])
			}
			table, err := term.openTable(ctx, args[0])
			if err != nil {
				return err
			}
			version, err := table.Restore(ctx, old, lance.RestoreOptions{Retries: retries.option()})
			if err != nil {
				return err
			}
			return term.result(map[string]any{"version": version, "restored_version": old, "committed": true},
				fmt.Sprintf("Committed version %d, a copy of version %d", version, old))
		}),
	}
	retries.register(command.Flags())
	return command
}
