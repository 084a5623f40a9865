package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
)

func newRestoreCommand(term *terminal) *cobra.Command {
	var options table.RestoreOptions
	command := &cobra.Command{
		Use:   "restore TABLE VERSION",
		Short: "Make an old version the newest",
		Long: `Commit a new version with the rows, schema and indexes of an old one. No data is
copied, and the versions in between stay. Their commit ids count as not applied.
A Paimon table keeps its schema.

A VERSION is a number or a tag.`,
		Example: `  graft history users.lance
  graft restore users.lance 12`,
		Args: arguments(2, 2),
		RunE: term.writing(func(ctx context.Context, args []string) error {
			t, err := term.openTable(ctx, args[0])
			if err != nil {
				return err
			}
			branch, old, err := findVersion(ctx, t, args[1])
			if err != nil {
				return err
			}
			if branch != t {
				return fault.Input("%s is a version of another branch, and a restore stays on its own; name that one with --branch, or merge what graft diff prints", args[1])
			}
			version, err := t.Restore(ctx, old, options)
			if err != nil {
				return err
			}
			text := fmt.Sprintf("Committed version %d, a copy of version %d", version, old)
			if options.DryRun {
				name := args[0]
				if term.branch != "" {
					name += " --branch " + term.branch
				}
				text = fmt.Sprintf("Would replace version %d with a copy of version %d; graft diff %s %[1]d %[2]d lists the changes", version, old, name)
			}
			return term.result(map[string]any{"version": version, "restored_version": old, "committed": !options.DryRun}, text)
		}),
	}
	registerRetries(command.Flags(), &options.Retries)
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "check that the version can be restored, and commit nothing")
	return command
}
