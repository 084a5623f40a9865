package task

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/store/exchange"
)

// Where --duplicates drops rows of a source whose rows lack fields, the row that wins
// takes each absent field from a fallback row: the best of its key's other rows that has
// the field or would delete. With "last", {"k":1,"a":1} and then {"k":1,"b":2} coalesce
// to {"k":1,"a":1,"b":2}. A fill ties a winner to one of its fallback rows.

// The columns that a PresenceTask stores, after hashes, keys and ranks.
const (
	// A row's presence is its plan.Outcomes in one byte, and then a bit for each
	// gap that can be filled, which is set if the row has that field.
	presenceColumn = 3
	positionColumn = 4
)

// PresenceBytes is the size of one row's presence.
func (j *Job) PresenceBytes() int { return 1 + (j.fillableGaps()+7)/8 }

func (j *Job) fillableGaps() int {
	if j.Plan.Coalescing == nil {
		return 0
	}
	return len(j.Plan.Coalescing.Gaps)
}

// PresenceTask partitions the keys of the blocks from First to End, each with the
// fields that its row has.
type PresenceTask struct{ First, End, Partitions int }

// Run implements Task.
func (t *PresenceTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	columns := make([][]arrow.Array, positionColumn)
	picks := make([][]column.Pick, t.Partitions)
	for b := t.First; b < t.End; b++ {
		arrays, err := j.Exchange.Get(ctx, j.Blocks[b].Keys)
		if err != nil {
			return r, err
		}
		presence, err := j.presenceOf(ctx, b)
		if err != nil {
			return r, err
		}
		for c, a := range append(slices.Clip(arrays), presence) {
			columns[c] = append(columns[c], a)
		}
		run := runOf(arrays)
		for row, hash := range run.Hashes {
			if run.CanMatch(row) {
				p := keys.Partition(hash, t.Partitions)
				picks[p] = append(picks[p], column.Pick{Chunk: uint32(b - t.First), Row: uint32(row)})
			}
		}
	}
	r.SourceKeys = make([]exchange.Ref, t.Partitions)
	for p, rows := range picks {
		if len(rows) == 0 {
			continue
		}
		arrays := make([]arrow.Array, len(columns))
		for c := range columns {
			arrays[c], err = column.Gather(columns[c], rows)
			if err != nil {
				return r, err
			}
		}
		for i := range rows {
			rows[i].Chunk += uint32(t.First)
		}
		r.SourceKeys[p], err = j.Exchange.Put(ctx, append(arrays, pack(rows)))
		if err != nil {
			return r, err
		}
	}
	return r, nil
}

// presenceOf returns the presence of each row of a block.
func (j *Job) presenceOf(ctx context.Context, block int) (arrow.Array, error) {
	if j.fillableGaps() == 0 {
		return packBytes(make([]byte, j.Blocks[block].Rows), 1), nil
	}
	source, err := j.loadBlocks(ctx, block, block+1, slices.Concat(j.Plan.Tested, j.Plan.Carried))
	if err != nil {
		return nil, err
	}
	rows, width := blockRows{source, block, j.Blocks[block].Rows}, j.PresenceBytes()
	presence := make([]byte, rows.Len()*width)
	for row, outcomes := range j.Plan.DeleteOutcomes(rows) {
		// Where only a lost value is an error, a delete that is in doubt hides none.
		if j.Plan.Coalescing.Strict && outcomes != plan.MayDelete {
			outcomes = plan.MayKeep
		}
		presence[row*width] = byte(outcomes)
	}
	for i, gap := range j.Plan.Coalescing.Gaps {
		a, err := rows.Column(expr.Ref{Side: expr.Source, Index: j.Plan.MaskColumn(gap)})
		if err != nil {
			return nil, err
		}
		mask := a.(*array.Boolean)
		for row := range rows.Len() {
			bitutil.SetBitTo(presence[row*width+1:], i, !feed.IsAbsent(mask, row))
		}
	}
	return packBytes(presence, width), ctx.Err()
}

// outcomeBits is the room for a fallback row's plan.Outcomes in a fill.
//
// A fill is a pair whose offset is the winner's row within its group, and whose source
// is the fallback row. In place of a clause it has that row's plan.Outcomes and, above
// them, its rank among the winner's fallback rows, the best first.
const outcomeBits = 2

