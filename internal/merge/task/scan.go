package task

import (
	"context"
	"errors"
	"runtime"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/sql/expr"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/prefetch"
)

// ScanTask reads the keys of one zone. With a single partition it probes them,
// and otherwise it partitions them for the JoinTasks.
type ScanTask struct {
	Number int
	Zone   Zone
	// Candidates has an entry for each fragment that is pruned or that an index covers,
	// naming the only rows whose keys are read there.
	Candidates map[uint64][]exchange.Ref
	// Within, if set, holds pairs that name the only rows whose keys are read.
	Within []exchange.Ref
	// FanOut bounds the matches, as a multiple of the rows on both sides. A task that
	// reaches it stops, with a Partial result.
	FanOut int64
	// Likely are table columns that later steps may read.
	Likely []int
}

// keyVisitor takes the keys of some rows, of which those in deleted do not count.
type keyVisitor func(b *keys.Batch, rows *tableRows, deleted *roaring.Bitmap) error

// Run implements Task.
func (t *ScanTask) Run(ctx context.Context, j *Job) (r Result, err error) {
	if j.Partitions > 1 {
		return t.partition(ctx, j)
	}
	source, err := j.allSourceKeys(ctx)
	if err != nil {
		return r, err
	}
	p := j.newProber(source, t.Number, t.FanOut)
	for _, span := range t.Zone {
		if _, covered := t.Candidates[span.Fragment]; !covered && t.Within == nil {
			p.unseen += span.End - span.Start
		}
	}
	err = t.scan(ctx, j, func(b *keys.Batch, rows *tableRows, deleted *roaring.Bitmap) error {
		return p.probe(ctx, b, rows, deleted)
	})
	err = p.finish(ctx, err, &r)
	return r, err
}

// partition partitions the zone's keys, in several rounds if they are large.
func (t *ScanTask) partition(ctx context.Context, j *Job) (r Result, err error) {
	d := newPartitioner(j.Partitions)
	flush := func() error {
		refs, err := d.put(ctx, j)
		r.TableKeys = append(r.TableKeys, refs)
		d = newPartitioner(j.Partitions)
		return err
	}
	err = t.scan(ctx, j, func(b *keys.Batch, rows *tableRows, deleted *roaring.Bitmap) error {
		d.addTable(b, rows, deleted)
		if d.size > j.TaskBytes/2 {
			return flush()
		}
		return nil
	})
	if err == nil {
		err = flush()
	}
	return r, err
}

func (t *ScanTask) scan(ctx context.Context, j *Job, visit keyVisitor) error {
	encoder := keys.NewEncoder(j.Plan.KeyParts(), j.Seed)
	return t.eachSpan(ctx, j, func(span Span, only *roaring.Bitmap) error {
		return j.scanSpan(ctx, span, t.read(j, span, only), encoder, visit)
	})
}

// eachSpan visits the spans that have keys to read, with the only rows of those, or nil for all.
func (t *ScanTask) eachSpan(ctx context.Context, j *Job, visit func(Span, *roaring.Bitmap) error) error {
	within, err := j.collectOffsets(ctx, t.Within)
	var candidates []exchange.Ref
	for _, span := range t.Zone {
		candidates = append(candidates, t.Candidates[span.Fragment]...)
	}
	j, stop := j.readingAhead(ctx, candidates)
	defer stop()
	for i := 0; i < len(t.Zone) && err == nil; i++ {
		var only *roaring.Bitmap
		if refs, covered := t.Candidates[t.Zone[i].Fragment]; covered {
			only, err = j.candidates(ctx, t.Zone[i], refs)
		} else if t.Within != nil {
			only = t.Zone[i].cut(within)
		}
		if err == nil && (only == nil || !only.IsEmpty()) {
			err = visit(t.Zone[i], only)
		}
	}
	return err
}

