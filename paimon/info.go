package paimon

import (
	"context"
	"maps"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
)

// Info describes the newest version of a table.
type Info struct {
	// Version is 0, and Time the zero time, for a table without a snapshot.
	Version     uint64    `json:"version"`
	Time        time.Time `json:"time,omitzero"`
	Rows        int64     `json:"num_rows"`
	DeletedRows int64     `json:"num_deleted_rows"` // still held by data files
	// Fragments counts the ranges of row ids, each of which has one file or more.
	Fragments     int               `json:"num_fragments"`
	Files         int               `json:"num_files"`
	PartitionKeys []string          `json:"partition_keys"`
	Options       map[string]string `json:"options"`
	Schema        *arrow.Schema     `json:"-"`
	// Indexes are the global indexes, as "btree on id".
	Indexes []string `json:"global_indexes"`
}

// Info reads the newest manifests, and no data.
func (t *Table) Info(ctx context.Context) (info Info, err error) {
	defer fault.Recover(&err)
	s, err := t.dataset.At(ctx, 0)
	if err != nil {
		return info, err
	}
	info = Info{
		Version: s.Version(), Fragments: len(s.Fragments()), Files: s.Files(), Schema: s.Declared(), Indexes: s.GlobalIndexes(),
		PartitionKeys: append([]string{}, s.Definition().PartitionKeys...), Options: maps.Clone(s.Definition().Options),
	}
	if info.Version > 0 {
		info.Time = s.Time()
	}
	for _, f := range s.Fragments() {
		info.Rows, info.DeletedRows = info.Rows+f.Rows-f.Deleted, info.DeletedRows+f.Deleted
	}
	return info, nil
}
