package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lakegraft/graft/lance"
)

const indexProcedures = "sys.create_global_index or sys.drop_global_index"

func newIndexCommand(term *terminal) *cobra.Command {
	return newGroup("index", "Build and maintain a table's indexes",
		newIndexCreateCommand(term), newIndexListCommand(term), newIndexOptimizeCommand(term), newIndexDropCommand(term))
}

// changingIndexes runs a change of the indexes of the table that the first
// argument names, and reports it with a verb.
func changingIndexes(term *terminal, verb string, change func(context.Context, *lance.Table, []string) (lance.IndexResult, error)) func(*cobra.Command, []string) error {
	return term.writing(func(ctx context.Context, args []string) error {
		table, err := term.openLance(ctx, args[0], indexProcedures)
		if err != nil {
			return err
		}
		result, err := change(ctx, table, args[1:])
		if err != nil {
			return err
		}
		term.warn(result.Warnings...)
		if !result.Committed {
			return term.result(result, fmt.Sprintf("nothing to do; the table stays at version %d", result.Version))
		}
		text := fmt.Sprintf("version %d: %s %s", result.Version, verb, printable(strings.Join(result.Indexes, ", ")))
		if result.IndexedRows > 0 {
			text += ", " + count(result.IndexedRows, "row", "rows") + " indexed"
		}
		return term.result(result, text)
	})
}

func newIndexCreateCommand(term *terminal) *cobra.Command {
	var options lance.IndexOptions
	var resources resourceFlags
	command := &cobra.Command{
		Use:   "create TABLE COLUMN",
		Short: "Index a column, or a struct's child",
		Example: `  graft index create users.lance id
  graft index create users.lance address.country --type bitmap
  graft index create docs.lance body --type fts --positions
  graft index create docs.lance embedding --type ivf_pq --metric cosine`,
		Args: arguments(2, 2),
		RunE: changingIndexes(term, "created", func(ctx context.Context, table *lance.Table, args []string) (lance.IndexResult, error) {
			if err := resources.complete(term); err != nil {
				return lance.IndexResult{}, err
			}
			return table.CreateIndex(ctx, args[0], options)
		}),
	}
	f := command.Flags()
	f.StringVar(&options.Type, "type", "btree", "the `TYPE`: btree, bitmap for few distinct values, zonemap or bloomfilter; label_list for lists; "+
		"fts or ngram for text; ivf_flat, ivf_pq, ivf_sq or ivf_hnsw_sq for vectors")
	f.StringVar(&options.Name, "name", "", "the index's `NAME` (default: COLUMN_idx)")
	f.BoolVar(&options.Replace, "replace", false, "replace an index of that name")
	f.StringVar(&options.Metric, "metric", "", "the `METRIC` of a vector index: l2, cosine or dot (default: l2)")
	f.Var(atLeast{&options.Partitions, 1}, "partitions", "cut a vector index into `N` partitions (default: by the type and the rows)")
	f.Var(atLeast{&options.SubVectors, 1}, "sub-vectors", "keep each vector of ivf_pq in `N` bytes (default: about a sixteenth of the dimension)")
	registerText(f, &options.Text)
	resources.register(f, &options.Resources)
	return command
}

func registerText(f *pflag.FlagSet, o *lance.TextOptions) {
	f.StringVar(&o.Tokenizer, "tokenizer", "", "the `TOKENIZER` of fts: simple, whitespace, raw or ngram (default: simple)")
	f.BoolVar(&o.Positions, "positions", false, "store the positions of terms, for phrase queries")
	f.Var(atLeast{&o.MaxTokenLength, 1}, "max-token-length", "drop tokens of `N` bytes or more (default: 40)")
	f.BoolVar(&o.KeepCase, "keep-case", false, "do not put tokens in lower case")
	f.BoolVar(&o.NoStem, "no-stem", false, "do not reduce English words to their stems")
	f.BoolVar(&o.KeepStopWords, "keep-stop-words", false, "do not drop common English words")
	f.BoolVar(&o.KeepAccents, "keep-accents", false, "do not fold letters to ASCII")
	f.Var(atLeast{&o.MinGram, 1}, "min-gram", "n-grams have at least `N` characters (default: 3)")
	f.Var(atLeast{&o.MaxGram, 1}, "max-gram", "n-grams have at most `N` characters (default: 3)")
	f.BoolVar(&o.PrefixOnly, "prefix-only", false, "keep only the n-grams with which a text starts")
}

func newIndexListCommand(term *terminal) *cobra.Command {
	return &cobra.Command{
		Use:     "list TABLE",
		Short:   "List a table's indexes and what they cover",
		Example: "  graft index list users.lance",
		Args:    arguments(1, 1),
		RunE: term.reading(func(ctx context.Context, args []string) error {
			table, err := term.openLance(ctx, args[0], indexProcedures)
			if err != nil {
				return err
			}
			info, err := table.Info(ctx)
			if err != nil {
				return err
			}
			return term.result(map[string]any{"indexes": info.Indexes}, indexTable(info.Indexes))
		}),
	}
}

func newIndexOptimizeCommand(term *terminal) *cobra.Command {
	var options lance.OptimizeOptions
	var resources resourceFlags
	command := &cobra.Command{
		Use:   "optimize TABLE [NAME...]",
		Short: "Make indexes cover all rows",
		Long:  "Make the named indexes, or all, cover every row, as one version.\nOnly the fragments that an index does not cover yet are read.",
		Example: `  graft index optimize users.lance
  graft index optimize users.lance id_idx --mode append`,
		Args: arguments(1, -1),
		RunE: changingIndexes(term, "optimized", func(ctx context.Context, table *lance.Table, names []string) (lance.IndexResult, error) {
			options.Names = names
			if err := resources.complete(term); err != nil {
				return lance.IndexResult{}, err
			}
			return table.OptimizeIndexes(ctx, options)
		}),
	}
	f := command.Flags()
	f.StringVar(&options.Mode, "mode", "merge", "the `MODE`: merge folds an index into one segment, append adds a segment")
	f.Var(atLeast{&options.Segments, 1}, "segments", "merge only the newest `N` segments with the new rows")
	resources.register(f, &options.Resources)
	return command
}

func newIndexDropCommand(term *terminal) *cobra.Command {
	return &cobra.Command{
		Use:     "drop TABLE NAME",
		Short:   "Remove an index of any type",
		Example: "  graft index drop users.lance id_idx",
		Args:    arguments(2, 2),
		RunE: changingIndexes(term, "dropped", func(ctx context.Context, table *lance.Table, args []string) (lance.IndexResult, error) {
			return table.DropIndex(ctx, args[0])
		}),
	}
}
