package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/lance"
)

func newInfoCommand(term *terminal) *cobra.Command {
	return &cobra.Command{
		Use:     "info TABLE",
		Short:   "Show a table's schema, size and indexes",
		Example: "  graft info users.lance",
		Args:    arguments(1, 1),
		RunE: term.reading(func(ctx context.Context, args []string) error {
			info, err := term.info(ctx, args[0])
			if err != nil {
				return err
			}
			d := description{Format: "lance", Info: info}
			for _, f := range info.Schema.Fields() {
				d.Columns = append(d.Columns, columnInfo{f.Name, f.Type.String(), f.Nullable})
			}
			return term.result(d, d.String())
		}),
	}
}

func (t *terminal) info(ctx context.Context, name string) (lance.Info, error) {
	table, err := t.openTable(ctx, name)
	if err != nil {
		return lance.Info{}, err
	}
	return table.Info(ctx)
}

type description struct {
	Format string `json:"format"`
	lance.Info
	Columns []columnInfo `json:"columns"`
}

type columnInfo struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Nullable bool   `json:"nullable"`
}

func (d description) String() string {
	ids := map[bool]string{true: "stable row ids", false: "no stable row ids"}[d.StableRowIDs]
	text := columns([][]string{
		{"format", fmt.Sprintf("Lance %s, %s", d.StorageVersion, ids)},
		{"version", fmt.Sprintf("%d, committed %s", d.Version, d.Time.Format(time.RFC3339))},
		{"rows", number(d.Rows)},
		{"deleted", fmt.Sprintf("%s (%.1f%% of stored rows)", number(d.DeletedRows), 100*float64(d.DeletedRows)/float64(max(d.Rows+d.DeletedRows, 1)))},
		{"fragments", number(d.Fragments)},
	})
	rows := [][]string{{"COLUMN", "TYPE"}}
	for _, c := range d.Columns {
		rows = append(rows, []string{c.Name, c.Type + map[bool]string{false: " not null"}[c.Nullable]})
	}
	if text += "\n" + columns(rows); len(d.Indexes) > 0 {
		text += "\n" + indexTable(d.Indexes)
	}
	return text
}

func indexTable(indexes []lance.Index) string {
	share := func(rows int64, fragments int) string {
		return count(rows, "row", "rows") + " in " + count(fragments, "fragment", "fragments")
	}
	rows := [][]string{{"INDEX", "TYPE", "COLUMN", "SEGMENTS", "INDEXED", "UNINDEXED"}}
	for _, i := range indexes {
		rows = append(rows, []string{
			i.Name, i.Type, strings.Join(i.Columns, ", "), number(i.Segments),
			share(i.IndexedRows, i.IndexedFragments), share(i.UnindexedRows, i.UnindexedFragments),
		})
	}
	return columns(rows)
}
