package upkeep

import (
	"cmp"
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/lance/internal/dataset"
	"github.com/lakegraft/graft/lance/internal/index"
	"github.com/lakegraft/graft/lance/internal/pb"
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
	// chosen, if not nil, has the only fragments to rewrite. Those that map to true are
	// rewritten even if no other joins them.
	chosen map[uint64]bool
}

// CompactOutcome is the result of a compaction.
type CompactOutcome struct {
	commit.Outcome
	Rebuilt        []string // the indexes that a purge has built anew
	Removed, Added int      // fragments
	Rows, Purged   int64    // rewritten, and deleted ones that were left behind
	Warnings       []string
}

// compaction takes two commits, as Lance's does. The first reserves fragment ids,
// so that indexes can be remapped to addresses that no other writer will use. The
// second swaps the fragments and those indexes, with the deletions that have come since
// (compactcarry.go).
type compaction struct {
	*index.Builder
	CompactOptions
	constraints *constraints // of the version on which groups were last found right
	groups      []*group
	ids         []uint64                     // reserved; group i takes ids[i]
	remapped    map[string]*pb.IndexMetadata // remapped segments, by the old one's id
}

// Compact joins small fragments and rewrites those with many deleted rows.
func Compact(ctx context.Context, t *dataset.Table, o CompactOptions, r table.Resources) (CompactOutcome, error) {
	if o.Purge {
		return purge(ctx, t, o, r)
	}
	return compact(ctx, t, o, r)
}

func compact(ctx context.Context, t *dataset.Table, o CompactOptions, r table.Resources) (out CompactOutcome, err error) {
	c := &compaction{Builder: &index.Builder{Resources: r}, CompactOptions: o}
	out.Outcome, err = run(ctx, t, c.Builder, commit.Operation[*dataset.Snapshot]{Holds: c.holds, Draft: c.draft, Resumes: true}, c.prepare)
	if err != nil {
		return CompactOutcome{}, err
	}
	out.Warnings = c.constraints.warnings(o)
	out.Added = len(c.groups)
	for _, g := range c.groups {
		for _, f := range g.old {
			out.Removed++
			out.Rows += f.Rows - f.Deleted
			out.Purged += f.Deleted
		}
	}
	return out, nil
}

// prepare writes what the next of the two commits needs.
func (c *compaction) prepare(ctx context.Context) (bool, error) {
	if err := c.replan(ctx); err != nil || len(c.groups) == 0 {
		return false, err
	}
	if err := c.writeGroups(ctx); err != nil || len(c.ids) < len(c.groups) {
		return true, err
	}
	return true, c.remapSegments(ctx)
}

// replan fits the groups to the head. It keeps those that are still right, with
// their files, and takes on no fragment that has come since the first plan, but for lateDeadRows.
func (c *compaction) replan(ctx context.Context) error {
	k, err := readConstraints(ctx, c.Head)
	if err != nil {
		return err
	}
	afresh, ungrouped := c.constraints == nil, roaring.New()
	if !afresh {
		changes, err := c.Head.Since(ctx, c.constraints.Snapshot)
		afresh = changes.Incompatible
		if err != nil {
			return err
		}
		ungrouped = c.lateDeadRows(c.Head, changes)
	}
	if afresh {
		ungrouped, c.groups, c.ids = c.Head.FragmentIDs(), nil, nil
	}
	c.groups = slices.DeleteFunc(c.groups, func(g *group) bool {
		// One that a failed attempt has not copied would be read with the head's deletions.
		wrong := g.fragment == nil || !k.allows(g, c.CompactOptions)
		for i := 0; wrong && i < len(g.old); i++ {
			ungrouped.Add(uint32(g.old[i].ID))
		}
		return wrong
	})
	c.constraints = k
	if afresh || !ungrouped.IsEmpty() {
		c.groups, c.remapped = append(c.groups, k.plan(c.Head.FragmentsIn(ungrouped), c.CompactOptions)...), map[string]*pb.IndexMetadata{}
		slices.SortFunc(c.groups, func(a, b *group) int { return cmp.Compare(a.old[0].ID, b.old[0].ID) })
	}
	if len(c.groups) == 0 {
		return nil
	}
	return c.Head.CheckWrite(table.AllColumns(c.Head))
}

func (c *compaction) writeGroups(ctx context.Context) error {
	unwritten, rows := slices.DeleteFunc(slices.Clone(c.groups), func(g *group) bool { return g.fragment != nil }), int64(0)
	for _, g := range unwritten {
		rows += table.LiveRows(g.old)
	}
	advance := c.Counter("compacting", rows)
	tasks := make([]index.Task[copyResult], len(unwritten))
	for i, g := range unwritten {
		tasks[i] = copyTask{g.old, advance}
	}
	results, err := index.RunTasks(ctx, c.Builder, "compacting", index.Cores(), tasks)
	// Even after a failure, a later attempt can keep the groups that are copied.
	for i, copied := range results {
		if copied == nil {
			continue
		}
		fragment := &pb.DataFragment{}
		if err := proto.Unmarshal(copied.Fragment, fragment); err != nil {
			return err
		}
		g := unwritten[i]
		g.fragment, g.files, g.deleted = fragment, copied.Files, copied.Deleted
	}
	return err
}

