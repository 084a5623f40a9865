package prefetch

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// Open is snapshot.Open for a Read, which p need not have been told of. The fetching
// keeps ahead of the reader, and goes on to later reads when it is closed.
func (p *Prefetcher) Open(ctx context.Context, snapshot table.Snapshot, read Read) (table.Reader, error) {
	reader, err := snapshot.Open(ctx, read.Fragment)
	if p == nil || err != nil {
		return reader, err
	}
	var f *fetch
	p.update(func() {
		at := place{read.Fragment, read.Rows.Start}
		f = p.fetches[at]
		if f == nil || f.wanted {
			f = &fetch{}
			p.fetches[at] = f
			p.spawn(func() { p.run(f, read) })
		}
		f.wanted = true
	})
	// Otherwise the reader's small requests would cut up the large ones.
	p.await(f, func() bool { return f.asked }, nil)
	return &followedReader{reader, p, f}, nil
}

// followedReader tells a Prefetcher how far it is.
type followedReader struct {
	table.Reader
	prefetcher *Prefetcher
	fetch      *fetch
}

// reach returns once the rows from start up to end have been asked for.
func (r *followedReader) reach(start, end int64) {
	p, f := r.prefetcher, r.fetch
	p.mu.Lock()
	f.start = start
	f.end = max(f.end, end)
	asked := f.end <= f.nextStep
	p.mu.Unlock()
	if !asked {
		p.changed.Broadcast()
		p.await(f, func() bool { return f.end <= f.nextStep }, nil)
	}
}

func (r *followedReader) Read(column int, start int64, n int) (arrow.Array, error) {
	r.reach(start, start+int64(n))
	return r.Reader.Read(column, start, n)
}

func (r *followedReader) Peek(column int, start int64, n int) (arrow.Array, error) {
	r.reach(start, start+int64(n))
	return r.Reader.Peek(column, start, n)
}

func (r *followedReader) Take(column int, offsets []uint32) (arrow.Array, error) {
	if len(offsets) > 0 {
		// Scattered rows may span more than the cache holds, so only dense ones are asked for at once.
		first, last := int64(offsets[0]), int64(offsets[len(offsets)-1])
		r.reach(first, min(last+1, first+2*int64(len(offsets))))
	}
	return r.Reader.Take(column, offsets)
}

func (r *followedReader) Close() error {
	p, f := r.prefetcher, r.fetch
	p.update(func() {
		p.opened -= f.opened
		p.reserved -= f.reserved
		f.opened = 0
		f.reserved = 0
		f.closed = true
	})
	return r.Reader.Close()
}

// Footers begins to open the files of some columns, and the deletions, in as many of the
// fragments of a remote table as there is room for.
func Footers(ctx context.Context, snapshot table.Snapshot, fragments []table.Fragment, columns []int) (wait func()) {
	if !snapshot.Traits().Remote {
		return func() {}
	}
	var needs []store.Need
	room := window() / 3
	for i := 0; i < len(fragments) && room > 0; i++ {
		reader, err := snapshot.Open(ctx, fragments[i].ID)
		if err != nil {
			break
		}
		openings := reader.Openings(columns)
		_ = reader.Close()
		needs = append(needs, openings...)
		room -= store.TotalBytes(openings)
	}
	return store.Prefetch(ctx, needs)
}

// Columns fetches some rows of some columns side by side, for a reader that is about to
// read one after another. It must stay open until wait has returned.
func Columns(ctx context.Context, reader table.Reader, columns []int, rows store.Selection) (wait func()) {
	needs, _ := store.Earliest(needsOf(reader, Read{Columns: columns, Rows: rows}), window())
	return store.Prefetch(ctx, needs)
}
