package main

import (
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"
)

func newHistoryCommand(term *terminal) *cobra.Command {
	return &cobra.Command{
		Use:     "history TABLE",
		Short:   "List a table's versions",
		Example: "  graft history users.lance",
		Args:    arguments(1, 1),
		RunE: term.reading(func(ctx context.Context, args []string) error {
			table, err := term.openTable(ctx, args[0])
			if err != nil {
				return err
			}
			versions, err := table.History(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"VERSION", "TIME", "OPERATION", "ROWS", "TRANSACTION"}}
			for _, v := range versions {
				rows = append(rows, []string{strconv.FormatUint(v.Version, 10), v.Time.Format(time.RFC3339), v.Operation, number(v.Rows), v.Transaction})
			}
			return term.result(map[string]any{"versions": versions}, columns(rows))
		}),
	}
}
