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
)

// Resources is what a change of indexes or a compaction may use. The zero value works.
type Resources struct {
	Memory   int64
	TempDir  string
	Retries  int
	Progress func(stage string, done, total int)
}

// fixedMemory is what the program and its readers take, whatever the work.
const fixedMemory = 32 << 20

// upkeep is what changes of indexes and compactions have in common.
type upkeep struct {
	Resources
	racer table.Racer
	head  *Snapshot // the newest version seen

	mu    sync.Mutex
	files map[string]bool // written, and in no version yet
}

func (t Table) newUpkeep(ctx context.Context, r Resources) (u *upkeep, err error) {
	if r.Memory < 0 {
		return nil, fault.Input("the limit on memory cannot be negative")
	}
	r.Memory = max(cmp.Or(r.Memory, size.DefaultMemory()), size.LeastMemory) - fixedMemory
	u = &upkeep{Resources: r, racer: table.Racer{Table: t, Retries: r.Retries}, files: map[string]bool{}}
	u.head, err = t.At(ctx, 0)
	return u, err
}

// own notes a file, before it is written, as one to remove unless it is committed.
func (u *upkeep) own(name string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.files[name] = true
}

// finish removes the files that are in no version. After an error that leaves
// the commit in doubt, that is not known of any.
func (u *upkeep) finish(ctx context.Context, committed []string, err error) {
	for _, name := range committed {
		delete(u.files, name)
	}
	for name := range u.files {
		if !errors.Is(err, fault.ErrUnknown) {
			_ = u.head.store.Delete(context.WithoutCancel(ctx), name)
		}
	}
	clear(u.files)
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

// race commits on the head, or on any later version for which holds is true. If
// it is false, race returns 0 and makes that version the head.
func (u *upkeep) race(ctx context.Context, commit func(*Snapshot) (uint64, error), holds func(*Snapshot) (bool, error)) (uint64, error) {
	checked := func(s table.Snapshot) (uint64, error) {
		if err := s.CheckWrite(nil); err != nil {
			return 0, err
		}
		return commit(s.(*Snapshot))
	}
	version, newer, err := u.racer.Run(ctx, u.head, checked, func(_, newer table.Snapshot) (bool, error) { return holds(newer.(*Snapshot)) })
	if err == nil && version == 0 {
		u.head = newer.(*Snapshot)
	}
	return version, err
}

// commitNothing commits a version that changes no row, and that no other writer
// takes for a conflict.
func (u *upkeep) commitNothing(ctx context.Context) (uint64, error) {
	reserve := func(s *Snapshot) (uint64, error) { return s.reserve(ctx, make([]uint64, 1)) }
	return u.race(ctx, reserve, func(*Snapshot) (bool, error) { return true, nil })
}

// outlived moves the head on, and returns nil, if err may only mean that a cleanup
// has removed the version that was being read.
func (u *upkeep) outlived(ctx context.Context, err error) error {
	newer, err := u.racer.Outlived(ctx, u.head, err)
	if err == nil {
		u.head = newer.(*Snapshot)
	}
	return err
}

// cores is the number of workers of all upkeep.
func cores() int { return runtime.GOMAXPROCS(0) }

// unreadable says whether an error is the fault of the files that were read.
func unreadable(err error) bool {
	return errors.Is(err, fault.ErrDamaged) || errors.Is(err, fault.ErrUnsupported)
}
