package merge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
)

// fetchCost is what reading one candidate's key costs, in keys scanned.
const fetchCost = 500

// index returns the index on one part of the key, or nil.
func (j *Job) index(key int) table.Index {
	indexed, ok := j.Snapshot.(table.Indexed)
	ref, isColumn := expr.AsColumn(j.Plan.Keys[key].Target)
	if !ok || !isColumn {
		return nil
	}
	return indexed.Index(ref.Index, nil)
}

// chooseIndex returns the part of the key to look up, or -1 to scan.
func (c *coordinator) chooseIndex(j *Job, fragments []table.Fragment) choice[int] {
	if c.UseIndex == table.IndexNever {
		return choice[int]{-1, fault.Spell("--use-index never asks for it")}
	}
	var values int64
	for _, b := range j.Blocks {
		values += int64(b.Rows)
	}
	best, bestGain := choice[int]{-1, "no usable index on the key covers a fragment"}, int64(0)
	for key := range j.Plan.Keys {
		index, covered := j.index(key), int64(0)
		for i := 0; index != nil && i < len(fragments); i++ {
			if index.Covers(fragments[i].ID) {
				covered += fragments[i].Rows
			}
		}
		if covered == 0 {
			continue
		}
		cost := index.Cost(values) + min(values*fetchCost, covered)
		reason := fmt.Sprintf("looking up %d keys in %s costs about as much as scanning %d, and it covers %d rows", values, index.Name(), cost, covered)
		switch gain := covered - cost; {
		case c.UseIndex == table.IndexAlways && (best.value < 0 || gain > bestGain):
			best, bestGain = choice[int]{key, fault.Spell("--use-index always asks for it")}, gain
		case c.UseIndex != table.IndexAlways && gain > bestGain:
			best, bestGain = choice[int]{key, reason}, gain
		case best.value < 0:
			best.reason = reason
		}
	}
	return best
}

// scanTasks returns a task for each zone that may hold one of the source's keys.
// An index only narrows the rows whose keys those tasks read.
func (c *coordinator) scanTasks(ctx context.Context, j *Job, m *matching, fragments []table.Fragment) (tasks []Task, err error) {
	pruned, err := c.prune(ctx, j, fragments)
	m.pruned = len(pruned)
	if err != nil {
		return nil, err
	}
	var index table.Index
	var candidates map[uint64][]exchange.Ref
	m.method = c.chooseIndex(j, fragments)
	if m.method.value >= 0 {
		index = j.index(m.method.value)
		candidates, err = c.lookUp(ctx, j, m.method.value)
	}
	if errors.Is(err, fault.ErrDamaged) || errors.Is(err, fault.ErrUnsupported) {
		m.method = choice[int]{-1, fmt.Sprintf("index %s cannot be read: %v", index.Name(), err)}
		index, err = nil, nil
		c.warn(m.method.reason)
	}
	for i, zone := range m.zones {
		task, needed := &ScanTask{Number: i, Zone: zone, Candidates: map[uint64][]exchange.Ref{}}, false
		for _, span := range zone {
			covered := pruned[span.Fragment] || index != nil && index.Covers(span.Fragment)
			needed = needed || !covered || len(candidates[span.Fragment]) > 0
			if covered {
				task.Candidates[span.Fragment] = candidates[span.Fragment]
			}
		}
		if needed {
			tasks = append(tasks, task)
		}
	}
	return tasks, err
}

func (c *coordinator) lookUp(ctx context.Context, j *Job, key int) (map[uint64][]exchange.Ref, error) {
	bounds := c.cutBlocks(j, func(b *Block) int64 { return b.keyTableBytes() + int64(b.Rows)*b.RowBytes })
	tasks := make([]Task, len(bounds)-1)
	for i := range tasks {
		tasks[i] = &LookupTask{Key: key, First: bounds[i], End: bounds[i+1]}
	}
	results, err := c.run(ctx, j, "looking up keys", tasks)
	candidates := map[uint64][]exchange.Ref{}
	for _, r := range results {
		for fragment, ref := range r.Candidates {
			candidates[fragment] = append(candidates[fragment], ref)
		}
	}
	return candidates, err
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
	found, err := j.index(t.Key).Lookup(ctx, table.Query{Values: values})
	if err != nil {
		return r, err
	}
	r.Candidates = map[uint64]exchange.Ref{}
	for fragment, offsets := range found {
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
	if err != nil || values.NullN() == 0 || key.NullSafe {
		return values, err
	}
	rows := make([]uint32, 0, values.Len())
	for row := range values.Len() {
		if values.IsValid(row) {
			rows = append(rows, uint32(row))
		}
	}
	return column.Take(values, rows)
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
