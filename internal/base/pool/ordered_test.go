package pool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lakegraft/graft/internal/base/fault"
)

func TestOrderedGivesWhatOneWorkerWould(t *testing.T) {
	for _, workers := range []int{1, 2, 50} {
		synctest.Test(t, func(t *testing.T) {
			work := func(_ context.Context, job int, emit func(int) error) error {
				time.Sleep(time.Duration(20-job) * time.Second) // later jobs end first
				if err := errors.Join(emit(2*job), emit(2*job+1)); err != nil || job < 3 {
					return err
				}
				return fmt.Errorf("job %d", job)
			}
			var got []string
			for item, err := range (Ordered[int, int]{Workers: workers, Work: work}).Run(t.Context(), Count(20)) {
				if err != nil {
					got = append(got, err.Error())
				} else {
					got = append(got, fmt.Sprint(item))
				}
			}
			if want := []string{"0", "1", "2", "3", "4", "5", "6", "7", "job 3"}; !slices.Equal(got, want) {
				t.Errorf("%d workers gave %v", workers, got)
			}
		})
	}
}

func TestOrderedHoldsLittleAndStopsWithItsConsumer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workers, perJob = 3, 4
		var running, emitted atomic.Int64
		endless := Ordered[int, int]{Workers: workers, Size: func(int) int64 { return AheadBytes / perJob }}
		endless.Work = func(_ context.Context, job int, emit func(int) error) error {
			running.Add(1)
			defer running.Add(-1)
			for {
				if err := emit(job); err != nil {
					return err
				}
				emitted.Add(1)
			}
		}
		for _, err := range endless.Run(t.Context(), Count(100)) {
			synctest.Wait()
			if err != nil || running.Load() != workers+1 || emitted.Load() != (workers+1)*perJob+1 {
				t.Errorf("%d jobs have emitted %d items", running.Load(), emitted.Load())
			}
			break
		}
		if running.Load() != 0 {
			t.Errorf("%d jobs are still running", running.Load())
		}
	})
}

func TestOrderedReportsAPanicAndAFailedListOfJobs(t *testing.T) {
	divide := Ordered[int, int]{Workers: 4, Work: func(_ context.Context, job int, emit func(int) error) error { return emit(6 / job) }}
	var last error
	for _, last = range divide.Run(t.Context(), Count(3)) {
	}
	if _, isBug := errors.AsType[*fault.Bug](last); !isBug {
		t.Errorf("got %v", last)
	}

	broken := errors.New("no more jobs")
	var got []any
	for item, err := range divide.Run(t.Context(), func(yield func(int, error) bool) { _ = yield(2, nil) && yield(0, broken) }) {
		got = append(got, item, err)
	}
	if !slices.Equal(got, []any{3, nil, 0, broken}) {
		t.Errorf("got %v", got)
	}
}
