package index

import (
	"context"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table/prefetch"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/indexfile"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/scalar"
	"github.com/lakegraft/graft/lance/internal/schema"
)

// zoneKind is the indexKind of zone maps, or of Bloom filters. The settings of its plans are a
// scalar.ZoneSpec without its Values, since a type cannot be sent to another process.
type zoneKind struct {
	name    string
	typeURL string // of a segment's details
	newest  int32  // version
	format  scalar.ZoneKind
	takes   string // the columns that it can index, for messages
}

var (
	zoneMapKind = zoneKind{"zonemap", "/lance.table.ZoneMapIndexDetails", 1, scalar.ZoneMap, keyColumns}
	bloomKind   = zoneKind{
		"bloomfilter", "/lance.index.pb.BloomFilterIndexDetails", 0, scalar.BloomFilter, "integers, floats of 32 or 64 bits, strings, binary values, dates and times",
	}
)

func (k zoneKind) names() (stored string, creatable []string) { return k.name, []string{k.name} }

func (k zoneKind) traits(s *dataset.Snapshot, _ *pb.IndexMetadata) Traits {
	return Traits{typeName: k.name, Refusal: k.checkLanceReadsZones(s), rereadsMovedRows: true, OldLanceNeedsOneSegment: true}
}

// The first major versions of Lance that were found to be right about the zones of any fragments:
// in a table without stable row ids, and in one with them.
const (
	lanceReadsZones             = 4
	lanceReadsZonesBesideRowIDs = 11
)

// checkLanceReadsZones refuses to make zones through which the table's Lance would miss rows.
func (k zoneKind) checkLanceReadsZones(s *dataset.Snapshot) error {
	first := lanceReadsZones
	if s.Traits().StableRowIDs {
		first = lanceReadsZonesBesideRowIDs
	}
	if s.SharedWithLanceBefore(first) {
		return fault.Unsupported("a Lance before %d last wrote the table, and can miss rows through an index of the type %q", first, k.name)
	}
	return nil
}

func (k zoneKind) field(s *dataset.Snapshot, segment *pb.IndexMetadata) (*schema.Field, error) {
	field, err := segmentField(s, segment, k.newest, []string{k.format.File()}, "it has other files than one of its type")
	if err != nil {
		return nil, err
	}
	return field, checkField(field, k.takes, k.format.Takes)
}

func (k zoneKind) openZones(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) (_ *scalar.Zones, done func(), _ error) {
	field, err := k.field(s, segment)
	if err != nil {
		return nil, nil, err
	}
	return openFiles(ctx, s, segment, func(open indexfile.Opener) (*scalar.Zones, error) {
		return scalar.OpenZones(k.format, field.Plain().Type, open)
	})
}

func (k zoneKind) open(ctx context.Context, s *dataset.Snapshot, segment *pb.IndexMetadata) (_ segmentIDs, done func(), _ error) {
	zones, done, err := k.openZones(ctx, s, segment)
	return zoneIDs{s, zones}, done, err
}

// zoneIDs gives zones the look of entries. They go stale only with their whole fragment, since a
// deleted row does them no harm. So one row stands for each fragment, and a live one if it has any.
type zoneIDs struct {
	snapshot *dataset.Snapshot
	zones    *scalar.Zones
}

func (z zoneIDs) AnyIDs(ctx context.Context, test func(ids []uint64) bool) (bool, error) {
	defer prefetch.Footers(ctx, z.snapshot, z.snapshot.FragmentsIn(z.zones.Fragments()), nil)()
	var addresses []uint64
	for id := range roaring.Values(z.zones.Fragments()) {
		address := uint64(id) << 32
		if f := z.snapshot.ByID[uint64(id)]; f != nil {
			deleted, err := z.snapshot.ReadDeletions(ctx, f)
			if err != nil {
				return false, err
			}
			deleted.Flip(0, f.PhysicalRows+1)
			address += uint64(deleted.Minimum())
		}
		addresses = append(addresses, address)
	}
	return test(addresses), nil
}

