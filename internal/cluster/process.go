package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// Description is a job as plain data.
type Description interface {
	// Rebuild makes the job in a worker, once for each bundle. It must not change the description.
	Rebuild(ctx context.Context, p Process) (Rebuilt, error)
}

// Process is what a worker gives the job that it rebuilds.
type Process struct {
	// Table stays open for as long as the worker lasts.
	Table table.Table
	// Folder is the operation's, and Exchange is in it. Others can read what is put there once the bundle has ended.
	Folder   store.Store
	Exchange exchange.Exchange
	// Wrap goes around the stores of sources.
	Wrap store.Wrapper
	// Tasks are all that the job will run.
	Tasks []work.Task
	// Enclosure came with them, if the job is an Encloser.
	Enclosure any
	// Previous is the job of the worker's last bundle, or nil. It is closed, and may be of any kind.
	Previous Rebuilt

	snapshots *snapshots
}

// Rebuilt is a job in a worker.
type Rebuilt interface {
	work.Job
	// StagedFiles is that of the snapshot that the tasks work on.
	StagedFiles(staged []table.Staged) []string
	Close() error
}

// Version names a snapshot for a worker.
type Version struct {
	Number uint64
	// Columns is a digest of them. In some formats they can change while the number does not.
	// With 0, any columns will do.
	Columns uint64
}

// VersionOf names a snapshot.
func VersionOf(s table.Snapshot) Version { return Version{s.Version(), DigestOf(s.Schema())} }

// DigestOf returns the Columns of a Version.
func DigestOf(columns *arrow.Schema) uint64 {
	var text []byte
	for _, f := range columns.Fields() {
		text = fmt.Appendf(text, "%q %v %t\n", f.Name, f.Type, f.Nullable)
	}
	return xxh3.Hash(text)
}

// snapshots has those that a worker has opened last, the oldest first.
type snapshots struct {
	mu   sync.Mutex
	kept []keptSnapshot
}

type keptSnapshot struct {
	version  Version
	snapshot table.Snapshot
}

// ColumnsChanged is the error of a worker that sees other columns than the coordinator does.
func ColumnsChanged() error {
	return fault.Conflict("another writer changed the table's columns while the cluster worked on it; run the command again")
}

// keptSnapshots is enough to compare two versions after a lost race.
const keptSnapshots = 2

// Snapshot opens a version that the coordinator has read, unless the worker still has it.
func (p Process) Snapshot(ctx context.Context, version Version) (table.Snapshot, error) {
	s := p.snapshots
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, kept := range s.kept {
		if kept.version == version {
			return kept.snapshot, nil
		}
	}
	snapshot, err := p.Table.Snapshot(ctx, version.Number)
	switch {
	case errors.Is(err, fault.ErrInput):
		return nil, fault.Conflict("version %d was removed while the cluster worked on it; run the command again", version.Number)
	case err != nil:
		return nil, err
	case version.Columns != 0 && VersionOf(snapshot) != version:
		return nil, ColumnsChanged()
	}
	if len(s.kept) == keptSnapshots {
		s.kept = slices.Delete(s.kept, 0, 1)
	}
	s.kept = append(s.kept, keptSnapshot{version, snapshot})
	return snapshot, nil
}
