package upkeep

import (
	"context"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/index"
)

// verifier gathers the findings of checks that run at once.
type verifier struct {
	*dataset.Snapshot
	mutex sync.Mutex
	table.Findings
}

// Verify reads all of a version and checks its invariants. An error means that it
// could not finish.
func Verify(ctx context.Context, s *dataset.Snapshot, progress func(stage string, done, total int)) (table.Findings, error) {
	v := &verifier{Snapshot: s}
	if err := s.CheckFiles(ctx, v.note); err != nil {
		return table.Findings{}, err
	}
	checks := []func(context.Context) error{v.checkCoverage, s.CheckTransaction}
	for _, segment := range s.Segments {
		checks = append(checks, func(ctx context.Context) error { return index.VerifySegment(ctx, s, segment) })
	}
	fragments := &dataset.FragmentChecker{Snapshot: s, Report: v.note}
	for _, f := range s.Manifest.Fragments {
		checks = append(checks, func(ctx context.Context) error { return fragments.Check(ctx, f) })
	}
	reporter := index.Builder{Resources: table.Resources{Progress: progress}}
	advance := reporter.Counter("verifying", int64(len(checks)))
	err := pool.Each(ctx, index.Cores(), checks, func(ctx context.Context, check func(context.Context) error) error {
		defer advance(1)
		return v.note(check(ctx))
	})
	if err == nil && len(v.Problems) > 0 {
		err = table.CheckPresent(ctx, s.Table, s)
	}
	return v.Findings, err
}

// note is Findings.Note for any goroutine.
func (v *verifier) note(err error) error {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	return v.Note(err)
}

// checkCoverage checks that no two segments of an index cover the same fragment.
func (v *verifier) checkCoverage(context.Context) error {
	covered := map[string]*roaring.Bitmap{}
	for _, segment := range v.Segments {
		if dataset.IsInternal(segment) {
			continue
		}
		c, err := index.Covering(v.Snapshot, segment)
		if covered[segment.Name] == nil {
			covered[segment.Name] = roaring.New()
		}
		if both := roaring.And(covered[segment.Name], c.Covered); !both.IsEmpty() {
			err = fault.Damaged("index %q is damaged: two of its segments cover fragment %d; drop it and build it again", segment.Name, both.Minimum())
		}
		covered[segment.Name].Or(c.Covered)
		if err := v.note(err); err != nil {
			return err
		}
	}
	return nil
}
