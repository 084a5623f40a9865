package dataset

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/prefetch"
	"github.com/lakegraft/graft/paimon/internal/lsm"
)

// recordFiles is a snapshot whose readers give a file's records as they are stored.
type recordFiles struct {
	*Snapshot
	open func(ctx context.Context, fragment uint64) *reader
}

func (s recordFiles) Open(ctx context.Context, fragment uint64) (table.Reader, error) {
	return s.open(ctx, fragment), nil
}

// prefetchInputs fetches ahead what a merge by key will read of a remote table. described has
// the key range of each input.
func prefetchInputs(inputs []*input, described []lsm.Input, v keyVisitor) (stop func()) {
	isFile := func(in *input) bool { return in.file != nil }
	first := slices.IndexFunc(inputs, isFile)
	if first < 0 || !store.IsRemote(inputs[first].snapshot.store) {
		return func() {}
	}
	s, ctx := inputs[first].snapshot, inputs[first].reader.ctx
	files := map[uint64]*group{}
	var needed []*input
	for _, in := range inputs {
		if isFile(in) {
			files[in.file.id] = in.file
		}
		own := &described[in.index].Range
		meets := func(other lsm.Input) bool {
			overlaps := other.Range.Len() == 0 || lsm.Compare(own, 0, &other.Range, 1) <= 0 && lsm.Compare(&other.Range, 0, own, 1) <= 0
			return overlaps && (other.AllWanted || other.Wanted != nil)
		}
		if isFile(in) && (v.wantsShared || slices.ContainsFunc(described, meets)) {
			needed = append(needed, in)
		}
	}
	slices.SortFunc(needed, func(a, b *input) int { return lsm.Compare(&described[a.index].Range, 0, &described[b.index].Range, 0) })
	reads := make([]prefetch.Read, len(needed))
	for i, in := range needed {
		reads[i] = in.plannedRead(v)
	}
	anew := recordFiles{s, func(ctx context.Context, id uint64) *reader { return s.newReader(ctx, files[id]) }}
	prefetcher := prefetch.Start(ctx, anew, len(reads), slices.Values(reads))
	for i, in := range needed {
		in.follow = func() (table.Reader, error) {
			return prefetcher.Open(ctx, recordFiles{s, func(context.Context, uint64) *reader { return in.reader }}, reads[i])
		}
	}
	return prefetcher.Stop
}

func (in *input) plannedRead(v keyVisitor) prefetch.Read {
	s := in.snapshot
	columns := slices.Concat(s.schema.Key, s.engine.Sequence)
	for _, g := range s.engine.Groups {
		columns = append(columns, g.Sequence...)
	}
	if v.readsValues != nil && v.readsValues(in) {
		columns = table.AllColumns(s)
	}
	if !in.roughSequence {
		columns = append(columns, sequenceNumberColumn)
	}
	if v.allKinds || in.file.mayRetract() {
		columns = append(columns, valueKindColumn)
	}
	return prefetch.Read{Fragment: in.file.id, Columns: columns, Rows: store.Selection{End: in.file.rows}}
}

// Openings also has the first file of each section resolve it, so that sections are read side by side.
func (r *keyedReader) Openings(columns []int) []store.Need {
	// The memory that reading a section takes counts as if it were fetched, which bounds their number.
	const bytesPerRecord, mostRecords = 32, allBatchRows
	needs := r.reader.Openings(columns)
	sec, err := sectionOf(r.group)
	if err != nil || sec.isPlain() || sec.resolved.Load() != nil || r.group != sec.first {
		return needs
	}
	var records int64
	for _, g := range sec.files {
		records += g.rows
	}
	resolve := func() { _, _ = r.snapshot.resolve(r.ctx, r.group) }
	return append(needs, store.Need{Bytes: bytesPerRecord * min(records, mostRecords), Find: resolve})
}
