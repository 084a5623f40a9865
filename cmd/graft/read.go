package main

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/feed/project"
	"github.com/lakegraft/graft/internal/fileformat/files"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/table"
)

// newReadCommand hands Python the rows that a merge would see of a source, so that it can
// compute and check their vectors.
func newReadCommand(term *terminal) *cobra.Command {
	var sources sourceFlags
	var shape feed.Projection
	var into string
	command := &cobra.Command{
		Use:  "read TABLE SOURCE...",
		Args: arguments(2, -1),
		RunE: term.writing(func(ctx context.Context, args []string) error {
			opened, err := term.openTable(ctx, args[0])
			if err != nil {
				return err
			}
			query, err := project.Parse(shape, time.Now())
			if err != nil {
				return err
			}
			open := query.Opener(feed.OpenerOf(sources.open(term, args[1:]), nil))
			if err := copySource(ctx, table.Of(opened), open, into); err != nil {
				return err
			}
			return term.result(struct{}{}, "")
		}),
	}
	f := command.Flags()
	f.StringVar(&into, "into", "", "the `FILE` for the rows, as an Arrow stream with masks")
	f.StringVar(&shape.Select, "select", "", "as for merge")
	f.StringVar(&shape.Where, "source-where", "", "as for merge")
	sources.register(f)
	registerTempDir(f, &sources.options.TempDir)
	return command
}

func copySource(ctx context.Context, t table.Table, open feed.Opener, path string) error {
	snapshot, err := t.Latest(ctx)
	if err != nil {
		return err
	}
	source, err := open(ctx, new(plan.Request).Hint(snapshot.Schema(), snapshot.Traits()))
	if err != nil {
		return err
	}
	defer source.Close()
	// The merge could not read the copy again after a lost race, and would lose the other writer's update.
	if _, itself := source.Provenance().VersionOf(t.Address()); itself {
		return fault.Input("vectors cannot be computed or checked in a merge of a table with itself; use backfill, or merge with --keep-embeddings")
	}
	return feed.Use(ctx, source, func(source feed.Feed) error {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		// Nothing may stay of a wrong guess, and on macOS the file is not opened anew.
		_, err = file.Seek(0, io.SeekStart)
		return errors.Join(err, file.Truncate(0), files.WritePart(ctx, file, source), file.Close())
	})
}
