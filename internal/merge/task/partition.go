package task

import (
	"context"
	"math"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/store/exchange"
)

// partitioner sorts keys that can match into partitions. Each ends as one object of
// the exchange: hashes, keys, ranks, and where the rows are.
type partitioner struct {
	buckets []bucket
	// size is about the bytes that the table keys in buckets take.
	size int64
}

type bucket struct {
	keys.Run
	offsets []uint32 // of table keys, which have no positions
}

func newPartitioner(partitions int) *partitioner {
	return &partitioner{buckets: make([]bucket, partitions)}
}

func (d *partitioner) bucketOf(b *keys.Batch, row int) *bucket {
	return &d.buckets[keys.Partition(b.Hashes[row], len(d.buckets))]
}

func (d *partitioner) addSource(block int, arrays []arrow.Array) {
	run := runOf(arrays)
	run.Block = uint32(block)
	for row := range run.Hashes {
		if run.CanMatch(row) {
			d.bucketOf(&run.Batch, row).Take(&run, row)
		}
	}
}

func (d *partitioner) addTable(b *keys.Batch, rows *tableRows, deleted *roaring.Bitmap) {
	masked := !deleted.IsEmpty()
	d.size += int64(len(b.Bytes) + 16*len(b.Hashes))
	for row := range b.Hashes {
		if offset := rows.offset(uint32(row)); b.CanMatch(row) && (!masked || !deleted.Contains(offset)) {
			h := d.bucketOf(b, row)
			h.Append(b, row)
			h.offsets = append(h.offsets, offset+rows.shift)
		}
	}
}

// put returns a ref for each partition, the zero one for an empty partition.
func (d *partitioner) put(ctx context.Context, j *Job) (refs []exchange.Ref, err error) {
	refs = make([]exchange.Ref, len(d.buckets))
	for i, h := range d.buckets {
		if len(h.Hashes) == 0 {
			continue
		}
		if max(len(h.Bytes), len(h.Ranks.Bytes)) > math.MaxInt32 {
			return nil, column.ErrTooLarge
		}
		hashes, bytes := h.Arrays()
		arrays := []arrow.Array{hashes, bytes, array.NewNull(hashes.Len()), pack(h.offsets)}
		if h.Positions != nil {
			arrays[3] = pack(h.Positions)
		}
		if h.Ranks.Hashes != nil {
			_, arrays[2] = h.Ranks.Arrays()
		}
		refs[i], err = j.Exchange.Put(ctx, arrays)
		if err != nil {
			return nil, err
		}
	}
	return refs, nil
}

// PartitionTask partitions the keys of the blocks from First to End.
type PartitionTask struct{ First, End int }

// Run implements Task.
func (t *PartitionTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	d := newPartitioner(j.Partitions)
	for b := t.First; b < t.End; b++ {
		arrays, err := j.Exchange.Get(ctx, j.Blocks[b].Keys)
		if err != nil {
			return r, err
		}
		d.addSource(b, arrays)
	}
	r.SourceKeys, err = d.put(ctx, j)
	return r, err
}

// JoinTask matches one partition. Its lists are ungrouped: each is one segment, not
// cut by group of blocks, which would give one for every partition, zone and group.
type JoinTask struct {
	// Source is in source order.
	Source []exchange.Ref
	Table  []ZoneKeys
	FanOut int64 // as in ScanTask
}

// ZoneKeys is some keys of one partition and one zone.
type ZoneKeys struct {
	Zone int
	Ref  exchange.Ref
}

// Run implements Task.
func (t *JoinTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	var held []keys.Run
	room := j.TaskBytes
	for i, ref := range t.Source {
		arrays, err := j.Exchange.Get(ctx, ref)
		if err != nil {
			return r, err
		}
		run, last := runOf(arrays), i == len(t.Source)-1
		run.Positions = unpack[column.Pick](arrays[3])
		held = append(held, run)
		room -= run.Size()
		if !last && room >= int64(t.Source[i+1].Rows)*keys.BytesPerKey {
			continue
		}
		source, err := keys.Build(ctx, j.Plan.Duplicates, held, 1)
		if err != nil {
			return r, err
		}
		if err := j.reportDuplicates(ctx, source, &r); err != nil {
			return r, err
		}
		// Where every copy of a key is kept, no row depends on another, so a
		// partition that is too large can be matched in several rounds. Otherwise
		// a hot key shrinks to one row.
		held, room = nil, j.TaskBytes
		if !last && j.Plan.Duplicates != keys.All {
			held = source.Kept()
			var kept int64
			for _, run := range held {
				kept += run.Size()
			}
			room = max(room-kept, kept/2) // the latter so that no key is copied again and again
		} else if err := t.probe(ctx, j, source, &r); err != nil || r.Partial {
			return r, err
		}
	}
	return r, nil
}

func (t *JoinTask) probe(ctx context.Context, j *Job, source *keys.Table, r *Result) error {
	j, stop := j.readingAhead(ctx, t.tableRefs())
	defer stop()
	for _, part := range t.Table {
		arrays, err := j.Exchange.Get(ctx, part.Ref)
		if err != nil {
			return err
		}
		batch, p := keys.FromArrays(arrays[0], arrays[1]), j.newProber(source, part.Zone, t.FanOut)
		p.ungrouped = true
		err = p.probe(ctx, &batch, &tableRows{offsets: unpack[uint32](arrays[3])}, roaring.New())
		if err := p.finish(ctx, err, r); err != nil || r.Partial {
			return err
		}
	}
	return ctx.Err()
}

// CollectTask merges the ungrouped lists that all partitions have for a zone, and
// cuts them by group.
type CollectTask struct {
	Number    int
	Ungrouped []exchange.Ref
}

// Run implements Task.
func (t *CollectTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	for rest := t.Ungrouped; len(rest) > 0; {
		n, rows := 0, 0
		for ; n < len(rest) && (n == 0 || int64((rows+int(rest[n].Rows))*pairBytes) <= j.TaskBytes/4); n++ {
			rows += int(rest[n].Rows)
		}
		pairs := make([]pair, 0, rows)
		if err := j.eachSegment(ctx, rest[:n], func(some []pair) { pairs = append(pairs, some...) }); err != nil {
			return r, err
		}
		lists, err := j.putLists(ctx, t.Number, sortByOffset(pairs))
		if err != nil {
			return r, err
		}
		r.Matches = append(r.Matches, lists...)
		rest = rest[n:]
	}
	return r, nil
}
