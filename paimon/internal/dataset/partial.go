package dataset

import (
	"cmp"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/paimon/internal/lsm"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

// Under the engine partial-update, a row stands in the place of its newest record, and takes
// each value from the first of a list of records that has one. Columns that always have the
// same list form a class: those outside all sequence groups, and of each group its sequence
// columns and its protected ones.

// foldedRows says where the rows of one file that have several records take their values.
type foldedRows struct {
	rows  *roaring.Bitmap
	links map[linkKey]link
}

// linkKey names a place in the lists of a class, and a file of the section.
type linkKey struct{ class, rank, file int }

// link pairs rows with records. Both files are sorted by key, so the nth of one bitmap
// belongs to the nth of the other.
type link struct{ rows, records *roaring.Bitmap }

func (f *foldedRows) size() (bytes int64) {
	if f == nil {
		return 0
	}
	for _, l := range f.links {
		bytes += int64(l.rows.GetSizeInBytes() + l.records.GetSizeInBytes())
	}
	return bytes + int64(f.rows.GetSizeInBytes())
}

func classOf(engine schema.Engine, c int) int {
	for i, g := range engine.Groups {
		if slices.Contains(g.Sequence, c) {
			return 2*i + 1
		}
		if slices.Contains(g.Protected, c) {
			return 2*i + 2
		}
	}
	return 0
}

// groupChoice is the record that a sequence group has taken so far, if any.
type groupChoice struct {
	record
	// cleared says that the protected columns are NULL, because the record retracts them.
	cleared bool
}

// fold goes through the records of one key, oldest first, and says whether they make a row.
func (r *resolver) fold(records []record) (isRow bool, _ error) {
	engine := &r.engine
	r.sources = r.sources[:0]
	r.choices = append(r.choices[:0], make([]groupChoice, len(engine.Groups))...)
	deleted := false
	for i, each := range records {
		deletes := false
		if i == 0 && each.retracts() {
			r.startOver(each)
		}
		switch {
		case !each.retracts():
			isRow = true
			r.sources = append(r.sources, each)
			if r.offerToGroups(each) || len(engine.Groups) == 0 {
				deleted = false
			}
		case engine.IgnoresRetractions:
		case len(engine.Groups) > 0:
			deletes = r.offerToGroups(each) && each.kind() == kindDelete
		case engine.RemovesOnDelete:
			deletes = each.kind() == kindDelete
		default:
			return false, fault.Unsupported("%s retracts a row, for which the merge engine partial-update has no rule; Paimon cannot read it either, so set the option ignore-delete or partial-update.remove-record-on-delete",
				each.file.anchor.File.Name)
		}
		if deletes {
			deleted = true
			r.startOver(each)
		}
	}
	if deleted || !isRow {
		return false, nil
	}
	newest := records[len(records)-1]
	for rank := range r.sources {
		r.link(newest, 0, rank, r.sources[len(r.sources)-1-rank])
	}
	for i, choice := range r.choices {
		if choice.input != nil {
			r.link(newest, 2*i+1, 0, choice.record)
		}
		if choice.input != nil && !choice.cleared {
			r.link(newest, 2*i+2, 0, choice.record)
		}
	}
	r.resolved[newest.index].folded.rows.Add(newest.offset())
	return true, nil
}

// startOver forgets all earlier records. As in Paimon, the row then has the retraction's own values.
func (r *resolver) startOver(retraction record) {
	r.sources = append(r.sources[:0], retraction)
	for i := range r.choices {
		r.choices[i] = groupChoice{record: retraction}
	}
}

// offerToGroups lets each group take a record that is not older than its own, and says whether
// one took it that decides whether the row exists.
func (r *resolver) offerToGroups(offered record) (decides bool) {
	for i, g := range r.engine.Groups {
		choice := &r.choices[i]
		order := &offered.groupOrders[i]
		if order.IsNull(offered.at, len(g.Sequence)) || choice.input != nil && lsm.Compare(order, offered.at, &choice.groupOrders[i], choice.at) < 0 {
			continue
		}
		*choice = groupChoice{offered, offered.retracts()}
		decides = decides || g.RemovesOnDelete
	}
	return decides
}

func (r *resolver) link(row record, class, rank int, source record) {
	resolved := &r.resolved[row.index]
	if resolved.folded == nil {
		resolved.folded = &foldedRows{roaring.New(), map[linkKey]link{}}
	}
	key := linkKey{class, rank, source.index}
	l, ok := resolved.folded.links[key]
	if !ok {
		l = link{roaring.New(), roaring.New()}
		resolved.folded.links[key] = l
	}
	l.rows.Add(row.offset())
	l.records.Add(source.offset())
}

// folds says whether a column's values may come from other records.
func (s *Snapshot) folds(c int) bool {
	return s.engine.Name == schema.PartialUpdate && c >= 0 && !slices.Contains(s.schema.Key, c) && !slices.Contains(s.schema.Partition, c)
}

// fold turns the stored values of a column, at offsets that ascend, into those of the rows.
func (r *keyedReader) fold(c int, stored arrow.Array, offsets []uint32) (arrow.Array, error) {
	s := r.snapshot
	resolved, err := s.resolve(r.ctx, r.group)
	if err != nil || resolved.folded == nil || len(offsets) == 0 {
		return stored, err
	}
	const ownChunk, nullChunk = 0, 1
	chunks := []arrow.Array{stored, column.Nulls(stored.DataType(), 1)}
	picks := make([]column.Pick, len(offsets))
	var open []int // the places of the rows that have no value yet
	for i, offset := range offsets {
		picks[i] = column.Pick{Chunk: ownChunk, Row: uint32(i)}
		if resolved.folded.rows.Contains(offset) {
			picks[i] = column.Pick{Chunk: nullChunk}
			open = append(open, i)
		}
	}
	class := classOf(s.engine, c)
	keys := slices.DeleteFunc(slices.Collect(maps.Keys(resolved.folded.links)), func(k linkKey) bool { return k.class != class })
	slices.SortFunc(keys, func(a, b linkKey) int { return cmp.Compare(a.rank, b.rank) })
	for _, key := range keys {
		places, records := resolved.folded.links[key].find(offsets, open)
		if len(places) == 0 {
			continue
		}
		values, chunk := stored, uint32(ownChunk)
		if key.file != r.group.place {
			values, err = r.sibling(key.file).Take(c, records)
			if err != nil {
				return nil, err
			}
			chunk = uint32(len(chunks))
			chunks = append(chunks, values)
		}
		for k, i := range places {
			if chunk == ownChunk {
				k = i
			}
			if values.IsValid(k) {
				picks[i] = column.Pick{Chunk: chunk, Row: uint32(k)}
			}
		}
		open = slices.DeleteFunc(open, func(i int) bool { return picks[i].Chunk != nullChunk })
	}
	return column.Gather(chunks, picks)
}

// find returns those of some places in offsets whose rows the link has, and their records.
func (l link) find(offsets []uint32, among []int) (places []int, records []uint32) {
	if len(among) == 0 {
		return nil, nil
	}
	rows, sources := l.rows.Iterator(), l.records.Iterator()
	rows.AdvanceIfNeeded(offsets[among[0]])
	if !rows.HasNext() {
		return nil, nil
	}
	first, _ := l.records.Select(uint32(l.rows.Rank(rows.PeekNext()) - 1)) // both have as many
	sources.AdvanceIfNeeded(first)
	for _, i := range among {
		for rows.HasNext() && rows.PeekNext() < offsets[i] {
			rows.Next()
			sources.Next()
		}
		if rows.HasNext() && rows.PeekNext() == offsets[i] {
			places = append(places, i)
			records = append(records, sources.PeekNext())
		}
	}
	return places, records
}

// sibling returns a reader of another file of the section.
func (r *keyedReader) sibling(place int) *reader {
	if r.siblings == nil {
		r.siblings = map[int]*reader{}
	}
	if r.siblings[place] == nil {
		r.siblings[place] = r.snapshot.newReader(r.ctx, r.group.section.files[place])
	}
	r.siblings[place].Limit(r.limit)
	return r.siblings[place]
}
