package dataset

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
)

// fixedMemory is what the program and its readers take, whatever the work.
const fixedMemory = 32 << 20

// upkeep is what changes of indexes and compactions have in common.
type upkeep struct {
	table.Resources
	head    *Snapshot // the version that the work is done on
	written *table.Pending
	mu      sync.Mutex
}

// run commits an operation on the newest version of t. The function prepare does its
// work on u.head, and returns false if there is nothing to commit.
func (u *upkeep) run(ctx context.Context, t *Table, op commit.Operation[*Snapshot], prepare func(context.Context) (bool, error)) (commit.Outcome, error) {
	if u.Memory < 0 {
		return commit.Outcome{}, fault.Input("the limit on memory cannot be negative")
	}
	u.Memory = max(cmp.Or(u.Memory, size.DefaultMemory()), size.LeastMemory) - fixedMemory
	newest, err := t.At(ctx, 0)
	if err != nil {
		return commit.Outcome{}, err
	}
	op.Table = t
	op.Retries = u.Retries
	op.Prepare = func(ctx context.Context, base *Snapshot, written *table.Pending) (bool, error) {
		u.head = base
		u.written = written
		return prepare(ctx)
	}
	return op.Run(ctx, newest)
}

// commitNothing commits a version that changes no row, and that no other writer takes
// for a conflict, if the newest version is one that needs that.
func (t *Table) commitNothing(ctx context.Context, r table.Resources, needed func(*Snapshot, context.Context) (bool, error)) (commit.Outcome, error) {
	u := &upkeep{Resources: r}
	op := commit.Operation[*Snapshot]{Draft: func(ctx context.Context, head *Snapshot, written *table.Pending) (table.Draft, error) {
		return head.draftReservation(ctx, make([]uint64, 1), written)
	}}
	return u.run(ctx, t, op, func(ctx context.Context) (bool, error) { return needed(u.head, ctx) })
}

// counter returns a function, for any goroutine, that reports more work done.
func (u *upkeep) counter(stage string, total int64) func(more int64) {
	var done int64
	return func(more int64) {
		u.mu.Lock()
		defer u.mu.Unlock()
		done += more
		if u.Progress != nil {
			u.Progress(stage, int(min(done, total)), int(total))
		}
	}
}

// cores is the number of workers of all upkeep.
func cores() int { return runtime.GOMAXPROCS(0) }

// unreadable says whether an error is the fault of the files that were read.
func unreadable(err error) bool {
	return errors.Is(err, fault.ErrDamaged) || errors.Is(err, fault.ErrUnsupported)
}
