package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/table"
)

func newRestoreCommand(term *terminal) *cobra.Command {
	var options table.RestoreOptions
	command := &cobra.Command{
		Use:   "restore TABLE VERSION",
		Short: "Make an old version the newest",
		Long: `Commit a new version with the rows, schema and indexes of an old one. No data is
copied, and the versions in between stay. Their commit ids count as not applied.
A Paimon table keeps its schema.`,
		Example: `  graft history users.lance
  graft restore users.lance 12`,
		Args: arguments(2, 2),
		RunE: term.writing(func(ctx context.Context, args []string) error {
			old, err := parseVersion(args[1])
			if err != nil {
				return err
			}
			t, err := term.openTable(ctx, args[0])
			if err != nil {
				return err
			}
			version, err := t.Restore(ctx, old, options)
			if err != nil {
				return err
			}
			text := fmt.Sprintf("Committed version %d, a copy of version %d", version, old)
			if options.DryRun {
				text = fmt.Sprintf("Would replace version %d with a copy of version %d; graft diff %s %[1]d %[2]d lists the changes", version, old, args[0])
			}
			return term.result(map[string]any{"version": version, "restored_version": old, "committed": !options.DryRun}, text)
		}),
	}
	registerRetries(command.Flags(), &options.Retries)
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "check that the version can be restored, and commit nothing")
	return command
}
