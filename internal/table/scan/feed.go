package scan

import (
	"context"
	"fmt"
	"iter"
	"sync"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/table"
)

// Source makes the newest version of a table a source.
func Source(t table.Table) feed.Handle {
	open := func(wrap store.Wrapper) feed.Opener { return Opener(t.With(wrap), 0) }
	storage, refusal := t.PortableStorage()
	return feed.NewHandle(open, &feed.Recipe{Paths: []string{t.PortableLocation()}, Storage: storage, Refusal: refusal})
}

// Opener makes a version of a table a source, or the newest for 0.
func Opener(t table.Table, version uint64) feed.Opener {
	return func(ctx context.Context, _ feed.Hint) (_ feed.Feed, err error) {
		f := tableFeed{table: t, fixed: version > 0}
		if f.fixed {
			f.snapshot, err = t.Snapshot(ctx, version)
		} else {
			f.snapshot, err = t.Latest(ctx)
		}
		if err != nil {
			return nil, err
		}
		f.identity = sync.OnceValue(func() feed.Identity { return identityOf(f.snapshot, f.Schema().NumFields()) })
		return f, nil
	}
}

// tableFeed is a table as a source, with a split for each fragment.
type tableFeed struct {
	table    table.Table
	snapshot table.Snapshot
	// fixed says that the user chose the version, so that later commits do not change the source.
	fixed bool
	// identity is computed once, since it is asked for with each split and reads the whole manifest.
	identity func() feed.Identity
}

func (f tableFeed) Schema() *arrow.Schema { return f.snapshot.Schema() }
func (f tableFeed) Gaps() []feed.Gap      { return nil }
func (f tableFeed) Splits() int           { return len(f.snapshot.Fragments()) }
func (f tableFeed) Close() error          { return nil }

func (f tableFeed) Read(ctx context.Context, split int, columns []int, limit feed.ReadLimit) iter.Seq2[arrow.RecordBatch, error] {
	return f.scan(columns, limit).Fragments(ctx, f.snapshot.Fragments()[split])
}

func (f tableFeed) scan(columns []int, limit feed.ReadLimit) *Scan {
	snapshot := f.snapshot
	if limit.Blobs.Access != nil {
		snapshot = table.WithBlobs(snapshot, limit.Blobs.Access.ForSource())
	}
	return Of(snapshot, columns).ByReference(limit.Blobs.Columns)
}

var _ feed.Rereader = tableFeed{}

// Rereading is slow, since each pass reads the deletions again, or merges the keys of a sorted table.
func (f tableFeed) Rereading() feed.Rereading { return feed.SlowRereading }

func (f tableFeed) ReadFrom(ctx context.Context, split int, first int64, columns []int, limit feed.ReadLimit) iter.Seq2[arrow.RecordBatch, error] {
	if first == 0 {
		return f.Read(ctx, split, columns, limit)
	}
	return func(yield func(arrow.RecordBatch, error) bool) {
		fragment := f.snapshot.Fragments()[split]
		offsets, err := f.liveFrom(ctx, fragment, first)
		if err != nil {
			yield(nil, err)
			return
		}
		f.scan(columns, limit).At(ctx, map[uint64]*roaring.Bitmap{fragment.ID: offsets}, fragment)(yield)
	}
}

// liveFrom returns the offsets of a fragment's live rows, without so many at its start.
func (f tableFeed) liveFrom(ctx context.Context, fragment table.Fragment, first int64) (*roaring.Bitmap, error) {
	reader, err := f.snapshot.Open(ctx, fragment.ID)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	deleted, err := reader.Deleted()
	if err != nil {
		return nil, err
	}
	live := roaring.Flip(deleted, 0, uint64(fragment.Rows))
	start, err := live.Select(uint32(first))
	live.RemoveRange(0, uint64(start))
	return live, err
}

func (f tableFeed) Locate(split int, row int64) string {
	fragments, err := table.CountedFragments(context.Background(), f.snapshot)
	if err != nil {
		return f.table.Location()
	}
	row += table.LiveRows(fragments[:split])
	return fmt.Sprintf("%s row %d", f.table.Location(), row+1)
}

func (f tableFeed) Provenance() feed.Provenance {
	if f.fixed {
		return feed.Provenance{}
	}
	return feed.Provenance{Tables: []feed.TableVersion{{Address: f.table.Address(), Version: f.snapshot.Version()}}}
}

var _ feed.Counted = tableFeed{}

func (f tableFeed) SplitRows(split int) int64 {
	return table.LiveRows(f.snapshot.Fragments()[split : split+1])
}

var _ feed.Versioned = tableFeed{}

func (f tableFeed) Location() string { return f.table.PortableLocation() }

func (f tableFeed) Identity() feed.Identity { return f.identity() }

func (f tableFeed) At(ctx context.Context, version feed.Identity) (_ feed.Feed, err error) {
	if version.Number != f.snapshot.Version() {
		f.snapshot, err = f.table.Snapshot(ctx, version.Number)
		if err != nil {
			return nil, err
		}
	}
	if identityOf(f.snapshot, version.Columns) != version {
		return nil, store.ChangedError(f.table.Location())
	}
	f.identity = func() feed.Identity { return version }
	return f, nil
}

// identityOf covers no more than so many columns.
func identityOf(s table.Snapshot, columns int) feed.Identity {
	fields := s.Schema().Fields()
	fields = fields[:min(columns, len(fields))]
	return feed.Identity{Number: s.Version(), HeadDigest: s.Head().Digest(), Columns: len(fields), ColumnsDigest: table.DigestOfColumns(fields)}
}