// holds says whether all that is written fits a later version. If
// it does, that version becomes that of c.constraints.
func (c *compaction) holds(ctx context.Context, _, s *dataset.Snapshot) (bool, error) {
	changes, err := s.Since(ctx, c.constraints.Snapshot)
	if err != nil || changes.Incompatible || !c.lateDeadRows(s, changes).IsEmpty() {
		return false, err
	}
	k, err := readConstraints(ctx, s)
	if err != nil || slices.ContainsFunc(c.groups, func(g *group) bool { return !k.allows(g, c.CompactOptions) }) {
		return false, err
	}
	if len(c.ids) >= len(c.groups) && len(c.awaitingRemap(k)) > 0 {
		return false, nil
	}
	c.constraints = k
	return true, nil
}

// draft makes the commit that reserves fragment ids, if there are too few, and otherwise
// the one that swaps the fragments.
func (c *compaction) draft(ctx context.Context, head *dataset.Snapshot, written *table.Pending) (table.Draft, error) {
	if len(c.ids) >= len(c.groups) {
		return c.draftRewrite(ctx, written)
	}
	ids := make([]uint64, len(c.groups)-len(c.ids))
	d, err := head.DraftReservation(ctx, ids, written)
	d.Interim = true
	d.Then(func() { c.ids = append(c.ids, ids...) })
	return d, err
}

// groupsUnder returns the positions of the groups that a segment covers.
func (c *compaction) groupsUnder(segment carriedSegment) (under []int) {
	for i, g := range c.groups {
		if segment.Covered.Contains(uint32(g.old[0].ID)) {
			under = append(under, i)
		}
	}
	return under
}

// awaitingRemap returns the segments that need a remapped copy and have none.
func (c *compaction) awaitingRemap(k *constraints) []carriedSegment {
	return slices.DeleteFunc(slices.Clone(k.segments), func(segment carriedSegment) bool {
		return !segment.remap || c.remapped[string(segment.Uuid.GetUuid())] != nil || len(c.groupsUnder(segment)) == 0
	})
}

// remapSegments writes a copy, with the new addresses, of each segment that awaits one.
func (c *compaction) remapSegments(ctx context.Context) error {
	moves := map[uint64]index.Move{}
	for i, g := range c.groups {
		to := c.ids[i] << 32
		for k, f := range g.old {
			moves[f.ID] = index.Move{To: to, Deleted: g.deleted[k]}
			to += uint64(f.Rows - f.Deleted)
		}
	}
	var segments []index.Segment
	for _, segment := range c.awaitingRemap(c.constraints) {
		segments = append(segments, segment.Segment)
	}
	copies, err := c.Remap(ctx, segments, moves)
	for i, copied := range copies {
		if copied != nil {
			c.remapped[string(segments[i].Uuid.GetUuid())] = copied
		}
	}
	return err
}

// draftRewrite swaps the fragments and their indexes, on the version that was last found right.
func (c *compaction) draftRewrite(ctx context.Context, written *table.Pending) (table.Draft, error) {
	s, op := c.constraints.Snapshot, &pb.Rewrite{}
	d, removed := s.NewDraft(), map[uint64]bool{}
	for i, g := range c.groups {
		var replaced []*pb.DataFragment
		for _, f := range g.old {
			removed[f.ID] = true
			replaced = append(replaced, s.ByID[f.ID])
		}
		fragment := proto.CloneOf(g.fragment)
		fragment.Id = c.ids[i]
		d.Written = append(d.Written, g.files...)
		deleted, err := g.laterDeletions(ctx, s)
		if err == nil {
			err = d.Mask(ctx, fragment, deleted, written)
		}
		if err != nil {
			return table.Draft{}, err
		}
		d.Manifest.Fragments = append(d.Manifest.Fragments, fragment)
		op.Groups = append(op.Groups, &pb.Rewrite_Group{OldFragments: replaced, NewFragments: []*pb.DataFragment{fragment}})
	}
	d.Manifest.Fragments = slices.DeleteFunc(d.Manifest.Fragments, func(f *pb.DataFragment) bool { return removed[f.Id] })
	slices.SortFunc(d.Manifest.Fragments, func(a, b *pb.DataFragment) int { return cmp.Compare(a.Id, b.Id) })

	for _, old := range c.constraints.segments {
		under := c.groupsUnder(old)
		if len(under) == 0 {
			continue
		}
		segment := proto.CloneOf(old.IndexMetadata)
		covered, _ := s.Coverage(segment) // readConstraints has read it
		for _, i := range under {
			for _, f := range c.groups[i].old {
				covered.Remove(uint32(f.ID))
			}
			covered.Add(uint32(c.ids[i]))
		}
		segment.FragmentBitmap = dataset.BitmapBytes(covered)
		if old.remap {
			copied := c.remapped[string(old.Uuid.GetUuid())]
			segment.Uuid, segment.BaseId, segment.Files = copied.Uuid, nil, copied.Files
			d.Written = append(d.Written, index.FilesOf(copied)...)
			op.RewrittenIndices = append(op.RewrittenIndices, &pb.Rewrite_Index{
				OldId: old.Uuid, NewId: segment.Uuid, NewIndexDetails: segment.IndexDetails, NewIndexVersion: uint32(segment.GetIndexVersion()), NewIndexFiles: segment.Files,
			})
		}
		d.Segments[slices.Index(d.Segments, old.IndexMetadata)] = segment
	}
	return d.Finish(ctx, &pb.Transaction{Operation: &pb.Transaction_Rewrite{Rewrite: op}}, written)
}
