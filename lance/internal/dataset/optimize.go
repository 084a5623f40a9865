package dataset

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/vector"
)

// AllSegments is the value of fold that merges an index into one segment.
const AllSegments = math.MaxInt

// OptimizeIndexes makes the named indexes, or all, cover every fragment. The new
// rows of each go into one segment, together with its newest fold segments.
func (t Table) OptimizeIndexes(ctx context.Context, only []string, fold int, r Resources) (IndexOutcome, error) {
	return t.changeIndexes(ctx, r, func(u *upkeep, c *indexChange) error {
		for _, name := range only {
			if err := u.head.checkIndexName(name); err != nil {
				return err
			}
		}
		for _, index := range u.head.Indexes() {
			if len(only) > 0 && !slices.Contains(only, index.Name) {
				continue
			}
			old := u.head.segmentsOf(index.Name)
			if !maintained(old[0]) {
				if index.Fragments < len(u.head.fragments) {
					c.Warnings = append(c.Warnings, fmt.Sprintf("index %q is still valid, but was left as it is: graft cannot update the type %q; use Lance for that", index.Name, index.Type))
				}
				continue
			}
			single := u.head.needsOneSegment(old[0])
			folded := fold
			if single {
				folded = AllSegments
			}
			segments, rows, err := u.optimize(ctx, old, folded)
			if errors.Is(err, errTooFew) {
				c.Warnings = append(c.Warnings, tooFewWarning(index.Name))
			} else if _, skip := errors.AsType[errSegment](err); skip {
				c.Warnings = append(c.Warnings, fmt.Sprintf("index %q was skipped, and graft index create --replace builds it anew: %v", index.Name, err))
			} else if err != nil {
				return err
			} else if !slices.Equal(segments, old) {
				c.Changed, c.Rows, c.segments = append(c.Changed, index.Name), c.Rows+rows, append(c.segments, segments...)
				if single && fold < len(old) {
					c.Warnings = append(c.Warnings, fmt.Sprintf("index %q was merged into one segment: a Lance before %d last wrote the table, and gives wrong rows from several", index.Name, lanceReadsSegments))
				}
			}
		}
		return nil
	})
}

// needsOneSegment says whether the table's other writer would misread an index that
// had several segments.
func (s *Snapshot) needsOneSegment(segment *pb.IndexMetadata) bool {
	return indexType(segment) != vectorType && s.sharedWithLanceBefore(lanceReadsSegments)
}

// Optimize implements table.Optimizer.
func (t Table) Optimize(ctx context.Context, how table.Upkeep) (table.Optimized, error) {
	fold := 0
	if how.Fold {
		fold = AllSegments
	}
	out, err := t.OptimizeIndexes(ctx, nil, fold, Resources{Memory: how.Memory, TempDir: how.TempDir, Retries: how.Retries, Progress: how.Progress})
	if len(out.Changed) == 0 {
		out.Version = 0
	}
	return table.Optimized{Version: out.Version, Warnings: out.Warnings}, err
}

// useful returns the segments of an index that cover a live fragment, and the
// fragments that none of them covers. One that refers to rows in another way than
// the first cannot be merged with it, and does not count.
func (s *Snapshot) useful(segments []*pb.IndexMetadata) (useful []coveringSegment, uncovered *roaring.Bitmap, err error) {
	uncovered = s.fragmentIDs()
	for _, segment := range segments {
		if err := s.checkReadable(segment); err != nil {
			return nil, nil, errSegment{err}
		}
		c, err := s.covering(segment)
		if err != nil {
			return nil, nil, errSegment{err}
		}
		c.covered.And(uncovered)
		if !c.covered.IsEmpty() && (len(useful) == 0 || s.referenceOf(segment) == s.referenceOf(useful[0].IndexMetadata)) {
			useful = append(useful, c)
			uncovered.AndNot(c.covered)
		}
	}
	return useful, uncovered, nil
}

// optimize returns the segments that an index should have, and how many rows it read.
func (u *upkeep) optimize(ctx context.Context, old []*pb.IndexMetadata, fold int) (segments []*pb.IndexMetadata, rows int64, err error) {
	s := u.head
	useful, uncovered, err := s.useful(old)
	if err != nil || len(s.fragments) == 0 {
		return old, 0, err
	}
	kept := useful[:len(useful)-min(fold, len(useful))]
	r := recipe{like: proto.CloneOf(old[0]), old: useful[len(kept):], fresh: uncovered}
	switch {
	case len(useful) > 0:
		r.like = useful[0].IndexMetadata
	case s.untrained(r.like):
		if spec, _ := vector.SpecOf(r.like.IndexDetails); spec.Kind != 0 { // useful has checked it
			r.train = &spec
		}
	}
	worthwhile := !uncovered.IsEmpty() || len(r.old) > 1
	if !worthwhile && len(r.old) == 1 {
		live, err := s.liveRows(ctx, r.old[0].covered, s.referenceOf(r.like), nil)
		if err != nil {
			return nil, 0, err
		}
		worthwhile, err = s.segmentHolds(ctx, r.old[0].IndexMetadata, live.lacksAny)
		if err != nil {
			return nil, 0, err
		}
	}
	if !worthwhile {
		return metadataOf(useful), 0, nil
	}
	segments, err = u.dropStale(ctx, kept, uncovered)
	if err != nil {
		return nil, 0, err
	}
	segment, err := u.build(ctx, r)
	return append(segments, segment), table.LiveRows(s.fragmentsIn(uncovered)), err
}

// dropStale rewrites those segments that have an entry for a row in the fragments.
// Lance accepts a hit in any fragment that the index covers, whichever segment
// it came from, so covering those fragments would bring such entries to life.
// A vector segment answers only for its own fragments, and so stays as it is.
func (u *upkeep) dropStale(ctx context.Context, kept []coveringSegment, fragments *roaring.Bitmap) (segments []*pb.IndexMetadata, err error) {
	if len(kept) == 0 || indexType(kept[0].IndexMetadata) == vectorType {
		return metadataOf(kept), nil
	}
	rows, err := u.head.liveRows(ctx, fragments, u.head.referenceOf(kept[0].IndexMetadata), nil)
	if err != nil {
		return nil, err
	}
	for _, c := range kept {
		segment := c.IndexMetadata
		stale, err := u.head.segmentHolds(ctx, segment, rows.hasAny)
		if err == nil && stale {
			segment, err = u.build(ctx, recipe{like: segment, old: []coveringSegment{c}})
		}
		if err != nil {
			return nil, err
		}
		segments = append(segments, segment)
	}
	return segments, nil
}

func (s *Snapshot) segmentHolds(ctx context.Context, segment *pb.IndexMetadata, test func(ids []uint64) bool) (bool, error) {
	opened, done, err := s.openSegment(ctx, segment)
	if err != nil {
		return false, blameSegment(err)
	}
	defer done()
	found, err := opened.Holds(ctx, test)
	return found, blameSegment(err)
}

func metadataOf(list []coveringSegment) (segments []*pb.IndexMetadata) {
	for _, c := range list {
		segments = append(segments, c.IndexMetadata)
	}
	return segments
}

func tooFewWarning(name string) string {
	return fmt.Sprintf("index %q covers no rows yet, since there are too few vectors to train it on; graft index optimize trains it once there are enough", name)
}
