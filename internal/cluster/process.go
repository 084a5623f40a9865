package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"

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
	// Head is a digest of it, since a table that is made again has the same numbers.
	Head uint64
	// Columns is a digest of them. In some formats they can change while the number does not.
	Columns uint64
}

// VersionOf names a snapshot.
func VersionOf(s table.Snapshot) Version {
	return Version{s.Version(), s.Head().Digest(), table.DigestOfColumns(s.Schema().Fields())}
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
	case errors.Is(err, fault.ErrInput), err == nil && snapshot.Head().Digest() != version.Head:
		return nil, fault.Conflict("version %d was removed while the cluster worked on it; run the command again", version.Number)
	case err != nil:
		return nil, err
	case VersionOf(snapshot) != version:
		return nil, fault.Conflict("another writer changed the table's columns while the cluster worked on it; run the command again")
	}
	if len(s.kept) == keptSnapshots {
		s.kept = slices.Delete(s.kept, 0, 1)
	}
	s.kept = append(s.kept, keptSnapshot{version, snapshot})
	return snapshot, nil
}
