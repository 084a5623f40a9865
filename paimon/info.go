package paimon

import (
	"context"
	"maps"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/paimon/internal/dataset"
)

// Info describes the newest version of a table.
type Info struct {
	// Kind is "data evolution", "append" or "primary key".
	Kind string `json:"kind"`
	// Version is 0, and Time the zero time, for a table without a snapshot.
	Version     uint64    `json:"version"`
	Time        time.Time `json:"time,omitzero"`
	Rows        int64     `json:"num_rows"`
	DeletedRows int64     `json:"num_deleted_rows"` // still held by data files
	// Fragments counts the files or, with data evolution, the ranges of row ids.
	Fragments     int      `json:"num_fragments"`
	Files         int      `json:"num_files"`
	PartitionKeys []string `json:"partition_keys"`
	// PrimaryKey is empty unless the table has one.
	PrimaryKey []string          `json:"primary_key"`
	Options    map[string]string `json:"options"`
	Schema     *arrow.Schema     `json:"-"`
	// Indexes are the global indexes, as "btree on id".
	Indexes []string `json:"global_indexes"`
	Branch  string   `json:"branch"`
}

// Info reads the newest manifests. It reads no data, except the keys of those files of a
// primary-key table that overlap.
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
	info.Kind = s.Definition().Kind().String()
	info.PrimaryKey = append([]string{}, s.Definition().PrimaryKeys...)
	info.Branch = s.Branch()
	if info.Version > 0 {
		info.Time = s.Time()
	}
	fragments, err := s.CountedFragments(ctx)
	if err != nil {
		return Info{}, err
	}
	for _, f := range fragments {
		info.Rows, info.DeletedRows = info.Rows+f.Rows-f.Deleted, info.DeletedRows+f.Deleted
	}
	return info, nil
}

// Usage is the space that a table takes.
type Usage struct {
	// LiveBytes is the size of the newest version's data files and index files.
	LiveBytes int64 `json:"bytes_live"`
	// TotalBytes also has its metadata, other versions and branches, and files of no version.
	TotalBytes int64 `json:"bytes_total"`
	// Due lists the upkeep that would make the table markedly smaller or faster.
	Due []Due `json:"upkeep_due"`
}

// Due is a command of upkeep, and the reason for it.
type Due = dataset.Due

// Usage reads the newest manifests, and lists all the table's files.
func (t *Table) Usage(ctx context.Context) (u Usage, err error) {
	defer fault.Recover(&err)
	s, err := t.dataset.At(ctx, 0)
	if err != nil {
		return u, err
	}
	u.LiveBytes = s.LiveBytes()
	u.TotalBytes, err = s.TotalBytes(ctx)
	if err == nil {
		u.Due, err = s.UpkeepDue(ctx, u.TotalBytes)
	}
	return u, err
}
