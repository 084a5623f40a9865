package index

import (
	"context"
	"slices"
	"strings"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/schema"
	"github.com/lakegraft/graft/lance/internal/vector"
)

// indexKinds lists the kinds of index that graft reads and writes. To add one,
// implement indexKind in a file of its own and give it a line here. Messages name
// the types in this order.
var indexKinds = []indexKind{
	keyKind{btreeKind},
	keyKind{bitmapKind},
	labelKind,
	trigramKind,
	zoneMapKind,
	bloomKind,
	fullTextKind{},
	vectorKind{},
}

// indexKind is all that differs between kinds of index. The code that creates,
// optimizes, compacts, purges and verifies is the same for every kind: it chooses
// the segments and fragments, and commits the result.
//
// A kind may also implement keyFinder or vectorFinder, to take part in reads.
type indexKind interface {
	// names returns the IndexType of the kind's segments, and the values of
	// Options.Type that create one.
	names() (stored string, creatable []string)
	// traits describes a segment, which need not be readable.
	traits(s *dataset.Snapshot, segment *pb.IndexMetadata) Traits
	// field returns the field that a segment indexes, or says why graft cannot read
	// the segment. It looks at the manifest alone.
	field(s *dataset.Snapshot, segment *pb.IndexMetadata) (*schema.Field, error)
	// open opens the files of a segment, until done is called.
	open(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) (_ segmentIDs, done func(), _ error)

	// planNew checks the column and the options of a new index. The caller adds the
	// name, the field and the fragments to the plan.
	planNew(s *dataset.Snapshot, options Options, field *schema.Field, memory int64) (Plan, error)
	// planRebuild completes a plan whose template is a copy of old. The new segment
	// must have old's settings, and nothing that was derived from old's rows.
	planRebuild(ctx context.Context, s *dataset.Snapshot, old *pb.IndexMetadata, plan *Plan) error
	// write writes the files of a segment, from the job's old segments, parts and fragments. It
	// returns a SegmentError if an old segment cannot be read, or if graft must not index the rows.
	write(ctx context.Context, job segmentJob) error

	// verify compares a segment that field accepts with the rows that it covers.
	verify(ctx context.Context, s *dataset.Snapshot, segment Segment) error
}

// Traits is what the shared code needs to know about a segment.
type Traits struct {
	// typeName is the type that users see, in info and in messages.
	typeName string
	// Refusal is set if graft must not write segments of this type and version, and says why.
	Refusal error
	// ownFragmentsOnly is true if Lance takes a segment's hits only in the fragments
	// of that segment, and not in all those of the index.
	ownFragmentsOnly bool
	// rereadsMovedRows is true if the entries of rows that a compaction moves are made anew from the table.
	rereadsMovedRows bool
	// OldLanceNeedsOneSegment is true if a Lance before dataset.LanceReadsSegments
	// gives wrong rows from an index of several segments.
	OldLanceNeedsOneSegment bool
}

// KeepsOldSegments says whether updated rows can join the index without a rewrite of the
// segments that have their former values.
func (t Traits) KeepsOldSegments() bool { return t.ownFragmentsOnly }

// segmentIDs is an open segment of any kind.
type segmentIDs interface {
	// AnyIDs says whether test is true of any batch of the entries' ids.
	AnyIDs(ctx context.Context, test func(ids []uint64) bool) (bool, error)
}

// keyFinder is a kind of index that finds rows by the value of its field.
type keyFinder interface {
	indexKind
	// lookupCost estimates a lookup of so many values, in the unit of table.Index.Cost.
	lookupCost(segment Segment, values int64) int64
	// lookup passes visit the ids of at least the entries that q asks for, in batches.
	lookup(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata, q table.Query, visit func(ids []uint64) error) error
}

// vectorFinder is a kind of index that finds the rows nearest to a vector.
type vectorFinder interface {
	// openVectors opens a segment for searches, until done is called.
	openVectors(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) (_ *vector.Segment, done func(), _ error)
}

// kindOf returns the kind of a segment, or nil if graft does not know it.
func kindOf(segment *pb.IndexMetadata) indexKind {
	want := dataset.IndexType(segment)
	for _, kind := range indexKinds {
		if stored, _ := kind.names(); stored == want {
			return kind
		}
	}
	return nil
}

// kindNamed returns the kind that creates indexes of a type.
func kindNamed(typeName string) (indexKind, error) {
	var all []string
	for _, kind := range indexKinds {
		_, creatable := kind.names()
		if slices.Contains(creatable, typeName) {
			return kind, nil
		}
		all = append(all, creatable...)
	}
	return nil, fault.Input("the type of an index is %s, not %q", alternatives(all), typeName)
}

// alternatives writes several words as "a, b or c".
func alternatives(words []string) string {
	last := len(words) - 1
	return strings.Join(words[:last], ", ") + " or " + words[last]
}

// TraitsOf describes a segment of any kind, known or not.
func TraitsOf(s *dataset.Snapshot, segment *pb.IndexMetadata) Traits {
	if kind := kindOf(segment); kind != nil {
		return kind.traits(s, segment)
	}
	return Traits{typeName: dataset.IndexType(segment), Refusal: cannotUpdateType(dataset.IndexType(segment))}
}

func cannotUpdateType(name string) error {
	if name == "" {
		return fault.Unsupported("the manifest does not record its type")
	}
	return fault.Unsupported("graft cannot update the type %q", name)
}

// readableKind returns the kind of a segment, or says why graft cannot read the
// segment. It looks at the manifest alone.
func readableKind(s *dataset.Snapshot, segment *pb.IndexMetadata) (indexKind, error) {
	kind := kindOf(segment)
	if kind == nil {
		return nil, cannotReadType(segment)
	}
	_, err := kind.field(s, segment)
	return kind, err
}
