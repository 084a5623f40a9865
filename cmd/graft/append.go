package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft"
)

func newAppendCommand(term *terminal) *cobra.Command {
	var sources sourceFlags
	var tasks resourceFlags
	options := graft.AppendOptions{Progress: term.progress}
	command := &cobra.Command{
		Use:     "append TABLE SOURCE...",
		Short:   "Add rows to a table, as one version",
		Long:    "Add every row of the sources to a table, as one version. Columns are matched by\nname, and those that the source lacks are NULL.\n\n" + sourceHelp,
		Example: "  graft append events.lance today.parquet",
		Args:    arguments(2, -1),
		RunE: term.writing(func(ctx context.Context, args []string) error {
			table, err := term.openTable(ctx, args[0])
			if err != nil {
				return err
			}
			options.Cluster, err = tasks.cluster.open()
			if err != nil {
				return err
			}
			options.Workers = tasks.resources.Workers
			options.Memory = tasks.resources.Memory
			options.TempDir = sources.options.TempDir
			result, err := graft.Append(ctx, table, sources.open(term, args[1:]), options)
			if err != nil {
				return err
			}
			term.warn(result.Warnings...)
			return term.result(result, summarize(result, false))
		}),
	}
	f := command.Flags()
	f.SortFlags = false
	f.BoolVar(&options.IgnoreExtra, "ignore-extra", false, "leave out source columns that the table lacks")
	registerKeepEmbeddings(f, &options.KeepEmbeddings)
	registerBlobs(f, &options.IngestBlobs, &options.AllowExternalBlobs)
	registerCommitID(f, &options.CommitID)
	f.BoolVar(&options.AllowEmptySource, "allow-empty-source", false, "record --commit-id for a source of zero bytes")
	registerRetries(f, &options.Retries)
	registerMaxRows(f, &options.MaxRowsPerFile)
	sources.register(f)
	tasks.registerStreaming(f, &sources.options.TempDir)
	return command
}
