package dataset

import (
	"context"
	"fmt"
	"math"

	"github.com/lakegraft/graft/internal/table"
)

var _ table.BranchSnapshot = (*Snapshot)(nil)

// Label implements table.BranchSnapshot.
func (s *Snapshot) Label() string { return fmt.Sprintf("%s:%d", s.branchName(), s.Version()) }

// Compare implements table.BranchSnapshot. Since goes by the names of files, which are
// different on two branches unless both have the file.
func (s *Snapshot) Compare(ctx context.Context, other table.Snapshot) (table.Changes, error) {
	return s.Since(ctx, other)
}

// SharesRowIDs implements table.BranchSnapshot. The ids that were given out before the two
// parted are the same rows. Each branch has a tag of the snapshot that it began with.
func (s *Snapshot) SharesRowIDs(ctx context.Context, snapshot table.Snapshot) (bool, error) {
	other := snapshot.(*Snapshot)
	if !s.mainBranch().Address().Same(other.mainBranch().Address()) {
		return false, nil
	}
	r, err := s.readRefs(ctx, func(string) bool { return true })
	if err != nil {
		return false, err
	}
	ours, known := r.forksOf(s.branchName())
	theirs, alsoKnown := r.forksOf(other.branchName())
	shared := int64(math.MaxInt64)
	for _, pair := range [][2]map[string]int64{{ours, theirs}, {theirs, ours}} {
		for branch, next := range pair[0] {
			if _, both := pair[1][branch]; !both {
				shared = min(shared, next)
			}
		}
	}
	return known && alsoKnown && min(s.head.NextRowID, other.head.NextRowID) <= shared, nil
}

// forksOf returns, for a branch and its ancestors, the next row id with which each began.
func (r refs) forksOf(name string) (forks map[string]int64, known bool) {
	forks = map[string]int64{}
	for name != table.MainBranch {
		_, isLoop := forks[name]
		origin, found := r.origin(name)
		if isLoop || !found {
			return nil, false
		}
		forks[name] = origin.head.NextRowID
		name = origin.Branch
	}
	return forks, true
}

// origin returns the parent's tag from which a branch was made.
func (r refs) origin(name string) (_ storedTag, found bool) {
	for _, b := range r.branches {
		if b.name != name {
			continue
		}
		described := r.describe(b)
		for _, tag := range r.tags {
			if tag.Branch == described.Parent && tag.Version == described.ParentVersion && b.needsTag(tag.Name, tag.Branch) {
				return tag, true
			}
		}
	}
	return storedTag{}, false
}
