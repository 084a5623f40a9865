package pool

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/lakegraft/graft/internal/base/fault"
)

func TestEveryTaskRunsOnceAndWorkersAreExclusive(t *testing.T) {
	runs, held := make([]int, 1000), make([]sync.Mutex, 3)
	err := RunIdling(t.Context(), len(held), len(runs), func(_ context.Context, worker, i int, idle func()) error {
		if !held[worker].TryLock() {
			return errors.New("two tasks share a worker")
		}
		runs[i]++
		held[worker].Unlock()
		if i%3 == 0 {
			idle()
		}
		return nil
	})
	if err != nil || slices.Min(runs) != 1 || slices.Max(runs) != 1 {
		t.Fatalf("tasks ran %d to %d times: %v", slices.Min(runs), slices.Max(runs), err)
	}
}

func TestAnIdleTaskFreesItsWorker(t *testing.T) {
	second := make(chan struct{})
	err := RunIdling(t.Context(), 1, 2, func(_ context.Context, _, i int, idle func()) error {
		if i == 1 {
			close(second)
			return nil
		}
		idle()
		idle()
		<-second
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAPanicOrAnInterruptStopsTheRest(t *testing.T) {
	var ran []int
	err := Each(t.Context(), 1, []int{1, 0, 2}, func(_ context.Context, n int) error {
		ran = append(ran, 2/n)
		return nil
	})
	if _, bug := errors.AsType[*fault.Bug](err); !bug || len(ran) != 1 {
		t.Fatalf("got %v after %v", err, ran)
	}
	ctx, cancel := context.WithCancel(t.Context())
	err = Each(ctx, 1, []int{1, 2}, func(_ context.Context, n int) error {
		ran = append(ran, n)
		cancel()
		return nil
	})
	if !errors.Is(err, context.Canceled) || len(ran) != 2 {
		t.Fatalf("got %v after %v", err, ran)
	}
}
