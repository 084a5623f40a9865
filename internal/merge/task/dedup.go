package task

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
)

// DuplicateKey is two source rows with one key.
type DuplicateKey struct{ First, Second column.Pick }

// allSourceKeys returns the one table of a job with a single partition.
func (j *Job) allSourceKeys(ctx context.Context) (*keys.Table, error) {
	return j.sourceKeys.get(func() (*keys.Table, error) {
		j, stop := j.readingAhead(ctx, j.keyRefs(0, len(j.Blocks)))
		defer stop()
		runs := make([]keys.Run, len(j.Blocks))
		for i, b := range j.Blocks {
			arrays, err := j.Exchange.Get(ctx, b.Keys)
			if err != nil {
				return nil, err
			}
			runs[i] = runOf(arrays)
			runs[i].Block = uint32(i)
		}
		return keys.Build(ctx, j.Plan.Duplicates, runs, j.Workers)
	})
}

// runOf views stored hashes, keys and ranks.
func runOf(arrays []arrow.Array) keys.Run {
	return keys.Run{Batch: keys.FromArrays(arrays[0], arrays[1]), Ranks: keys.FromArrays(arrays[0], arrays[2])}
}

// DedupTask reports the duplicates of a job with a single partition.
type DedupTask struct {
	// BuildOnly reports nothing, and leaves the hash table in its worker.
	BuildOnly bool
}

// Run implements Task.
func (t *DedupTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	all, err := j.allSourceKeys(ctx)
	if err != nil || t.BuildOnly {
		return r, err
	}
	return r, j.reportDuplicates(ctx, all, &r)
}

func (j *Job) reportDuplicates(ctx context.Context, t *keys.Table, r *Result) error {
	if t.Repeat != nil && r.Duplicate == nil {
		r.Duplicate = &DuplicateKey{t.Repeat[0], t.Repeat[1]}
	}
	r.Counts.Duplicates += int64(len(t.Dropped))
	for positions := range slices.Chunk(t.Dropped, j.pairsAtOnce()) {
		dropped := make([]pair, len(positions))
		for i, position := range positions {
			dropped[i].source = position
		}
		segments, err := j.putSegments(ctx, dropped)
		r.Excluded = append(r.Excluded, segments...)
		if err != nil {
			return err
		}
	}
	return nil
}
