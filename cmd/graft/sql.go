package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/sql"
)

func newSQLCommand(term *terminal) *cobra.Command {
	var flags mergeFlags
	var file string
	var callerSource bool
	var command *cobra.Command
	command = &cobra.Command{
		Use:   "sql STATEMENT | -f FILE",
		Short: "Run a MERGE INTO statement",
		Long: `Run a MERGE INTO statement. The table and the source are paths in single quotes.
With --catalog the table is a name, and the source may be one.

` + sourceHelp,
		Example: `  graft sql "MERGE INTO 'stock.lance' t USING 'delivery.csv' s ON t.sku = s.sku
    WHEN MATCHED THEN UPDATE SET count = t.count + s.count
    WHEN NOT MATCHED THEN INSERT *"

  graft sql -f nightly.sql --dry-run`,
		Args: arguments(0, 1),
		RunE: term.writing(func(ctx context.Context, args []string) error {
			text, err := statementText(ctx, args, file, term.stdin)
			if err != nil {
				return err
			}
			statement, err := graft.ParseSQL(text)
			if err != nil {
				return err
			}
			if statement.Spec.Select != "" && flags.spec.Select+flags.spec.SourceWhere != "" {
				return fault.Input("the statement has a SELECT of its own; put what --select and --source-where say into it")
			}
			if command.Flags().Changed("caller-source") {
				if err := checkCallerSource(statement.Source, callerSource); err != nil {
					return err
				}
			}
			source, err := term.sourcePath(ctx, statement.Source)
			if err != nil {
				return err
			}
			return flags.run(ctx, term, statement.Table, []string{source}, statement.With(flags.spec))
		}),
	}
	command.Flags().StringVarP(&file, "file", "f", "", "read the statement from `FILE`, or from standard input for -")
	command.Flags().BoolVar(&callerSource, "caller-source", false, "whether the Python package supplies the source -")
	command.Flags().Lookup("caller-source").Hidden = true
	flags.register(command.Flags(), graft.DuplicatesAllow)
	return command
}

func statementText(ctx context.Context, args []string, file string, stdin *os.File) (string, error) {
	if (file == "") == (len(args) == 0) {
		return "", fault.Input("give either one statement, in quotes, or -f FILE")
	}
	if file == "" {
		return args[0], nil
	}
	var text []byte
	err := interruptible(ctx, func() (err error) {
		in := stdin
		if file != "-" {
			in, err = os.Open(file)
			if err != nil {
				return err
			}
			defer in.Close()
		}
		text, err = io.ReadAll(io.LimitReader(in, sql.MaxLength+1))
		return err
	})
	if err != nil {
		return "", fault.Input("%w; check the path after -f", err)
	}
	return string(text), nil
}
