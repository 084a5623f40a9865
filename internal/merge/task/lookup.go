package task

import (
	"context"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
)

// Index returns the index on one part of the key, or nil.
func (j *Job) Index(key int) table.Index {
	indexed, ok := j.Snapshot.(table.Indexed)
	ref, isColumn := expr.AsColumn(j.Plan.Keys[key].Target)
	if !ok || !isColumn {
		return nil
	}
	return indexed.Index(ref.Index, nil)
}

// LookupTask asks the index on one part of the key for the values that the
// blocks from First to End have there.
type LookupTask struct{ Key, First, End int }

// Run implements Task.
func (t *LookupTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	values, err := t.values(ctx, j)
	if err != nil || values.Len() == 0 {
		return r, err
	}
	found, err := j.Index(t.Key).Lookup(ctx, table.Query{Values: values})
	if err != nil {
		return r, err
	}
	r.Candidates = map[uint64]exchange.Ref{}
	for _, fragment := range slices.Sorted(maps.Keys(found)) { // so that those of a zone are adjacent
		offsets := found[fragment]
		if offsets.IsEmpty() {
			continue
		}
		bytes, err := offsets.ToBytes()
		if err != nil {
			return r, err
		}
		r.Candidates[fragment], err = j.Exchange.Put(ctx, []arrow.Array{pack(bytes)})
		if err != nil {
			return r, err
		}
	}
	return r, nil
}

func (t *LookupTask) values(ctx context.Context, j *Job) (arrow.Array, error) {
	source, err := j.loadBlocks(ctx, t.First, t.End, slices.Concat(j.Plan.Tested, j.Plan.Carried))
	if err != nil {
		return nil, err
	}
	var parts []arrow.Array
	for b := t.First; b < t.End; b++ {
		values, err := j.keyValues(source, t.Key, b)
		if err != nil {
			return nil, err
		}
		parts = append(parts, values)
	}
	return column.Concat(parts)
}

// keyValues returns the values of one part of the key in a block that can match.
func (j *Job) keyValues(source *payload, part, block int) (arrow.Array, error) {
	key := j.Plan.Keys[part]
	values, err := key.Source.Eval(blockRows{source, block, j.Blocks[block].Rows})
	if err != nil || key.NullSafe {
		return values, err
	}
	return column.DropNulls(values)
}

// blockRows is one whole block of a payload, as expr.Rows.
type blockRows struct {
	source   *payload
	block, n int
}

func (b blockRows) Len() int { return b.n }

func (b blockRows) Column(ref expr.Ref) (arrow.Array, error) {
	return b.source.arrays[ref.Index][b.block-int(b.source.first)], nil
}

// candidates returns the rows of a span that the index has named.
func (j *Job) candidates(ctx context.Context, span Span, refs []exchange.Ref) (*roaring.Bitmap, error) {
	all := roaring.New()
	for _, ref := range refs {
		arrays, err := j.Exchange.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		some := roaring.New()
		if err := some.UnmarshalBinary(unpack[byte](arrays[0])); err != nil {
			return nil, err
		}
		all.Or(some)
	}
	all.RemoveRange(0, uint64(span.Start))
	all.RemoveRange(uint64(span.End), 1<<32)
	return all, nil
}
