package files

import (
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/names"
	"github.com/lakegraft/graft/internal/feed"
)

// Gaps lists the members' own gaps, and the fields that only some members have.
func (u *union) Gaps() []feed.Gap { return u.gaps }

// findGaps settles Gaps, once the schema is known.
func (u *union) findGaps() {
	var paths []feed.Gap
	for c, f := range u.schema.Fields() {
		paths = append(paths, feed.Gap{c})
		paths = append(paths, feed.ChildGaps(feed.Gap{c}, f.Type)...)
	}
	isGap := make([]bool, len(paths))
	for i := range u.members {
		m := &u.members[i]
		if m.feed.Splits() == 0 {
			continue
		}
		ownGaps := map[string]bool{}
		for _, gap := range m.feed.Gaps() {
			ownGaps[fmt.Sprint(gap)] = true
		}
		for p, path := range paths {
			if isGap[p] {
				continue
			}
			own := m.follow(u.schema, path)
			// A field inside one that the member lacks needs no mask of its own.
			isGap[p] = len(own) == len(path)-1 || len(own) == len(path) && len(ownGaps) > 0 && ownGaps[fmt.Sprint(own)]
		}
	}
	for p, path := range paths {
		if isGap[p] {
			u.gaps = append(u.gaps, path)
		}
	}
}

// follow returns a path of the union as the member's own, as far as the member has it.
func (m *member) follow(schema *arrow.Schema, path feed.Gap) feed.Gap {
	c := path[0]
	if c >= len(m.sources) || m.sources[c] < 0 {
		return nil
	}
	own := feed.Gap{m.sources[c]}
	if len(path) == 1 || own[0] >= m.feed.Schema().NumFields() { // the second is a folder's value
		return own
	}
	united, mine := schema.Field(c).Type, m.feed.Schema().Field(own[0]).Type
	for _, child := range path[1:] {
		if mine.ID() != arrow.STRUCT {
			break
		}
		pairs, err := names.Pair(names.Of(column.Children(united)), names.Of(column.Children(mine)))
		if err != nil || pairs[child] < 0 {
			break
		}
		own = append(own, pairs[child])
		united = column.Children(united)[child].Type
		mine = column.Children(mine)[pairs[child]].Type
	}
	return own
}

// maskMaker makes one of the union's masks from a batch of a member.
type maskMaker func(arrow.RecordBatch) arrow.Array

// maskOf returns the maker of a gap's mask, and adds to wanted the member's columns
// that it needs.
func (m *member) maskOf(schema *arrow.Schema, gap feed.Gap, wanted *[]int) maskMaker {
	own, ownFields := m.follow(schema, gap), m.feed.Schema().NumFields()
	mask := func(batch arrow.RecordBatch) arrow.Array { return feed.UniformMask(int(batch.NumRows()), own == nil) }
	if g := feed.FindGap(m.feed.Gaps(), own); g >= 0 {
		place := placeIn(wanted, ownFields+g)
		mask = func(batch arrow.RecordBatch) arrow.Array { return batch.Column(place) }
	}
	if own == nil || len(own) == len(gap) || own[0] >= ownFields {
		return mask
	}
	place := placeIn(wanted, own[0])
	return func(batch arrow.RecordBatch) arrow.Array {
		return feed.LackingMask(batch.Column(place), own[1:], mask(batch))
	}
}
