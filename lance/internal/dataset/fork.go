package dataset

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
)

var _ table.BranchSnapshot = (*Snapshot)(nil)

// Label implements table.BranchSnapshot.
func (s *Snapshot) Label() string { return fmt.Sprintf("%s:%d", s.branch(), s.Version()) }

// Compare implements table.BranchSnapshot. Two branches give out the same fragment ids, so a
// fragment is the same only if both have one of its files.
func (s *Snapshot) Compare(_ context.Context, snapshot table.Snapshot) (table.Changes, error) {
	other := snapshot.(*Snapshot)
	if !s.hasLayoutOf(other) {
		return table.Changes{Incompatible: true}, nil
	}
	return s.changesFrom(other, func(a, b *pb.DataFragment) bool {
		return a.PhysicalRows == b.PhysicalRows && bytes.Equal(a.InlineRowIds, b.InlineRowIds) && slices.ContainsFunc(a.Files, func(x *pb.DataFile) bool {
			return slices.ContainsFunc(b.Files, func(y *pb.DataFile) bool {
				return x.Path == y.Path && x.FileSizeBytes == y.FileSizeBytes && (x.BaseId != nil || y.BaseId != nil)
			})
		})
	})
}

// SharesRowIDs implements table.BranchSnapshot.
func (s *Snapshot) SharesRowIDs(ctx context.Context, snapshot table.Snapshot) (bool, error) {
	other := snapshot.(*Snapshot)
	ours, err := s.ancestry(ctx)
	if err != nil {
		return false, err
	}
	theirs, err := other.ancestry(ctx)
	if err != nil {
		return false, err
	}
	for _, a := range ours {
		i := slices.IndexFunc(theirs, func(b ancestor) bool { return a.table.Address().Same(b.table.Address()) })
		if i < 0 {
			continue
		}
		fork, err := a.table.readManifest(ctx, min(a.version, theirs[i].version))
		if errors.Is(err, fs.ErrNotExist) {
			return false, nil
		}
		return err == nil && fork.Manifest.NextRowId == min(s.Manifest.NextRowId, other.Manifest.NextRowId), err
	}
	return false, nil
}

// ancestor is a branch, and the last of its versions that led to some snapshot.
type ancestor struct {
	table   *Table
	version uint64
}

// ancestry starts with s itself. It ends with main, unless a reference is missing.
func (s *Snapshot) ancestry(ctx context.Context) ([]ancestor, error) {
	all := []ancestor{{s.Table, s.Version()}}
	if s.branch() == table.MainBranch {
		return all, nil
	}
	main, name, err := s.Table.Main(ctx)
	if err != nil {
		return nil, err
	}
	for seen := map[string]bool{}; name != table.MainBranch; {
		file := refFile(branchesDir, name)
		if seen[name] {
			return nil, fault.Damaged("%s makes the branch its own ancestor; correct it", main.Store().Path(file))
		}
		seen[name] = true
		branch, err := readBranch(ctx, main.Store(), file, name)
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil {
			return nil, err
		}
		parent, err := main.branchAt(ctx, branch.Parent)
		if err != nil {
			return nil, err
		}
		all = append(all, ancestor{parent, branch.ParentVersion})
		name = branch.Parent
	}
	return all, nil
}

// earlierManifests returns a function that reads a version that led to s. The early ones of a
// branch are in its ancestors. The version at which it began is there too, with the
// transaction that made its rows. The results have only a store and a manifest.
func (s *Snapshot) earlierManifests(ctx context.Context) func(version uint64) (*Snapshot, error) {
	var ancestry []ancestor
	return func(version uint64) (_ *Snapshot, err error) {
		if ancestry == nil {
			ancestry, err = s.ancestry(ctx)
			if err != nil {
				return nil, err
			}
		}
		owner := s.Table
		for _, a := range ancestry {
			if version <= a.version {
				owner = a.table
			}
		}
		f, err := owner.readManifest(ctx, version)
		return &Snapshot{Table: owner, Store: owner.Store(), manifestFile: f}, err
	}
}
