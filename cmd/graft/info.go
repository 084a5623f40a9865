package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/spf13/cobra"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
)

func newInfoCommand(term *terminal) *cobra.Command {
	var skipUsage bool
	command := &cobra.Command{
		Use:     "info TABLE",
		Short:   "Show a table's schema, size, indexes and feature flags",
		Example: "  graft info users.lance",
		Args:    arguments(1, 1),
		RunE: term.reading(func(ctx context.Context, args []string) error {
			table, err := term.openTable(ctx, args[0])
			if err != nil {
				return err
			}
			if t, ok := table.(*paimon.Table); ok {
				info, err := t.Info(ctx)
				if err != nil {
					return err
				}
				d := paimonDescription{Format: "paimon", Info: info, Columns: paimonColumns(info.Schema)}
				if !skipUsage {
					usage, err := t.Usage(ctx)
					if err != nil {
						return err
					}
					d.Usage = &usage
				}
				return term.result(d, d.String())
			}
			info, err := table.(*lance.Table).Info(ctx)
			if err != nil {
				return err
			}
			d := lanceDescription{"lance", info, columnsOf(info.Schema)}
			return term.result(d, d.String())
		}),
	}
	// Python asks for the columns before a merge, and must not wait for a listing of all files.
	command.Flags().BoolVar(&skipUsage, "skip-usage", false, "")
	command.Flags().Lookup("skip-usage").Hidden = true
	return command
}

type lanceDescription struct {
	Format string `json:"format"`
	lance.Info
	Columns []columnInfo `json:"columns"`
}

type paimonDescription struct {
	Format string `json:"format"`
	paimon.Info
	*paimon.Usage
	Columns []columnInfo `json:"columns"`
}

type columnInfo struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Nullable bool   `json:"nullable"`
	// BlobVersion is that of the blobs which the column is or holds.
	BlobVersion int `json:"blob_version,omitempty"`
	// Blob marks a BLOB column of a Paimon table.
	Blob   bool `json:"blob,omitempty"`
	nested bool // those lie below it
}

func columnsOf(schema *arrow.Schema) (described []columnInfo) {
	for _, f := range schema.Fields() {
		described = append(described, columnInfo{f.Name, f.Type.String(), f.Nullable, blobVersion(f), false, blob.Version(f) == 0})
	}
	return described
}

// paimonColumns is columnsOf for a format whose blobs have no versions.
func paimonColumns(schema *arrow.Schema) []columnInfo {
	described := columnsOf(schema)
	for i, c := range described {
		if c.BlobVersion > 0 {
			described[i] = columnInfo{Name: c.Name, Type: c.Type, Nullable: c.Nullable, Blob: true}
		}
	}
	return described
}

func blobVersion(f arrow.Field) int {
	version := blob.Version(f)
	for _, child := range column.Children(f.Type) {
		version = cmp.Or(version, blobVersion(child))
	}
	return version
}

// typeText shows a blob as such, and not as the type that it is read in.
func (c columnInfo) typeText() string {
	switch {
	case c.Blob:
		return "blob"
	case c.BlobVersion == 0:
		return c.Type
	case c.nested:
		return fmt.Sprintf("%s with blobs (version %d)", c.Type, c.BlobVersion)
	}
	return fmt.Sprintf("blob (version %d)", c.BlobVersion)
}

func columnTable(described []columnInfo) string {
	rows := [][]string{{"COLUMN", "TYPE"}}
	for _, c := range described {
		rows = append(rows, []string{c.Name, c.typeText() + map[bool]string{false: " not null"}[c.Nullable]})
	}
	return columns(rows)
}

func overview(format string, version uint64, committed time.Time, rows, deleted int64, fragments int) [][]string {
	when := "committed " + committed.Format(time.RFC3339)
	if version == 0 {
		when = "no snapshot yet"
	}
	return [][]string{
		{"format", format},
		{"version", fmt.Sprintf("%d, %s", version, when)},
		{"rows", number(rows)},
		{"deleted", fmt.Sprintf("%s (%.1f%% of stored rows)", number(deleted), 100*float64(deleted)/float64(max(rows+deleted, 1)))},
		{"fragments", number(fragments)},
	}
}

func (d lanceDescription) String() string {
	ids := map[bool]string{true: "stable row ids", false: "no stable row ids"}[d.StableRowIDs]
	lines := overview(fmt.Sprintf("Lance %s, %s", d.StorageVersion, ids), d.Version, d.Time, d.Rows, d.DeletedRows, d.Fragments)
	if d.Branch != "main" {
		lines = slices.Insert(lines, 1, []string{"branch", d.Branch})
	}
	if len(d.PrimaryKey) > 0 {
		lines = append(lines, []string{"primary key", strings.Join(d.PrimaryKey, ", ")})
	}
	text := columns(lines) + "\n" + columnTable(d.Columns)
	if len(d.Indexes) > 0 {
		text += "\n" + indexTable(d.Indexes)
	}
	if len(d.FeatureFlags) > 0 {
		text += "\n" + flagTable(d.FeatureFlags)
	}
	return text
}

func flagTable(flags []lance.FeatureFlag) string {
	rows := [][]string{{"FEATURE FLAG", "MEANING", "NEEDED TO"}}
	for _, flag := range flags {
		var needs []string
		if flag.Readers {
			needs = append(needs, "read")
		}
		if flag.Writers {
			needs = append(needs, "write")
		}
		rows = append(rows, []string{fmt.Sprint(flag.Value), flag.Name, strings.Join(needs, " and ")})
	}
	return columns(rows)
}

func (d paimonDescription) String() string {
	lines := append(overview("Paimon, "+d.Kind, d.Version, d.Time, d.Rows, d.DeletedRows, d.Fragments), []string{"data files", number(d.Files)})
	if d.Branch != "main" {
		lines = slices.Insert(lines, 1, []string{"branch", d.Branch})
	}
	if d.Usage != nil {
		lines = append(lines, []string{"size", size.Format(d.LiveBytes) + " live, " + size.Format(d.TotalBytes) + " in all"})
		for _, due := range d.Due {
			lines = append(lines, []string{"upkeep due", due.Command + ": " + due.Reason})
		}
	}
	if len(d.PrimaryKey) > 0 {
		lines = append(lines, []string{"primary key", strings.Join(d.PrimaryKey, ", ")})
	}
	if len(d.PartitionKeys) > 0 {
		lines = append(lines, []string{"partitioned by", strings.Join(d.PartitionKeys, ", ")})
	}
	if len(d.Indexes) > 0 {
		lines = append(lines, []string{"global indexes", strings.Join(d.Indexes, ", ")})
	}
	options := [][]string{{"OPTION", "VALUE"}}
	for _, key := range slices.Sorted(maps.Keys(d.Options)) {
		options = append(options, []string{key, d.Options[key]})
	}
	return columns(lines) + "\n" + columnTable(d.Columns) + "\n" + columns(options)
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
