package dataset

import (
	"context"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// terrain is what the indexes of one version allow a compaction.
type terrain struct {
	*Snapshot
	segments []carriedSegment
	// obstacles are the segments that cannot be carried.
	obstacles []obstacle
}

type carriedSegment struct {
	coveringSegment
	remap bool // see needsRemap
}

type obstacle struct {
	name    string
	covered *roaring.Bitmap
	why     error
}

func survey(ctx context.Context, s *Snapshot) (*terrain, error) {
	if s.hasIndex(fragmentReuseIndex) {
		return nil, fault.Unsupported("%s has a fragment reuse index, left by a compaction that deferred index remapping; use Lance to compact this table", s.store.Path(""))
	}
	t := &terrain{Snapshot: s}
	for _, segment := range s.indices {
		c, err := covering(s, segment)
		if err != nil {
			t.obstacles = append(t.obstacles, obstacle{segment.Name, s.fragmentIDs(), err})
			continue
		}
		switch remap, err := needsRemap(ctx, s, segment); {
		case err == nil:
			t.segments = append(t.segments, carriedSegment{c, remap})
		case unreadable(err):
			t.obstacles = append(t.obstacles, obstacle{segment.Name, c.covered, err})
		default:
			return nil, err
		}
	}
	return t, nil
}

// class is the same for fragments that the same segments cover, and that lack the
// same structs.
func (t *terrain) class(fragment uint64) string {
	var class []byte
	if f := t.byID[fragment]; f != nil {
		class = fmt.Append(class, t.absentStructs(f))
	}
	for i, segment := range t.segments {
		if segment.covered.Contains(uint32(fragment)) {
			class = fmt.Append(class, i, ",")
		}
	}
	return string(class)
}

func (t *terrain) obstructed(fragment uint64) bool {
	return slices.ContainsFunc(t.obstacles, func(o obstacle) bool { return o.covered.Contains(uint32(fragment)) })
}

// group is fragments that become one.
type group struct {
	old      []table.Fragment
	read     []*pb.DataFragment // old, as the manifest had them
	fragment *pb.DataFragment   // nil until written
}

// plan groups those of the fragments that are small or much deleted.
func (t *terrain) plan(fragments []table.Fragment, o CompactOptions) (groups []*group) {
	worn := func(f table.Fragment) bool {
		return f.Deleted > 0 && float64(f.Deleted) >= o.DeletedShare*float64(f.Rows) || o.Purge && holdsDeadValues(t.Snapshot, f)
	}
	open, rows := map[string]*group{}, map[*group]int64{}
	for _, f := range fragments {
		live := f.Rows - f.Deleted
		if live > o.TargetRows/2 && !worn(f) || !o.Uncover && t.obstructed(f.ID) {
			continue
		}
		class := t.class(f.ID)
		g := open[class]
		if g == nil || rows[g]+live > o.TargetRows {
			g = &group{}
			open[class], groups = g, append(groups, g)
		}
		g.old, g.read, rows[g] = append(g.old, f), append(g.read, t.byID[f.ID]), rows[g]+live
	}
	return slices.DeleteFunc(groups, func(g *group) bool { return rows[g] == 0 || len(g.old) == 1 && !worn(g.old[0]) })
}

// allows says whether a group that was planned on an older version is still right.
func (t *terrain) allows(g *group, o CompactOptions) bool {
	class := t.class(g.old[0].ID)
	return !slices.ContainsFunc(g.read, func(f *pb.DataFragment) bool {
		return !proto.Equal(f, t.byID[f.Id]) || t.class(f.Id) != class || !o.Uncover && t.obstructed(f.Id)
	})
}

// warnings names the indexes that keep fragments from being compacted, or that
// lose them.
func (t *terrain) warnings(o CompactOptions) (warnings []string) {
	forced, wanted := o, roaring.New()
	forced.Uncover = true
	for _, g := range t.plan(t.Fragments(), forced) {
		for _, f := range g.old {
			wanted.Add(uint32(f.ID))
		}
	}
	for _, name := range indexNames(t.Snapshot) {
		var why error
		covered := roaring.New()
		for _, each := range t.obstacles {
			if each.name == name {
				covered.Or(each.covered)
				why = each.why
			}
		}
		switch n := covered.AndCardinality(wanted); {
		case n == 0:
		case o.Uncover:
			warnings = append(warnings, fmt.Sprintf("index %q no longer covers the rows of %d of its fragments, since %v", name, n, why))
		default:
			warnings = append(warnings, fmt.Sprintf(fault.Spell("index %q keeps %d of its fragments from being compacted, since %v; --uncover compacts them and leaves their rows out of that index"), name, n, why))
		}
	}
	return warnings
}
