package dataset

import (
	"context"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// checkCoverage checks that no two segments of an index cover the same fragment.
func (v *verifier) checkCoverage(context.Context) error {
	covered := map[string]*roaring.Bitmap{}
	for _, segment := range v.indices {
		if isInternal(segment) {
			continue
		}
		c, err := covering(v.Snapshot, segment)
		if covered[segment.Name] == nil {
			covered[segment.Name] = roaring.New()
		}
		if both := roaring.And(covered[segment.Name], c.covered); !both.IsEmpty() {
			err = fault.Damaged("index %q is damaged: two of its segments cover fragment %d; drop it and build it again", segment.Name, both.Minimum())
		}
		covered[segment.Name].Or(c.covered)
		if err := v.note(err); err != nil {
			return err
		}
	}
	return nil
}

// checkSegment compares the content of a segment with the rows that it covers.
func (v *verifier) checkSegment(ctx context.Context, segment *pb.IndexMetadata) error {
	c, err := covering(v.Snapshot, segment)
	if err != nil || isInternal(segment) || untrained(v.Snapshot, segment) {
		return nil //nolint:nilerr // checkCoverage reports the error
	}
	kind, err := readableKind(v.Snapshot, segment)
	if err != nil {
		return fault.Wrap(fmt.Sprintf("the content of index %q", segment.Name), err)
	}
	return kind.verify(ctx, v.Snapshot, c)
}