func (k zoneKind) planNew(s *dataset.Snapshot, _ Options, f *schema.Field, _ int64) (Plan, error) {
	if !isPlain(f) || !k.format.Takes(f.Plain().Type) {
		return Plan{}, cannotIndex(f, k.name, k.takes)
	}
	if err := k.checkLanceReadsZones(s); err != nil {
		return Plan{}, fault.Unsupported("%w; choose another --type", err)
	}
	spec := scalar.DefaultZones(k.format, nil)
	details := &pb.IndexDetails{TypeUrl: k.typeURL}
	if k.format == scalar.ZoneMap {
		details.Value = marshal(&pb.ZoneMapDetails{RowsPerZone: new(uint64(spec.Rows)), HasNullBitmap: new(true)})
	}
	return Plan{Template: &pb.IndexMetadata{IndexDetails: details, IndexVersion: new(int32(0))}, settings: spec}, nil
}

func (k zoneKind) planRebuild(ctx context.Context, s *dataset.Snapshot, old *pb.IndexMetadata, plan *Plan) error {
	zones, done, err := k.openZones(ctx, s, old)
	if err != nil {
		return err
	}
	done()
	spec := zones.ZoneSpec
	spec.Values = nil
	plan.settings = spec
	return k.checkLanceReadsZones(s)
}

// write copies the zones of fragments that stay as they are, and makes the others from the rows.
// A compaction changes the offsets, so none of its fragments keeps its zones.
func (k zoneKind) write(ctx context.Context, job segmentJob) error {
	if job.settings == nil {
		if err := k.planRebuild(ctx, job.Head, job.Template, &job.Plan); err != nil {
			return asSegmentError(err)
		}
	}
	spec := job.settings.(scalar.ZoneSpec)
	spec.Values = job.Head.FieldTree.ByID(job.Template.Fields[0]).Plain().Type
	parts, done, err := openParts(ctx, job.Builder, job.Parts, func(open indexfile.Opener) (*scalar.Zones, error) {
		return scalar.OpenZones(k.format, spec.Values, open)
	})
	defer done()
	if err != nil {
		return err
	}
	return scalar.WriteZones(job.folder, spec, job.Memory, func(w *scalar.ZoneWriter) error {
		unread := job.newFragments()
		for _, old := range job.Old {
			copied, err := k.copyZones(ctx, job, old, w)
			if err != nil {
				return asSegmentError(err)
			}
			unread.Or(roaring.AndNot(old.Covered, copied))
		}
		for _, part := range parts {
			if err := w.Copy(ctx, part, part.Fragments()); err != nil {
				return err
			}
		}
		for rows, err := range job.rowsToIndex(ctx, unread) {
			if err == nil {
				err = w.Add(rows.Values, rows.IDs)
			}
			if err != nil {
				return err
			}
			job.advance(int64(len(rows.IDs)))
		}
		return nil
	})
}

// copyZones copies what it can of an old segment, and returns those fragments.
func (k zoneKind) copyZones(ctx context.Context, job segmentJob, old Segment, w *scalar.ZoneWriter) (*roaring.Bitmap, error) {
	zones, done, err := k.openZones(ctx, job.Head, old.IndexMetadata)
	if err != nil {
		return nil, err
	}
	defer done()
	copied := roaring.New()
	if !zones.Fits(w.ZoneSpec) {
		return copied, nil
	}
	for _, f := range job.Head.FragmentsIn(old.Covered) {
		if _, moves := job.moves[f.ID]; !moves && f.Deleted < f.Rows {
			copied.Add(uint32(f.ID))
			job.advance(f.Rows - f.Deleted)
		}
	}
	return copied, w.Copy(ctx, zones, copied)
}

func (k zoneKind) verify(ctx context.Context, s *dataset.Snapshot, c Segment) error {
	zones, done, err := k.openZones(ctx, s, c.IndexMetadata)
	if err != nil {
		return err
	}
	defer done()
	checker, err := zones.Checker()
	if err != nil {
		return err
	}
	for rows, err := range rowsOf(s, c.IndexMetadata).in(ctx, s.FragmentsIn(c.Covered)...) {
		if err != nil {
			return err
		}
		found, err := checker.Finds(rows.Values, rows.IDs)
		if err != nil {
			return err
		}
		if !found {
			return c.damaged("would hide rows of fragment %d from a search", rows.IDs[0]>>32)
		}
	}
	return nil
}
