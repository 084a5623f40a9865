package task

import (
	"errors"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/poison"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/work"
)

// batchBytes is the size at which a batch of rows is cut.
const batchBytes = 2 << 20

// frame is a batch of pairs, in the order of their offsets, as expr.Rows.
type frame struct {
	pairs  []pair
	source *payload
	target table.Reader
	shift  uint32 // as in Span

	// scratch, if set, has memory for picks and offsets.
	scratch *frameScratch
	picks   picks
	offsets []uint32
	loaded  map[expr.Ref]arrow.Array
	// budget counts the table's columns, whose sizes were only estimated.
	budget column.Budget
	// parent, if set, holds these pairs at rows, and may have columns loaded.
	parent *frame
	rows   []uint32
}

// frameScratch is memory that passes from one frame to the next. A nil one has none.
type frameScratch struct {
	picks   []column.Pick
	offsets []uint32
}

var frameScratchPool = sync.Pool{New: func() any { return new(frameScratch) }}

func (s *frameScratch) picksFor(rows int) []column.Pick {
	if s == nil {
		return nil
	}
	s.picks = slices.Grow(poison.Reuse(s.picks), rows)[:rows]
	return s.picks[:0]
}

func (s *frameScratch) offsetsFor(rows int) []uint32 {
	if s == nil {
		return nil
	}
	s.offsets = slices.Grow(poison.Reuse(s.offsets), rows)[:rows]
	return s.offsets[:0]
}

func (f *frame) Len() int { return len(f.pairs) }

// IsDivisible implements expr.Divisible. Only the frames of a batcher have scratch.
func (f *frame) IsDivisible() bool { return f != nil && (f.scratch != nil || f.parent.IsDivisible()) }

func (f *frame) Column(ref expr.Ref) (a arrow.Array, err error) {
	a = f.loaded[ref]
	if a != nil {
		return a, nil
	}
	switch {
	case f.parent.has(ref):
		a, err = f.parent.Column(ref)
		if err == nil {
			a, err = column.Take(a, f.rows)
		}
	case ref.Side == expr.Source:
		if f.picks.rows == nil {
			f.picks = f.source.picksOf(f.pairs, f.scratch.picksFor(len(f.pairs)))
		}
		a, err = f.source.gather(ref.Index, f.pairs, f.picks, f.IsDivisible())
	default:
		a, err = f.target.Take(ref.Index, f.tableOffsets())
		if err == nil {
			err = f.budget.Spend(a)
		}
	}
	if err != nil {
		return nil, err
	}
	if f.loaded == nil {
		f.loaded = map[expr.Ref]arrow.Array{}
	}
	f.loaded[ref] = a
	return a, nil
}

// tableOffsets returns the offsets of the frame's rows in their fragment.
func (f *frame) tableOffsets() []uint32 {
	if f.offsets == nil {
		f.offsets = offsetsIn(f.scratch.offsetsFor(len(f.pairs)), f.pairs, f.shift)
	}
	return f.offsets
}

func (f *frame) has(ref expr.Ref) bool {
	return f != nil && (f.loaded[ref] != nil || f.parent.has(ref))
}

// subset returns some of the frame's rows, which must ascend.
func (f *frame) subset(rows []uint32) *frame {
	if len(rows) == len(f.pairs) {
		return f
	}
	pairs := make([]pair, len(rows))
	for i, row := range rows {
		pairs[i] = f.pairs[row]
	}
	return &frame{pairs: pairs, source: f.source, target: f.target, shift: f.shift, parent: f, rows: rows}
}

// partition splits the frame by a condition, which nil always meets. With last,
// the rest is not wanted.
func (f *frame) partition(condition expr.Expr, last bool) (met, rest *frame, err error) {
	if condition == nil || f.Len() == 0 {
		return f, &frame{}, nil
	}
	passed, err := expr.Filter(condition, f)
	if err != nil {
		return nil, nil, f.blame(err)
	}
	met = f.subset(passed)
	if last {
		return met, nil, nil
	}
	skipped := make([]uint8, f.Len())
	for _, row := range passed {
		skipped[row] = 1
	}
	failed, n := make([]uint32, f.Len()-len(passed)+1), 0
	for row, skip := range skipped {
		failed[n] = uint32(row)
		n += 1 - int(skip)
	}
	return met, f.subset(failed[:n]), nil
}

// SourceError is a failure that one source row caused. Only the coordinator can
// tell the user where that row is.
type SourceError struct {
	Position column.Pick
	// Dropped, if set, is a row with the same key that has a part in it.
	Dropped *plan.Origin
	Err     error
}

func (e *SourceError) Error() string { return e.Err.Error() }
func (e *SourceError) Unwrap() error { return e.Err }

var _ work.DetailedError = (*SourceError)(nil)

// WithCause implements work.DetailedError.
func (e *SourceError) WithCause(cause error) work.DetailedError {
	return &SourceError{Position: e.Position, Dropped: e.Dropped, Err: cause}
}

// blame ties an error about a row of the frame to the row's origin.
func (f *frame) blame(err error) error {
	failure, ok := errors.AsType[*expr.RowError](err)
	if !ok {
		return err
	}
	p := f.pairs[failure.Row]
	if p.source.Chunk != noBlock {
		blamed := &SourceError{Position: f.source.position(p), Err: failure.Err}
		if deferred, ok := errors.AsType[*plan.DroppedRowError](failure.Err); ok {
			blamed.Dropped = &deferred.Dropped
		}
		return blamed
	}
	return table.Blame(f.target, p.offset-f.shift, failure.Err)
}

// batcher cuts pairs into frames of bounded size.
type batcher struct {
	pace   column.Pace
	source *payload
	target table.Reader
	shift  uint32
	// targetBytes is the mean size of the table columns that will be read, and
	// literalBytes what the plan's literals can add to a row.
	targetBytes, literalBytes int64
}

func (j *Job) newBatcher(source *payload) *batcher {
	return &batcher{pace: column.NewPace(j.BatchRows), source: source, literalBytes: j.Plan.LiteralBytes}
}

// fit returns how many of pairs make the next frame.
func (b *batcher) fit(pairs []pair) (n int) {
	beside := b.targetBytes + b.literalBytes // the source's columns
	if b.source.narrowest >= b.source.widest/2 {
		return min(len(pairs), int(1+batchBytes/max(beside+b.source.widest, 1)))
	}
	for size := int64(0); n < len(pairs) && size < batchBytes; n++ {
		size += beside
		if pairs[n].source.Chunk != noBlock {
			size += b.source.rowBytes[pairs[n].source.Chunk-b.source.first]
		}
	}
	return n
}

// each passes the frames to visit. One that proves too large is
// passed again in halves, so visit must have no effect if it fails. It must not keep a frame.
func (b *batcher) each(pairs []pair, visit func(*frame) error) error {
	scratch := frameScratchPool.Get().(*frameScratch)
	defer frameScratchPool.Put(scratch)
	for len(pairs) > 0 {
		n := b.fit(pairs[:min(len(pairs), b.pace.Rows)])
		err := visit(&frame{pairs: pairs[:n], source: b.source, target: b.target, shift: b.shift, scratch: scratch})
		if b.pace.Again(err, n) {
			continue
		}
		if err != nil {
			return err
		}
		pairs = pairs[n:]
	}
	return nil
}
