package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance"
)

func newCompactCommand(term *terminal) *cobra.Command {
	options := lance.CompactOptions{TargetRows: table.DefaultFragmentRows}
	command := &cobra.Command{
		Use:   "compact TABLE",
		Short: "Join small fragments and drop deleted rows",
		Long: `Join small fragments and rewrite those with many deleted rows. Rows keep their
stable ids, their lineage and their place in indexes. Only fragments that the same
index segments cover are joined.`,
		Example: `  graft compact users.lance
  graft compact users.lance --deleted-share 0

  # Erase what has been deleted or overwritten, when nothing else is writing
  graft compact users.lance --purge
  graft cleanup users.lance --older-than 0s --grace 0s`,
		Args: arguments(1, 1),
		RunE: term.writing(func(ctx context.Context, args []string) error {
			if options.DeletedShare < 0 {
				return fault.Input("--deleted-share must be from 0 to 1, such as 0.1 for a tenth")
			}
			if options.DeletedShare == 0 { // in the library that is the default
				options.DeletedShare = -1
			}
			t, err := term.openLance(ctx, args[0], "sys.compact")
			if err != nil {
				return err
			}
			term.applyMemory(&options.Memory)
			r, err := t.Compact(ctx, options)
			if err != nil {
				return err
			}
			term.warn(r.Warnings...)
			if !r.Committed {
				return term.result(r, fmt.Sprintf("nothing to do; the table stays at version %d", r.Version))
			}
			return term.result(r, describeCompaction(r))
		}),
	}
	f := command.Flags()
	f.Var(atLeast{&options.TargetRows, 1}, "target-rows", "join fragments of up to half of `N` rows into ones of up to N")
	f.Float64Var(&options.DeletedShare, "deleted-share", 0.1, "rewrite a fragment once this `SHARE` of its rows is deleted")
	f.BoolVar(&options.Uncover, "uncover", false, "also compact under indexes that graft cannot carry over, which lose those rows' coverage")
	f.BoolVar(&options.Purge, "purge", false, "also rewrite each fragment that holds a deleted or superseded value, and all indexes")
	registerResources(f, &options.Resources, term)
	return command
}

func describeCompaction(r lance.CompactResult) string {
	text := fmt.Sprintf("version %d: no fragment rewritten", r.Version)
	if r.FragmentsAdded > 0 {
		text = fmt.Sprintf("version %d: %s became %s, %s rewritten, %s dropped", r.Version,
			count(r.FragmentsRemoved, "fragment", "fragments"), number(r.FragmentsAdded),
			count(r.RewrittenRows, "row", "rows"), count(r.PurgedRows, "deleted row", "deleted rows"))
	}
	if len(r.RebuiltIndexes) > 0 {
		text += "; rebuilt " + printable(strings.Join(r.RebuiltIndexes, ", "))
	}
	return text
}