// scanSpan passes the keys of a span, or of only some of its rows, to visit, in
// memory that is then reused.
func (j *Job) scanSpan(ctx context.Context, span Span, read prefetch.Read, encoder *keys.Encoder, visit keyVisitor) error {
	reader, err := j.prefetcher.Open(ctx, j.Snapshot, read)
	if err != nil {
		return err
	}
	defer reader.Close()
	deleted, err := reader.Deleted()
	if err != nil {
		return err
	}
	var offsets []uint32
	total := int(span.End - span.Start)
	if only := read.Rows.Offsets; only != nil {
		offsets = roaring.AndNot(only, deleted).ToArray()
		total = len(offsets)
	}
	reader.Limit(column.BatchLimit)
	pace := column.NewPace(min(j.BatchRows, 8192)) // so that a batch stays in cache
	for done := 0; done < total; {
		if err := ctx.Err(); err != nil {
			return err
		}
		n := min(pace.Rows, total-done)
		rows := &tableRows{reader: reader, shift: span.Shift, start: span.Start + int64(done), n: n}
		if offsets != nil {
			rows.offsets = offsets[done : done+n]
		}
		batch, err := j.encodeTableKeys(encoder, rows)
		if pace.Again(err, n) {
			continue
		}
		if err != nil {
			return err
		}
		if err := visit(&batch, rows, deleted); err != nil {
			return err
		}
		done += n
		// A writer that runs beside this task needs a core only briefly, but at once, or its
		// disk is idle. Go would make it wait for up to 10 ms.
		runtime.Gosched()
	}
	return nil
}

func (j *Job) encodeTableKeys(encoder *keys.Encoder, rows *tableRows) (keys.Batch, error) {
	columns := make([]arrow.Array, len(j.Plan.Keys))
	for i, key := range j.Plan.Keys {
		var err error
		columns[i], err = key.Target.Eval(rows)
		if failure, ok := errors.AsType[*expr.RowError](err); ok {
			return j.encodeLiveKeys(encoder, rows, failure)
		}
		if err != nil {
			return keys.Batch{}, err
		}
	}
	return encoder.Encode(columns)
}

// encodeLiveKeys tries again without deleted rows, whose values must not fail a
// key that is an expression.
func (j *Job) encodeLiveKeys(encoder *keys.Encoder, rows *tableRows, failure *expr.RowError) (keys.Batch, error) {
	deleted, err := rows.reader.Deleted()
	if err != nil {
		return keys.Batch{}, err
	}
	if offset := rows.offset(uint32(failure.Row)); !deleted.Contains(offset) {
		return keys.Batch{}, table.Blame(rows.reader, offset, failure.Err)
	}
	live := []uint32{}
	for row := range uint32(rows.n) {
		if !deleted.Contains(rows.offset(row)) {
			live = append(live, rows.offset(row))
		}
	}
	*rows = tableRows{reader: rows.reader, shift: rows.shift, offsets: live, n: len(live)}
	return j.encodeTableKeys(encoder, rows)
}

// tableRows is rows of a fragment as expr.Rows: those at offsets, or else n
// from start. Its columns last until the reader's next use.
type tableRows struct {
	reader  table.Reader
	shift   uint32 // as in Span
	start   int64
	n       int
	offsets []uint32
	loaded  map[int]arrow.Array
}

func (t *tableRows) Len() int { return t.n }

// IsDivisible implements expr.Divisible.
func (t *tableRows) IsDivisible() bool { return true }

func (t *tableRows) offset(row uint32) uint32 {
	if t.offsets != nil {
		return t.offsets[row]
	}
	return uint32(t.start) + row
}

func (t *tableRows) Column(ref expr.Ref) (a arrow.Array, err error) {
	a = t.loaded[ref.Index]
	if a != nil {
		return a, nil
	}
	if t.offsets != nil {
		a, err = t.reader.Take(ref.Index, t.offsets)
	} else {
		a, err = t.reader.Peek(ref.Index, t.start, t.n)
	}
	if t.loaded == nil {
		t.loaded = map[int]arrow.Array{}
	}
	t.loaded[ref.Index] = a
	return a, err
}
