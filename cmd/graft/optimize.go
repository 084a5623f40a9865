package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/base/size"
)

func newOptimizeCommand(term *terminal) *cobra.Command {
	var options graft.OptimizeOptions
	var resources resourceFlags
	command := &cobra.Command{
		Use:   "optimize TABLE",
		Short: "Do whatever upkeep is due: indexes, compaction and cleanup",
		Long: `Do whatever upkeep is due, and nothing if none is: bring indexes up to date, join
small fragments, drop deleted rows, and remove old versions.

It follows the table's own settings: Lance's lance.compaction.* and
lance.auto_cleanup.*, and Paimon's options of retention. Without them, versions
stay for 7 days. Files of no version always do. It is safe beside other writers,
and cheap to run often.`,
		Example: `  graft optimize users.lance
  graft optimize users.lance --dry-run`,
		Args: arguments(1, 1),
		RunE: term.writing(func(ctx context.Context, args []string) error {
			t, err := term.openTable(ctx, args[0])
			if err != nil {
				return err
			}
			if err := resources.complete(term); err != nil {
				return err
			}
			r, err := graft.Optimize(ctx, t, options)
			term.warn(r.Warnings...)
			if errors.Is(err, graft.ErrIncomplete) {
				return detailed{err, map[string]any{"upkeep": r}}
			}
			if err != nil {
				return err
			}
			return term.result(struct {
				graft.OptimizeResult
				DryRun bool `json:"dry_run"`
			}{r, options.DryRun}, describeOptimize(r, options.DryRun))
		}),
	}
	f := command.Flags()
	f.SortFlags = false
	f.Func("older-than", "remove the versions of at least this `AGE` (default: the table's retention, or 7d)", setAge(&options.OlderThan))
	f.BoolVar(&options.DryRun, "dry-run", false, "list what is due, and change nothing")
	resources.register(f, &options.Resources)
	return command
}

func describeOptimize(r graft.OptimizeResult, dryRun bool) string {
	if len(r.Due) == 0 {
		return fmt.Sprintf("nothing is due; the table stays at version %d", r.Version)
	}
	if !dryRun {
		return fmt.Sprintf("version %d: %s", r.Version, describeUpkeep(r))
	}
	var lines []string
	for _, due := range r.Due {
		lines = append(lines, due.Command+" is due: "+due.Reason)
	}
	return strings.Join(lines, "\n")
}

func describeUpkeep(r graft.OptimizeResult) string {
	var parts []string
	if len(r.Indexes) > 0 {
		parts = append(parts, "optimized "+printable(strings.Join(r.Indexes, ", ")))
	}
	if r.FragmentsRemoved > 0 {
		parts = append(parts, count(r.FragmentsRemoved, "fragment", "fragments")+" became "+number(r.FragmentsAdded))
	} else if r.Committed && len(parts) == 0 {
		parts = append(parts, "compacted")
	}
	if r.FilesRemoved > 0 {
		parts = append(parts, fmt.Sprintf("removed %s and %s (%s)", count(r.VersionsRemoved, "version", "versions"), count(r.FilesRemoved, "file", "files"), size.Format(r.BytesRemoved)))
	}
	return strings.Join(parts, "; ")
}
