package paimon

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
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
	s, err := t.location.At(ctx, 0)
	if err != nil {
		return info, err
	}
	info = Info{
		Version: s.Version(), Fragments: len(s.Fragments()), Files: s.Files(), Schema: s.Declared(), Indexes: s.GlobalIndexes(),
		PartitionKeys: append([]string{}, s.Definition().PartitionKeys...), Options: s.Definition().Options,
	}
	if info.Version > 0 {
		info.Time = s.Time()
	}
	for _, f := range s.Fragments() {
		info.Rows, info.DeletedRows = info.Rows+f.Rows-f.Deleted, info.DeletedRows+f.Deleted
	}
	return info, nil
}

// Version is one entry of a table's history.
type Version struct {
	Version uint64    `json:"version"`
	Time    time.Time `json:"time"`
	// Operation is "merge", "append", "restore", "overwrite", "compact" and so on.
	Operation string `json:"operation"`
	// Transaction is the snapshot's UUID.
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

// History lists the versions that have not expired, oldest first.
func (t *Table) History(ctx context.Context) (history []Version, err error) {
	defer fault.Recover(&err)
	summaries, err := t.location.History(ctx)
	for _, s := range summaries {
		history = append(history, Version(s))
	}
	return history, err
}
