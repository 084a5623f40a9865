package task

import (
	"context"
	"iter"
	"slices"

	"github.com/lakegraft/graft/internal/store/exchange"
)

// On a cluster every read of the exchange is a request. So a task says beforehand which
// pieces it will read, and they are fetched side by side, the adjacent ones together.

// exchangeReader is a task that knows what it will read of the exchange.
type exchangeReader interface {
	// inputs lists those pieces, in the order in which they are read. It affects only the cost:
	// the task may read others, or skip some.
	inputs(j *Job) []exchange.Ref
}

var _ = []exchangeReader{
	&PresenceTask{}, &FallbacksTask{}, &CollectFillsTask{}, &PartitionTask{}, &PruneTask{}, &JoinTask{}, &CollectTask{}, &RouteTask{},
	&RegroupTask{}, &DecideTask{}, &DecideSourceTask{}, &RowsTask{}, &DeleteTask{},
}

func (j *Job) inputsOf(t Task) []exchange.Ref {
	reader, ok := t.(exchangeReader)
	if !ok || j.Resident {
		return nil
	}
	return reader.inputs(j)
}

// ReadAheadBytes is how far a task reads ahead in a shared exchange.
func (l *Layout) ReadAheadBytes() int64 { return l.TaskBytes / 4 }

// CountRequests returns the requests that a task makes for its inputs, in a shared exchange.
func (j *Job) CountRequests(t Task) int {
	return exchange.CountRequests(j.inputsOf(t), j.ReadAheadBytes())
}

// readingAhead returns the job for a goroutine that is about to read some pieces, in their order.
func (j *Job) readingAhead(ctx context.Context, refs []exchange.Ref) (_ *Job, stop func()) {
	ahead, stop := exchange.ReadAhead(ctx, j.Exchange, refs, j.ReadAheadBytes())
	if ahead == j.Exchange {
		return j, stop
	}
	reading := *j
	reading.Exchange = ahead
	return &reading, stop
}

// partsOf yields the stored parts of a block that have any of some columns, each with all of its columns.
func (j *Job) partsOf(b *Block, columns []int) iter.Seq2[[]int, exchange.Ref] {
	hasAny := func(held []int) bool {
		return slices.ContainsFunc(columns, func(c int) bool { return slices.Contains(held, c) })
	}
	return func(yield func([]int, exchange.Ref) bool) {
		if hasAny(j.Plan.Tested) && !yield(j.Plan.Tested, b.Tested) {
			return
		}
		if hasAny(j.Plan.Carried) {
			yield(j.Plan.Carried, b.Carried)
		}
	}
}

// blockRefs lists the pieces that hold some columns of the blocks from first to end.
func (j *Job) blockRefs(first, end int, columns []int) []exchange.Ref {
	return append(j.partRefs(first, end, columns), j.deferredRefs(first, end, columns)...)
}

// deferredRefs lists those with deferred columns, and partRefs the others.
func (j *Job) deferredRefs(first, end int, columns []int) (refs []exchange.Ref) {
	for b := first; b < end && j.hasDeferred(columns); b++ {
		if !j.waitsInSource(b) {
			refs = append(refs, j.Blocks[b].Deferred)
		}
	}
	return refs
}

func (j *Job) partRefs(first, end int, columns []int) (refs []exchange.Ref) {
	for b := first; b < end; b++ {
		for _, ref := range j.partsOf(&j.Blocks[b], columns) {
			refs = append(refs, ref)
		}
	}
	return refs
}

// keyRefs lists the pieces that hold the keys of the blocks from first to end.
func (j *Job) keyRefs(first, end int) (refs []exchange.Ref) {
	for _, b := range j.Blocks[first:end] {
		refs = append(refs, b.Keys)
	}
	return refs
}

func (t *PresenceTask) inputs(j *Job) (refs []exchange.Ref) {
	var columns []int
	if j.fillableGaps() > 0 {
		columns = slices.Concat(j.Plan.Tested, j.Plan.Carried)
	}
	for b := t.First; b < t.End; b++ {
		refs = append(refs, j.Blocks[b].Keys)
		refs = append(refs, j.blockRefs(b, b+1, columns)...)
	}
	return refs
}

func (t *FallbacksTask) inputs(*Job) []exchange.Ref    { return t.Keys }
func (t *CollectFillsTask) inputs(*Job) []exchange.Ref { return t.Ungrouped }
func (t *PartitionTask) inputs(j *Job) []exchange.Ref  { return j.keyRefs(t.First, t.End) }
func (t *CollectTask) inputs(*Job) []exchange.Ref      { return t.Ungrouped }
func (t *RegroupTask) inputs(*Job) []exchange.Ref      { return t.Pieces }
func (t *DecideTask) inputs(*Job) []exchange.Ref       { return append(RefsOf(t.Matches), t.Scope...) }
func (t *DeleteTask) inputs(*Job) []exchange.Ref       { return RefsOf(t.Deletes.Lists) }

func (t *PruneTask) inputs(j *Job) []exchange.Ref {
	// The first block seldom leaves a fragment to ask about, and then the others are not read.
	return j.blockRefs(t.First+1, t.End, slices.Concat(j.Plan.Tested, j.Plan.Carried))
}

func (t *JoinTask) inputs(*Job) []exchange.Ref { return slices.Concat(t.Source, t.tableRefs()) }

func (t *JoinTask) tableRefs() (refs []exchange.Ref) {
	for _, part := range t.Table {
		refs = append(refs, part.Ref)
	}
	return refs
}

func (t *RouteTask) inputs(j *Job) []exchange.Ref {
	return append(j.blockRefs(j.Groups[t.Group], j.Groups[t.Group+1], t.Columns), t.Segments...)
}

func (t *DecideSourceTask) inputs(*Job) []exchange.Ref { return slices.Concat(t.Excluded, t.Updates) }

func (t *RowsTask) inputs(j *Job) (refs []exchange.Ref) {
	copied := j.copyInputs()
	moved := t.movedRanges()
	for _, run := range t.Ranges[:moved] {
		refs = append(refs, RefsOf([]PairList{run.List})...)
	}
	for _, run := range t.Ranges[moved:] {
		block := run.List.Block
		refs = append(refs, j.deferredRefs(block, block+1, copied)...)
		refs = append(refs, RefsOf([]PairList{run.List})...)
		refs = append(refs, j.partRefs(block, block+1, copied)...)
	}
	return refs
}
