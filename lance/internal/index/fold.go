package index

import (
	"cmp"
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// usefulSegments returns the segments of an index that cover a live fragment, and the
// fragments that none of them covers. It leaves out a segment that has addresses
// where the first has row ids, or the reverse, since the two cannot be merged.
func usefulSegments(s *dataset.Snapshot, segments []*pb.IndexMetadata) (useful []Segment, uncovered *roaring.Bitmap, err error) {
	uncovered = s.FragmentIDs()
	for _, segment := range segments {
		_, kindErr := readableKind(s, segment)
		c, err := Covering(s, segment)
		if err = cmp.Or(kindErr, err); err != nil {
			return nil, nil, SegmentError{err}
		}
		c.Covered.And(uncovered)
		if !c.Covered.IsEmpty() && (len(useful) == 0 || s.ReferenceOf(segment) == s.ReferenceOf(useful[0].IndexMetadata)) {
			useful = append(useful, c)
			uncovered.AndNot(c.Covered)
		}
	}
	return useful, uncovered, nil
}

// Fold returns the segments that an index should have in place of old, and how many rows
// it read. It writes one new segment with the rows that old does not cover and with the
// entries of the newest segments, of which it takes so many as fold says.
func (b *Builder) Fold(ctx context.Context, old []*pb.IndexMetadata, fold int) (segments []*pb.IndexMetadata, rows int64, err error) {
	s := b.Head
	useful, uncovered, err := usefulSegments(s, old)
	if err != nil || len(s.Fragments()) == 0 {
		return old, 0, err
	}
	kept := useful[:len(useful)-min(fold, len(useful))]
	plan := Plan{Template: old[0], Old: useful[len(kept):], Fragments: uncovered}
	if len(useful) > 0 {
		plan.Template = useful[0].IndexMetadata
	}
	worthwhile := !uncovered.IsEmpty() || len(plan.Old) > 1
	if !worthwhile && len(plan.Old) == 1 {
		dead, err := b.probe(ctx, probeTask{Segments: plan.Old, Fragments: plan.Old[0].Covered, Outside: true})
		if err != nil {
			return nil, 0, err
		}
		worthwhile = dead[0]
	}
	if !worthwhile {
		return metadataOf(useful), 0, nil
	}
	segments, err = b.dropStale(ctx, kept, uncovered)
	if err != nil {
		return nil, 0, err
	}
	segment, err := b.Build(ctx, plan)
	return append(segments, segment), table.LiveRows(s.FragmentsIn(uncovered)), err
}

// dropStale rewrites the kept segments that have an outdated entry for a row in the
// fragments, which the index is about to cover. For most kinds of index Lance accepts
// a hit in any fragment that the index covers, whichever segment it came from, so it
// would start to find those rows by their former values.
func (b *Builder) dropStale(ctx context.Context, kept []Segment, fragments *roaring.Bitmap) (segments []*pb.IndexMetadata, err error) {
	if len(kept) == 0 || TraitsOf(b.Head, kept[0].IndexMetadata).ownFragmentsOnly {
		return metadataOf(kept), nil
	}
	stale, err := b.probe(ctx, probeTask{Segments: kept, Fragments: fragments})
	if err != nil {
		return nil, err
	}
	for i, c := range kept {
		segment := c.IndexMetadata
		if stale[i] {
			segment, err = b.Build(ctx, Plan{Template: segment, Old: []Segment{c}})
		}
		if err != nil {
			return nil, err
		}
		segments = append(segments, segment)
	}
	return segments, nil
}

func init() { RegisterTask(probeTask{}) }

// probeTask finds out which segments of an index have an entry for a live row of some fragments
// or, with Outside, an entry for any other row.
type probeTask struct {
	Segments  []Segment
	Fragments *roaring.Bitmap
	Outside   bool
}

func (b *Builder) probe(ctx context.Context, task probeTask) ([]bool, error) {
	found, err := runTask(ctx, b, "checking "+task.Segments[0].Name, task)
	if err != nil {
		return nil, err
	}
	return *found, nil
}

// Run implements Task.
func (t probeTask) Run(ctx context.Context, b *Builder) ([]bool, error) {
	rows, err := liveRows(ctx, b.Head, t.Fragments, b.Head.ReferenceOf(t.Segments[0].IndexMetadata), nil)
	if err != nil {
		return nil, err
	}
	test := rows.hasAny
	if t.Outside {
		test = rows.lacksAny
	}
	found := make([]bool, len(t.Segments))
	for i, c := range t.Segments {
		found[i], err = anyIDs(ctx, b.Head, c.IndexMetadata, test)
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

// anyIDs says whether test is true of any batch of a readable segment's ids.
func anyIDs(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata, test func(ids []uint64) bool) (bool, error) {
	opened, done, err := kindOf(segment).open(ctx, s, segment)
	if err != nil {
		return false, asSegmentError(err)
	}
	defer done()
	found, err := opened.AnyIDs(ctx, test)
	return found, asSegmentError(err)
}

func metadataOf(list []Segment) (segments []*pb.IndexMetadata) {
	for _, c := range list {
		segments = append(segments, c.IndexMetadata)
	}
	return segments
}
