package lance

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/index"
)

// Info describes the newest version of a table.
type Info struct {
	Branch         string        `json:"branch"`
	Version        uint64        `json:"version"`
	Time           time.Time     `json:"time"`
	StorageVersion string        `json:"storage_version"`
	StableRowIDs   bool          `json:"stable_row_ids"`
	Rows           int64         `json:"num_rows"`
	DeletedRows    int64         `json:"num_deleted_rows"` // still held by data files
	Fragments      int           `json:"num_fragments"`
	Schema         *arrow.Schema `json:"-"`
	// PrimaryKey names the columns of the declared key, if there is one.
	PrimaryKey   []string      `json:"primary_key,omitempty"`
	Indexes      []Index       `json:"indexes"`
	FeatureFlags []FeatureFlag `json:"feature_flags"`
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
	s, err := t.dataset.At(ctx, 0)
	if err != nil {
		return info, err
	}
	info = Info{
		Branch: s.Branch(), Version: s.Version(), Time: s.Time(), StorageVersion: s.Format().String(), StableRowIDs: s.Traits().StableRowIDs,
		Rows: table.LiveRows(s.Fragments()), Fragments: len(s.Fragments()), Schema: s.Declared(), Indexes: []Index{}, FeatureFlags: []FeatureFlag{},
	}
	info.PrimaryKey = s.Traits().PrimaryKey
	for _, flag := range s.FeatureFlags() {
		info.FeatureFlags = append(info.FeatureFlags, FeatureFlag(flag))
	}
	for _, f := range s.Fragments() {
		info.DeletedRows += f.Deleted
	}
	for _, name := range index.Names(s) {
		info.Indexes = append(info.Indexes, Index(index.Describe(s, name)))
	}
	return info, nil
}