func (p pair) outcomes() plan.Outcomes { return plan.Outcomes(p.clause & (1<<outcomeBits - 1)) }

// FallbacksTask finds the fills of one partition, as an ungrouped list for each
// group of winners.
type FallbacksTask struct {
	// Keys are in source order.
	Keys []exchange.Ref
}

// Run implements Task.
func (t *FallbacksTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	l, err := j.rankPartition(ctx, t.Keys, (*fallbacks).neededRows)
	if err != nil {
		return r, err
	}
	rows := slices.DeleteFunc(l.neededRows(), func(row uint32) bool { return !l.isFallback[row] })
	l.sortByWinner(rows)
	fills, place := j.newFillLists(l), uint32(0)
	for i, row := range rows {
		place++
		if i == 0 || l.winner[row] != l.winner[rows[i-1]] {
			place = 0
		}
		fills.add(l.winner[row], row, place)
	}
	r.Fills, err = fills.put(ctx)
	return r, err
}

// rankPartition finds the fallbacks of a partition. Whenever memory is full it keeps only the
// rows that neededRows lists, in order, so that a hot key shrinks.
func (j *Job) rankPartition(ctx context.Context, refs []exchange.Ref, neededRows func(*fallbacks) []uint32) (*fallbacks, error) {
	held := make([][]arrow.Array, positionColumn+1)
	room := j.TaskBytes / 2
	for i, ref := range refs {
		arrays, err := j.Exchange.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		for c, a := range arrays {
			held[c] = append(held[c], a)
		}
		room -= ref.Bytes + int64(ref.Rows)*keys.BytesPerKey
		if room > 0 || i == len(refs)-1 {
			continue
		}
		found, err := j.findFallbacks(ctx, held)
		if err != nil {
			return nil, err
		}
		needed := neededRows(found)
		room = j.TaskBytes / 2
		for c, a := range found.columns {
			kept, err := column.Take(a, needed)
			if err != nil {
				return nil, err
			}
			held[c] = []arrow.Array{kept}
			room += column.Size(kept) // so that no key is copied again and again
		}
	}
	return j.findFallbacks(ctx, held)
}

// fallbacks is some rows of a partition, in source order, with the winners and the
// fallback rows among them.
type fallbacks struct {
	columns []arrow.Array
	policy  keys.Policy
	ranks   keys.Batch
	// presence has width bytes for each row, with a bit for each of so many gaps.
	presence    []byte
	width, gaps int
	// winner has, for each row, the best row of its key.
	winner     []uint32
	isFallback []bool
}

