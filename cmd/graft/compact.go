package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
)

func newCompactCommand(term *terminal) *cobra.Command {
	options := lance.CompactOptions{TargetRows: table.DefaultFragmentRows}
	var resources resourceFlags
	var command *cobra.Command
	command = &cobra.Command{
		Use:   "compact TABLE",
		Short: "Join small fragments and drop deleted rows",
		Long: `Join small fragments and rewrite those with many deleted rows. Rows keep their
stable ids, their lineage and their place in indexes. Only fragments that the same
index segments cover are joined.

On a Paimon table with data evolution it folds update files and joins small ranges
of row ids. Deleted rows stay there until --purge, which renumbers the others.`,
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
			opened, err := term.openTable(ctx, args[0])
			if err != nil {
				return err
			}
			if err := resources.complete(term); err != nil {
				return err
			}
			if t, ok := opened.(*paimon.Table); ok {
				if !command.Flags().Changed("deleted-share") {
					options.DeletedShare = 0
				}
				return compactPaimon(ctx, term, t, options)
			}
			r, err := opened.(*lance.Table).Compact(ctx, options)
			if err != nil {
				return err
			}
			term.warn(r.Warnings...)
			if !r.Committed {
				return term.result(r, describeNoCompaction(r.Version))
			}
			return term.result(r, describeCompaction(r))
		}),
	}
	f := command.Flags()
	f.Var(atLeast{&options.TargetRows, 1}, "target-rows", "join fragments of up to half of `N` rows into ones of up to N")
	f.Float64Var(&options.DeletedShare, "deleted-share", 0.1, "rewrite a fragment once this `SHARE` of its rows is deleted")
	f.BoolVar(&options.Uncover, "uncover", false, "also compact under indexes that graft cannot carry over, which lose those rows' coverage")
	f.BoolVar(&options.Purge, "purge", false, "also rewrite each fragment that holds a deleted or superseded value, and all indexes")
	resources.register(f, &options.Resources)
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

func describeNoCompaction(version uint64) string {
	return fmt.Sprintf("nothing to do; the table stays at version %d", version)
}

func compactPaimon(ctx context.Context, term *terminal, t *paimon.Table, o lance.CompactOptions) error {
	if o.Uncover {
		return fault.Unsupported("--uncover is for the indexes of Lance tables, and a compaction keeps all of a Paimon table's; leave it out")
	}
	r, err := t.Compact(ctx, paimon.CompactOptions{TargetRows: o.TargetRows, DeletedShare: o.DeletedShare, Purge: o.Purge, Resources: o.Resources})
	if err != nil {
		return err
	}
	term.warn(r.Warnings...)
	if !r.Committed {
		return term.result(r, describeNoCompaction(r.Version))
	}
	text := fmt.Sprintf("version %d: %s became %s, %s rewritten, %s dropped", r.Version,
		count(r.FilesRemoved, "file", "files"), number(r.FilesAdded),
		count(r.RewrittenRows, "row", "rows"), count(r.PurgedRows, "deleted row", "deleted rows"))
	if r.RenumberedRows > 0 {
		text += "; " + count(r.RenumberedRows, "row has", "rows have") + " a new _ROW_ID"
	}
	return term.result(r, text)
}
