package dataset

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/scan"
	"github.com/lakegraft/graft/lance/internal/encode"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/lance/internal/rowid"
)

// CompactOptions say which fragments a compaction rewrites.
type CompactOptions struct {
	// TargetRows is the most rows that are joined. A fragment is small with up
	// to half as many.
	TargetRows int64
	// DeletedShare is the share of deleted rows from which any fragment is rewritten.
	DeletedShare float64
	// Uncover lets fragments leave the indexes that cannot be carried.
	Uncover bool
	// Purge also rewrites all that holds a value that the table has lost.
	Purge bool
}

// CompactOutcome is the result of a compaction.
type CompactOutcome struct {
	// Version is the new version, or the one that was read if nothing changed.
	Version        uint64
	Committed      bool
	Rebuilt        []string // the indexes that a purge has built anew
	Removed, Added int      // fragments
	Rows, Purged   int64    // rewritten, and deleted ones that were left behind
	Warnings       []string
}

// compaction takes two commits, as Lance's does. The first reserves fragment ids,
// so that indexes can be remapped to addresses that no other writer will use. The
// second swaps the fragments and those indexes.
type compaction struct {
	*upkeep
	CompactOptions
	terrain *terrain // of the version on which groups were last found right
	groups  []*group
	ids     []uint64                     // reserved; group i takes ids[i]
	carried map[string]*pb.IndexMetadata // remapped segments, by the old one's id
}

// Compact joins small fragments and rewrites those with many deleted rows.
func (t Table) Compact(ctx context.Context, o CompactOptions, r Resources) (CompactOutcome, error) {
	if o.Purge {
		return t.purge(ctx, o, r)
	}
	return t.compact(ctx, o, r)
}

func (t Table) compact(ctx context.Context, o CompactOptions, r Resources) (out CompactOutcome, err error) {
	u, err := t.newUpkeep(ctx, r)
	if err != nil {
		return out, err
	}
	var committed []string
	defer func() {
		u.finish(ctx, committed, err)
		err = u.head.blameCleanup(ctx, err)
	}()
	c := &compaction{upkeep: u, CompactOptions: o}
	for out.Version == 0 {
		out.Version, err = c.advance(ctx, &committed)
		if err != nil {
			if err := u.outlived(ctx, err); err != nil {
				return CompactOutcome{}, err
			}
		}
	}
	out.Warnings = c.terrain.warnings(o)
	for _, g := range c.groups {
		for _, f := range g.old {
			out.Removed, out.Rows, out.Purged = out.Removed+1, out.Rows+f.Rows-f.Deleted, out.Purged+f.Deleted
		}
	}
	out.Added, out.Committed = len(c.groups), len(c.groups) > 0
	return out, nil
}

// advance works up to the next commit. It returns 0 unless the compaction is over.
func (c *compaction) advance(ctx context.Context, committed *[]string) (uint64, error) {
	start := time.Now()
	if err := c.replan(ctx); err != nil {
		return 0, err
	}
	if len(c.groups) == 0 {
		return c.head.Version(), nil
	}
	if err := c.writeGroups(ctx); err != nil {
		return 0, err
	}
	c.racer.Work = time.Since(start)
	if len(c.ids) < len(c.groups) {
		return 0, c.reserve(ctx)
	}
	if err := c.carry(ctx); err != nil {
		return 0, err
	}
	return c.race(ctx, func(*Snapshot) (uint64, error) { return c.commit(ctx, committed) }, c.holds(ctx))
}

// replan fits the groups to the head. It keeps those that are still right, with
// their files, and takes on no fragment that has come since the first plan.
func (c *compaction) replan(ctx context.Context) error {
	t, err := c.head.survey(ctx)
	if err != nil {
		return err
	}
	afresh := c.terrain == nil
	if !afresh {
		changes, err := c.head.Since(ctx, c.terrain.Snapshot)
		afresh = changes.Incompatible
		if err != nil {
			return err
		}
	}
	loose := roaring.New()
	if afresh {
		loose, c.groups, c.ids = c.head.fragmentIDs(), nil, nil
	}
	c.groups = slices.DeleteFunc(c.groups, func(g *group) bool {
		wrong := !t.allows(g, c.CompactOptions)
		for i := 0; wrong && i < len(g.old); i++ {
			loose.Add(uint32(g.old[i].ID))
		}
		return wrong
	})
	c.terrain = t
	if afresh || !loose.IsEmpty() {
		c.groups, c.carried = append(c.groups, t.plan(c.head.fragmentsIn(loose), c.CompactOptions)...), map[string]*pb.IndexMetadata{}
		slices.SortFunc(c.groups, func(a, b *group) int { return cmp.Compare(a.old[0].ID, b.old[0].ID) })
	}
	if len(c.groups) == 0 {
		return nil
	}
	return c.head.CheckWrite(c.head.allColumns())
}

