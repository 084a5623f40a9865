package paimon

import (
	"context"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/paimon/internal/dataset"
)

// OpenBranch returns a branch of the table, or with "main" the table itself. Every
// operation on the result reads and commits the snapshots of that branch. If there is no
// such branch, the error is fs.ErrNotExist.
func (t *Table) OpenBranch(ctx context.Context, name string) (_ *Table, err error) {
	defer fault.Recover(&err)
	branch, err := t.dataset.OpenBranch(ctx, name)
	if err != nil {
		return nil, err
	}
	return publicTable(branch.(*dataset.Table)), nil
}

// Resolve finds a version by the text that the command takes for one: a number, a tag,
// "BRANCH:NUMBER" or "BRANCH:latest". It returns the branch that the version is on, and its
// number there, for ScanOptions.Version and the like.
func (t *Table) Resolve(ctx context.Context, version string) (_ *Table, _ uint64, err error) {
	defer fault.Recover(&err)
	branch, number, err := table.ResolveText(ctx, t.dataset, version)
	if err != nil {
		return nil, 0, err
	}
	return publicTable(branch.(*dataset.Table)), number, nil
}

// CreateTag names a version of this branch, or its newest for 0. The version can be read for
// as long as the tag exists, even once its snapshot has expired.
func (t *Table) CreateTag(ctx context.Context, name string, version uint64) (_ Tag, err error) {
	defer fault.Recover(&err)
	return t.dataset.CreateTag(ctx, name, version)
}

// Tags lists the tags of all branches, by name.
func (t *Table) Tags(ctx context.Context) (_ []Tag, err error) {
	defer fault.Recover(&err)
	return t.dataset.Tags(ctx)
}

// DropTag removes a tag, and no other file. It refuses one from which Paimon has made a branch.
func (t *Table) DropTag(ctx context.Context, name string) (err error) {
	defer fault.Recover(&err)
	return t.dataset.DropTag(ctx, name)
}

// CreateBranch starts a branch from a version of this one, or from its newest for 0. It
// copies no data. Use OpenBranch to work on it.
func (t *Table) CreateBranch(ctx context.Context, name string, version uint64) (_ Branch, err error) {
	defer fault.Recover(&err)
	return t.dataset.CreateBranch(ctx, name, version)
}

// Branches lists all branches but main, by name.
func (t *Table) Branches(ctx context.Context) (_ []Branch, err error) {
	defer fault.Recover(&err)
	return t.dataset.Branches(ctx)
}

// DropBranch removes a branch with its snapshots and the files that only it needs. It refuses
// one that has a tag, or from which another branch was made.
func (t *Table) DropBranch(ctx context.Context, name string) (err error) {
	defer fault.Recover(&err)
	d, err := t.reopened(ctx, noManifests)
	if err != nil {
		return err
	}
	return d.DropBranch(ctx, name)
}
