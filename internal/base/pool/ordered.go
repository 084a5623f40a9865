package pool

import (
	"context"
	"errors"
	"iter"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/size"
)

const (
	// AheadBytes is how much of a job's output may wait for the jobs before it. A job
	// that makes more than that loses its parallelism.
	AheadBytes = 16 << 20
	// leastWeight is what a small item counts as, which bounds their number.
	leastWeight = AheadBytes / 256

	// One goroutine takes all the output, and cannot keep up with more workers than this.
	mostOrderedWorkers = 16
)

// OrderedWorkers is how many workers an Ordered can use on this machine.
var OrderedWorkers = sync.OnceValue(func() int {
	roomFor := size.DefaultMemory() / (4 * AheadBytes)
	return int(max(1, min(int64(runtime.GOMAXPROCS(0)), mostOrderedWorkers, roomFor)))
})

// Ordered runs jobs side by side, and gives what they emit in the order of the jobs.
type Ordered[Job, Item any] struct {
	// Workers is how many jobs run ahead of the one whose output is due. With one or
	// none, each job runs in its turn on the caller's goroutine.
	Workers int
	// Work runs a job, and must return the error of emit.
	Work func(ctx context.Context, job Job, emit func(Item) error) error
	// Size, if set, gives the bytes that an item holds.
	Size func(Item) int64
}

// errStopped says that the consumer wants no more items.
var errStopped = errors.New("stopped")

// Run yields the items of the jobs, up to the first error in their order. So the result is
// that of running them one by one. No job is still running when the iteration ends.
func (o Ordered[Job, Item]) Run(ctx context.Context, jobs iter.Seq2[Job, error]) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		run := o.sideBySide
		if o.Workers <= 1 {
			run = o.inTurn
		}
		err := run(ctx, jobs, func(item Item) error {
			if !yield(item, nil) {
				return errStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			var none Item
			yield(none, err)
		}
	}
}

func (o Ordered[Job, Item]) inTurn(ctx context.Context, jobs iter.Seq2[Job, error], emit func(Item) error) error {
	for job, err := range jobs {
		if err == nil {
			err = ctx.Err()
		}
		if err == nil {
			err = o.Work(ctx, job, emit)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (o Ordered[Job, Item]) sideBySide(ctx context.Context, jobs iter.Seq2[Job, error], emit func(Item) error) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var started []*output[Item]
	var noMoreJobs error
	for job, err := range jobs {
		if err != nil {
			noMoreJobs = err
			break
		}
		out := &output[Item]{items: make(chan weighed[Item], AheadBytes/leastWeight), room: semaphore.NewWeighted(AheadBytes)}
		running.Go(func() { o.fill(ctx, job, out) })
		started = append(started, out)
		if len(started) > o.Workers {
			if err := started[0].drain(emit); err != nil {
				return err
			}
			started = started[1:]
		}
	}
	for _, out := range started {
		if err := out.drain(emit); err != nil {
			return err
		}
	}
	return noMoreJobs
}

// output is what one job has emitted and the consumer has not yet taken.
type output[Item any] struct {
	items chan weighed[Item]
	room  *semaphore.Weighted
	err   error // set before items is closed
}

type weighed[Item any] struct {
	item   Item
	weight int64
}

func (o Ordered[Job, Item]) fill(ctx context.Context, job Job, out *output[Item]) {
	defer close(out.items)
	defer fault.Recover(&out.err)
	if err := ctx.Err(); err != nil {
		out.err = err
		return
	}
	out.err = o.Work(ctx, job, func(item Item) error {
		weight := int64(leastWeight)
		if o.Size != nil {
			weight = min(max(o.Size(item), leastWeight), AheadBytes)
		}
		if err := out.room.Acquire(ctx, weight); err != nil {
			return err
		}
		out.items <- weighed[Item]{item, weight}
		return nil
	})
}

func (out *output[Item]) drain(emit func(Item) error) error {
	for next := range out.items {
		out.room.Release(next.weight)
		if err := emit(next.item); err != nil {
			return err
		}
	}
	return out.err
}

// Count gives the jobs from 0 up to n.
func Count(n int) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		for i := range n {
			if !yield(i, nil) {
				return
			}
		}
	}
}