func (s *Snapshot) allColumns() []int {
	columns := make([]int, len(s.schema.Fields))
	for i := range columns {
		columns[i] = i
	}
	return columns
}

func (c *compaction) writeGroups(ctx context.Context) error {
	unwritten, rows := slices.DeleteFunc(slices.Clone(c.groups), func(g *group) bool { return g.fragment != nil }), int64(0)
	for _, g := range unwritten {
		rows += table.LiveRows(g.old)
	}
	advance := c.counter("compacting", rows)
	return pool.Each(ctx, cores(), unwritten, func(ctx context.Context, g *group) (err error) {
		g.fragment, err = c.write(ctx, g.old, advance)
		return err
	})
}

// write copies the live rows of fragments, in order, to one that has no id yet.
func (c *compaction) write(ctx context.Context, old []table.Fragment, advance func(int64)) (*pb.DataFragment, error) {
	s := c.head
	w, err := s.newFragmentWriter(ctx, s.absentStructs(s.byID[old[0].ID]), table.Limits{Bytes: min(encode.DefaultBufferBytes, c.Memory/4/int64(cores()))})
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	c.own(dataDir + "/" + w.name)
	columns, n := s.allColumns(), len(s.schema.Fields)
	var l lineage
	if s.stable() {
		columns, l.ids = append(columns, table.RowID, createdColumn, updatedColumn), make([]uint64, 0, table.LiveRows(old))
	}
	for batch, err := range scan.Of(s, columns).Fragments(ctx, old...) {
		if err != nil {
			return nil, err
		}
		if err := w.write(batch.Columns()[:n]); err != nil {
			return nil, err
		}
		if s.stable() {
			l.add(batch.Columns()[n:])
		}
		advance(batch.NumRows())
	}
	data, err := w.finish()
	if err != nil {
		return nil, err
	}
	f := &pb.DataFragment{Files: []*pb.DataFile{data}, PhysicalRows: uint64(table.LiveRows(old))}
	if s.stable() {
		f.InlineRowIds, f.InlineCreatedAtVersions, f.InlineLastUpdatedAtVersions = rowid.Encode(l.ids), l.versions[0].Encode(), l.versions[1].Encode()
	}
	return f, nil
}

// lineage gathers row ids, created versions and last updated versions.
type lineage struct {
	ids      []uint64
	versions [2]rowid.Versions
}

func (l *lineage) add(columns []arrow.Array) {
	l.ids = append(l.ids, columns[0].(*array.Uint64).Values()...)
	for i := range l.versions {
		for rest := columns[1+i].(*array.Uint64).Values(); len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n] == rest[0] {
				n++
			}
			l.versions[i].Append(int64(n), rest[0])
			rest = rest[n:]
		}
	}
}

// holds returns the test of whether all that is written fits a later version. If
// it does, that version becomes the terrain.
func (c *compaction) holds(ctx context.Context) func(*Snapshot) (bool, error) {
	return func(s *Snapshot) (bool, error) {
		changes, err := s.Since(ctx, c.terrain.Snapshot)
		if err != nil || changes.Incompatible {
			return false, err
		}
		t, err := s.survey(ctx)
		if err != nil || slices.ContainsFunc(c.groups, func(g *group) bool { return !t.allows(g, c.CompactOptions) }) {
			return false, err
		}
		if len(c.ids) >= len(c.groups) && len(c.uncarried(t)) > 0 {
			return false, nil
		}
		c.terrain = t
		return true, nil
	}
}

func (c *compaction) reserve(ctx context.Context) error {
	ids := make([]uint64, len(c.groups)-len(c.ids))
	version, err := c.race(ctx, func(s *Snapshot) (uint64, error) { return s.reserve(ctx, ids) }, c.holds(ctx))
	if err != nil || version == 0 {
		return err
	}
	head, err := c.racer.Table.Latest(ctx)
	if err == nil {
		c.ids, c.head = append(c.ids, ids...), head.(*Snapshot)
	}
	return err
}

