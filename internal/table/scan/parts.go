package scan

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/table"
)

const (
	// partBatches is how many batches make a part. All of them can wait for their turn.
	partBatches = 2
	// fewRows is the size up to which a fragment is one part, whatever its rows weigh.
	fewRows = 1 << 10
)

// part is the rows of a fragment that one worker reads: those from next up to end.
type part struct {
	fragment  table.Fragment
	only      *roaring.Bitmap // nil for all rows
	next, end int64
}

// after returns the offset that follows the next n rows of a part.
func (p part) after(n int) int64 {
	if p.only == nil {
		return min(p.next+int64(n), p.end)
	}
	rank := uint64(n)
	if p.next > 0 {
		rank += p.only.Rank(uint32(p.next - 1))
	}
	if rank >= p.only.GetCardinality() {
		return p.end
	}
	offset, _ := p.only.Select(uint32(rank)) // the rank exists
	return min(int64(offset), p.end)
}

// reading is one run of a scan. A cursor that has read a part goes on to a later part
// of its fragment, and so keeps what it has decoded of pages and dictionaries.
type reading struct {
	*Scan
	mu   sync.Mutex
	idle []*cursor
}

// parts cuts fragments into parts, in table order.
func (r *reading) parts(ctx context.Context, offsets map[uint64]*roaring.Bitmap, fragments []table.Fragment) iter.Seq2[part, error] {
	return func(yield func(part, error) bool) {
		for _, f := range fragments {
			rest := part{fragment: f, only: offsets[f.ID], end: f.Rows}
			if rest.only != nil && rest.only.IsEmpty() {
				continue
			}
			rows, err := r.partRows(ctx, rest)
			if err != nil {
				yield(part{}, err)
				return
			}
			for rest.next < rest.end {
				p := rest
				p.end = rest.after(rows)
				if !yield(p, nil) {
					return
				}
				rest.next = p.end
			}
		}
	}
}

// partRows returns how many rows of a whole fragment make a part.
func (r *reading) partRows(ctx context.Context, whole part) (int, error) {
	// On an object store each cursor fetches ahead, into what would be the parts of others.
	if r.workers <= 1 || r.snapshot.Traits().Remote || whole.after(fewRows) == whole.end {
		return int(whole.end), nil
	}
	c, err := r.open(ctx, whole)
	if err != nil {
		return 0, err
	}
	rows := partBatches * c.pace.Rows
	r.setAside(c)
	return rows, nil
}

func (r *reading) read(ctx context.Context, p part, emit func(arrow.RecordBatch) error) (err error) {
	c := r.takeIdle(p)
	if c == nil {
		c, err = r.open(ctx, p)
		if err != nil {
			return err
		}
	}
	defer func() {
		if err == nil && c.next < c.fragment.Rows {
			r.setAside(c)
		} else {
			_ = c.reader.Close()
		}
	}()
	for c.next < c.end {
		batch, err := c.read(ctx)
		if batch != nil {
			err = emit(batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// takeIdle returns a cursor that can move forward to a part, or nil.
func (r *reading) takeIdle(p part) *cursor {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, c := range slices.Backward(r.idle) {
		if c.fragment.ID == p.fragment.ID && c.next <= p.next {
			r.idle = slices.Delete(r.idle, i, i+1)
			c.part = p
			return c
		}
	}
	return nil
}

// setAside keeps a cursor for another part, in place of the one that has waited longest.
func (r *reading) setAside(c *cursor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.idle = append(r.idle, c)
	if len(r.idle) > r.workers+1 {
		_ = r.idle[0].reader.Close()
		r.idle = slices.Delete(r.idle, 0, 1)
	}
}

func (r *reading) closeIdle() {
	for _, c := range r.idle {
		_ = c.reader.Close()
	}
}
