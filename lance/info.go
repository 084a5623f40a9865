package lance

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
)

// Info describes the newest version of a table.
type Info struct {
	Version        uint64        `json:"version"`
	Time           time.Time     `json:"time"`
	StorageVersion string        `json:"storage_version"`
	StableRowIDs   bool          `json:"stable_row_ids"`
	Rows           int64         `json:"num_rows"`
	DeletedRows    int64         `json:"num_deleted_rows"` // still held by data files
	Fragments      int           `json:"num_fragments"`
	Schema         *arrow.Schema `json:"-"`
	Indexes        []Index       `json:"indexes"`
	FeatureFlags   []FeatureFlag `json:"feature_flags"`
}

// FeatureFlag is a feature that the table uses. A release of Lance that does not
// know it refuses to read the table, or only to write to it.
type FeatureFlag struct {
	// Value is the flag's bit in the manifest, such as 2 for stable row ids.
	Value uint64 `json:"value"`
	Name  string `json:"name"`
	// Readers and Writers say who must know the feature.
	Readers bool `json:"readers"`
	Writers bool `json:"writers"`
}

// Index describes an index, and how much of the table it covers.
type Index struct {
	Name               string   `json:"name"`
	Type               string   `json:"type"`
	Columns            []string `json:"columns"`
	Segments           int      `json:"num_segments"`
	IndexedRows        int64    `json:"num_indexed_rows"`
	UnindexedRows      int64    `json:"num_unindexed_rows"`
	IndexedFragments   int      `json:"num_indexed_fragments"`
	UnindexedFragments int      `json:"num_unindexed_fragments"`
}

// Info reads the newest manifest, and no data.
func (t *Table) Info(ctx context.Context) (info Info, err error) {
	defer fault.Recover(&err)
	s, err := t.location.At(ctx, 0)
	if err != nil {
		return info, err
	}
	info = Info{
		Version: s.Version(), Time: s.Time(), StorageVersion: s.Format().String(), StableRowIDs: s.Traits().StableRowIDs,
		Fragments: len(s.Fragments()), Schema: s.Declared(), Indexes: []Index{}, FeatureFlags: []FeatureFlag{},
	}
	for _, flag := range s.FeatureFlags() {
		info.FeatureFlags = append(info.FeatureFlags, FeatureFlag(flag))
	}
	for _, f := range s.Fragments() {
		info.Rows, info.DeletedRows = info.Rows+f.Rows-f.Deleted, info.DeletedRows+f.Deleted
	}
	for _, index := range dataset.Indexes(s) {
		info.Indexes = append(info.Indexes, Index{
			Name: index.Name, Type: index.Type, Columns: index.Columns, Segments: index.Segments,
			IndexedRows: index.Rows, UnindexedRows: info.Rows - index.Rows,
			IndexedFragments: index.Fragments, UnindexedFragments: info.Fragments - index.Fragments,
		})
	}
	return info, nil
}

// Version is one entry of a table's history.
type Version struct {
	Version uint64    `json:"version"`
	Time    time.Time `json:"time"`
	// Operation is "create", "append", "update" (a merge too), "delete",
	// "rewrite" (a compaction), "create_index" and so on, or "unknown".
	Operation   string `json:"operation"`
	Transaction string `json:"transaction"`
	Rows        int64  `json:"num_rows"`
	// CommitID is the id with which graft committed the version, if any.
	CommitID string `json:"commit_id,omitempty"`
	// Merge is nil unless a merge of graft's made the version.
	Merge *MergeRecord `json:"merge,omitempty"`
}

// MergeRecord has the counts of a merge, by the names that they have in
// graft.Result, and its On and Clauses with a ? for each string and number.
type MergeRecord = table.MergeRecord

// History lists the table's versions, oldest first.
func (t *Table) History(ctx context.Context) (history []Version, err error) {
	defer fault.Recover(&err)
	summaries, err := t.location.History(ctx)
	for _, s := range summaries {
		history = append(history, Version(s))
	}
	return history, err
}
