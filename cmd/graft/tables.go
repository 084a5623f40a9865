package main

import (
	"context"
	"errors"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/fault"
	"github.com/lakegraft/graft/lance"
)

// openTable is how every command turns its TABLE argument into a table.
func (t *terminal) openTable(ctx context.Context, table string) (*lance.Table, error) {
	if t.catalog == nil {
		return lance.Open(ctx, table)
	}
	return t.catalog.Open(ctx, table)
}

// createTable is openTable for a table that does not exist yet.
func (t *terminal) createTable(ctx context.Context, table string, rows lance.Source, options lance.CreateOptions) (*lance.Table, int64, error) {
	if t.catalog == nil {
		return lance.Create(ctx, table, rows, options)
	}
	return t.catalog.Create(ctx, table, rows, options)
}

// sourcePath returns the path of the catalog's table with a name, or else the name.
func (t *terminal) sourcePath(ctx context.Context, name string) (string, error) {
	if t.catalog == nil {
		return name, nil
	}
	table, err := t.catalog.Open(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		return name, nil
	}
	if err != nil {
		return "", err
	}
	return table.Path(), nil
}

func (t *terminal) setCatalog(root string) error {
	if root == "" {
		return errors.New("it must be a path")
	}
	t.catalog = lance.OpenCatalog(root)
	return nil
}

func newTablesCommand(term *terminal) *cobra.Command {
	return &cobra.Command{
		Use:   "tables --catalog ROOT",
		Short: "List the tables of a catalog",
		Long:  "List the tables of a Lance directory namespace. With --catalog, every command\ntakes these names in place of a table's path.",
		Example: `  graft tables --catalog warehouse
  graft scan --catalog warehouse sales.orders`,
		Args: arguments(0, 0),
		RunE: term.reading(func(ctx context.Context, _ []string) error {
			if term.catalog == nil {
				return fault.Input("name the folder that holds the tables with --catalog ROOT")
			}
			tables, err := term.catalog.Tables(ctx)
			if err != nil {
				return err
			}
			rows := [][]string{{"TABLE", "PATH"}}
			for _, t := range tables {
				rows = append(rows, []string{t.Name, t.Path + map[bool]string{true: " (declared only)"}[t.Declared]})
			}
			return term.result(map[string]any{"tables": tables}, columns(rows))
		}),
	}
}