func (j *Job) findFallbacks(ctx context.Context, segments [][]arrow.Array) (*fallbacks, error) {
	l := &fallbacks{policy: j.Plan.Duplicates, width: j.PresenceBytes(), gaps: j.fillableGaps()}
	for _, parts := range segments {
		joined, err := column.Concat(parts)
		if err != nil {
			return nil, err
		}
		l.columns = append(l.columns, joined)
	}
	run := runOf(l.columns)
	rows := len(run.Hashes)
	table, err := keys.Build(ctx, l.policy, []keys.Run{run}, 1)
	if err != nil {
		return nil, err
	}
	l.ranks = run.Ranks
	l.winner = make([]uint32, rows)
	l.isFallback = make([]bool, rows)
	var hits []keys.Hit
	for next := (keys.Cursor{}); next.Row < rows; {
		hits, next = table.Probe(&run.Batch, next, hits[:0], j.BatchRows, nil)
		for _, hit := range hits {
			l.winner[hit.Row] = hit.Position.Row
		}
	}
	l.presence = column.Values(l.columns[presenceColumn].Data())
	best := make([]uint32, rows) // for a winner, its fallback so far, counted from 1
	for gap := range l.gaps {
		for _, dropped := range table.Dropped {
			row := dropped.Row
			winner := l.winner[row]
			if l.settles(row, gap) && !l.has(winner, gap) && (best[winner] == 0 || l.compare(row, best[winner]-1) < 0) {
				best[winner] = row + 1
			}
		}
		for _, dropped := range table.Dropped {
			if fallback := &best[l.winner[dropped.Row]]; *fallback > 0 {
				l.isFallback[*fallback-1] = true
				*fallback = 0
			}
		}
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (l *fallbacks) has(row uint32, gap int) bool {
	return bitutil.BitIsSet(l.presence[int(row)*l.width+1:], gap)
}

func (l *fallbacks) outcomes(row uint32) plan.Outcomes {
	return plan.Outcomes(l.presence[int(row)*l.width])
}

// settles says whether the search for a field ends at a row.
func (l *fallbacks) settles(row uint32, gap int) bool {
	return l.has(row, gap) || l.outcomes(row)&plan.MayDelete != 0
}

// compare orders two rows of a key, the better first.
func (l *fallbacks) compare(a, b uint32) int {
	switch l.policy {
	case keys.First:
		return cmp.Compare(a, b)
	case keys.Highest:
		return cmp.Or(bytes.Compare(l.ranks.Key(int(b)), l.ranks.Key(int(a))), cmp.Compare(b, a))
	}
	return cmp.Compare(b, a)
}

// neededRows lists the winners and the fallback rows. No further row can make another one such.
func (l *fallbacks) neededRows() (rows []uint32) {
	for row, winner := range l.winner {
		if uint32(row) == winner || l.isFallback[row] {
			rows = append(rows, uint32(row))
		}
	}
	return rows
}

// sortByWinner brings the rows of each key together, the best first.
func (l *fallbacks) sortByWinner(rows []uint32) {
	slices.SortFunc(rows, func(a, b uint32) int {
		if l.winner[a] != l.winner[b] {
			return cmp.Compare(l.winner[a], l.winner[b])
		}
		return l.compare(a, b)
	})
}

// fillLists gathers the fills of a partition, by the group of their winners.
type fillLists struct {
	job       *Job
	rows      *fallbacks
	positions []column.Pick
	before    []uint32 // see rowsBefore
	byGroup   [][]pair
}

func (j *Job) newFillLists(l *fallbacks) *fillLists {
	positions := unpack[column.Pick](l.columns[positionColumn])
	return &fillLists{job: j, rows: l, positions: positions, before: j.rowsBefore(), byGroup: make([][]pair, len(j.Groups)-1)}
}

// add ties a winner to the row that has some place among its fallback rows.
func (f *fillLists) add(winner, fallback, place uint32) {
	at := f.positions[winner]
	group := f.job.Blocks[at.Chunk].Group
	f.byGroup[group] = append(f.byGroup[group], pair{
		offset: f.before[at.Chunk] + at.Row,
		clause: place<<outcomeBits | uint32(f.rows.outcomes(fallback)),
		source: f.positions[fallback],
	})
}

func (f *fillLists) put(ctx context.Context) (lists []PairList, err error) {
	for group, fills := range f.byGroup {
		if len(fills) == 0 {
			continue
		}
		ref, err := f.job.Exchange.Put(ctx, []arrow.Array{pack(fills)})
		if err != nil {
			return nil, err
		}
		lists = append(lists, PairList{Zone: group, Segments: []Segment{{Ref: ref}}})
	}
	return lists, nil
}

// CollectFillsTask turns the ungrouped lists of a group into ordinary ones, in the order of
// their winners. All fills of one winner are in one list.
type CollectFillsTask struct {
	Group     int
	Ungrouped []exchange.Ref
}

// Run implements Task.
func (t *CollectFillsTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	var fills []pair
	if err := j.eachSegment(ctx, t.Ungrouped, func(some []pair) { fills = append(fills, some...) }); err != nil {
		return r, err
	}
	fallbackBytes := func(fill pair) int64 { return j.Blocks[fill.source.Chunk].RowBytes }
	for fills = sortByOffset(fills); len(fills) > 0; {
		list := PairList{Zone: t.Group, Rows: firstWinners(fills, j.TaskBytes/4, fallbackBytes)}
		list.Segments, err = j.putSegments(ctx, fills[:list.Rows])
		if err != nil {
			return r, err
		}
		r.Fills = append(r.Fills, list)
		fills = fills[list.Rows:]
	}
	return r, nil
}

// firstWinners counts the fills of the first winners, whose fallback rows take about
// so many bytes.
func firstWinners(fills []pair, room int64, fallbackBytes func(pair) int64) (n int) {
	for ; n < len(fills) && (n == 0 || room > 0 || fills[n].offset == fills[n-1].offset); n++ {
		room -= fallbackBytes(fills[n]) + int64(pairBytes)
	}
	return n
}