// reserve commits a version that only takes fragment ids, with which it fills ids.
func (s *Snapshot) reserve(ctx context.Context, ids []uint64) (_ uint64, err error) {
	d := s.newDraft()
	for i := range ids {
		ids[i], err = d.nextFragmentID()
		if err != nil {
			return 0, err
		}
	}
	return d.publish(ctx, &pb.Transaction{Operation: &pb.Transaction_ReserveFragments{ReserveFragments: &pb.ReserveFragments{NumFragments: uint32(len(ids))}}})
}

// groupsUnder returns the positions of the groups that a segment covers.
func (c *compaction) groupsUnder(segment carriedSegment) (under []int) {
	for i, g := range c.groups {
		if segment.covered.Contains(uint32(g.old[0].ID)) {
			under = append(under, i)
		}
	}
	return under
}

// uncarried returns the segments that need a remapped copy and have none.
func (c *compaction) uncarried(t *terrain) []carriedSegment {
	return slices.DeleteFunc(slices.Clone(t.segments), func(segment carriedSegment) bool {
		return !segment.remap || c.carried[string(segment.Uuid.GetUuid())] != nil || len(c.groupsUnder(segment)) == 0
	})
}

func (c *compaction) carry(ctx context.Context) error {
	moves := map[uint64]uint64{}
	for i, g := range c.groups {
		to := c.ids[i] << 32
		for _, f := range g.old {
			moves[f.ID], to = to, to+uint64(f.Rows-f.Deleted)
		}
	}
	for _, segment := range c.uncarried(c.terrain) {
		copied, err := c.build(ctx, segmentPlan{template: segment.IndexMetadata, old: []coveringSegment{segment.coveringSegment}, moves: moves})
		if err != nil {
			return err
		}
		c.carried[string(segment.Uuid.GetUuid())] = copied
	}
	return nil
}

// commit publishes the Rewrite on the terrain, and then names its files.
func (c *compaction) commit(ctx context.Context, committed *[]string) (uint64, error) {
	s, op := c.terrain.Snapshot, &pb.Rewrite{}
	d, removed := s.newDraft(), map[uint64]bool{}
	var files []string
	for i, g := range c.groups {
		for _, f := range g.old {
			removed[f.ID] = true
		}
		g.fragment.Id, files = c.ids[i], append(files, dataDir+"/"+g.fragment.Files[0].Path)
		d.manifest.Fragments = append(d.manifest.Fragments, g.fragment)
		op.Groups = append(op.Groups, &pb.Rewrite_Group{OldFragments: g.read, NewFragments: []*pb.DataFragment{g.fragment}})
	}
	d.manifest.Fragments = slices.DeleteFunc(d.manifest.Fragments, func(f *pb.DataFragment) bool { return removed[f.Id] })
	slices.SortFunc(d.manifest.Fragments, func(a, b *pb.DataFragment) int { return cmp.Compare(a.Id, b.Id) })

	for _, old := range c.terrain.segments {
		under := c.groupsUnder(old)
		if len(under) == 0 {
			continue
		}
		segment := proto.CloneOf(old.IndexMetadata)
		covered, _ := s.coverage(segment) // the survey has read it
		for _, i := range under {
			for _, f := range c.groups[i].old {
				covered.Remove(uint32(f.ID))
			}
			covered.Add(uint32(c.ids[i]))
		}
		segment.FragmentBitmap = bitmapBytes(covered)
		if old.remap {
			copied := c.carried[string(old.Uuid.GetUuid())]
			segment.Uuid, segment.BaseId, segment.Files, files = copied.Uuid, nil, copied.Files, append(files, filesOf(copied)...)
			op.RewrittenIndices = append(op.RewrittenIndices, &pb.Rewrite_Index{
				OldId: old.Uuid, NewId: segment.Uuid, NewIndexDetails: segment.IndexDetails, NewIndexVersion: uint32(segment.GetIndexVersion()), NewIndexFiles: segment.Files,
			})
		}
		d.indices[slices.Index(d.indices, old.IndexMetadata)] = segment
	}
	d.written = files
	version, err := d.publish(ctx, &pb.Transaction{Operation: &pb.Transaction_Rewrite{Rewrite: op}})
	if err == nil {
		*committed = files
	}
	return version, err
}
