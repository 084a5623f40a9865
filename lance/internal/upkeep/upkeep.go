// Package upkeep maintains a Lance table without changing its rows. It creates, drops and
// optimizes indexes, compacts fragments, purges deleted values, removes old versions and
// unused files, and verifies a version.
//
// Whatever makes a version is a commit.Operation, and so runs beside other writers. After
// a lost race, its Holds method says whether the files that it has written still fit.
package upkeep

import (
	"cmp"
	"context"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/index"
)

// fixedMemory is what the program and its readers take, whatever the work.
const fixedMemory = 32 << 20

// run commits an operation on the newest version of t. The function prepare does its
// work on b.head, and returns false if there is nothing to commit.
func run(ctx context.Context, t *dataset.Table, b *index.Builder, op commit.Operation[*dataset.Snapshot], prepare func(context.Context) (bool, error)) (commit.Outcome, error) {
	if b.Memory < 0 {
		return commit.Outcome{}, fault.Input("the limit on memory cannot be negative")
	}
	b.Memory = max(cmp.Or(b.Memory, size.DefaultMemory()), size.LeastMemory) - fixedMemory
	cores := index.Cores()
	if table.RemoteOf(b.Resources) != nil { // the memory is that of each task
		cores = 1
	}
	limits := store.LimitsFor(b.Memory, cores)
	defer limits.Grant()()
	if store.IsRemote(t.Store()) {
		b.Memory -= limits.Bytes()
	}
	newest, err := t.At(ctx, 0)
	if err != nil {
		return commit.Outcome{}, err
	}
	op.Table = t
	op.Retries = b.Retries
	op.Prepare = func(ctx context.Context, base *dataset.Snapshot, written *table.Pending) (bool, error) {
		b.Head = base
		b.Written = written
		return prepare(ctx)
	}
	return op.Run(ctx, newest)
}

// commitNothing commits a version that changes no row, if needed is true of the newest
// version. It only reserves a fragment id, which no other writer takes for a conflict.
func commitNothing(ctx context.Context, t *dataset.Table, r table.Resources, needed func(*dataset.Snapshot, context.Context) (bool, error)) (commit.Outcome, error) {
	b := &index.Builder{Resources: r}
	op := commit.Operation[*dataset.Snapshot]{Draft: func(ctx context.Context, head *dataset.Snapshot, written *table.Pending) (table.Draft, error) {
		return head.DraftReservation(ctx, make([]uint64, 1), written)
	}}
	return run(ctx, t, b, op, func(ctx context.Context) (bool, error) { return needed(b.Head, ctx) })
}
