package files

import (
	"context"
	"fmt"
	"iter"
	"runtime"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/arrowipc"
	"github.com/lakegraft/graft/internal/fileformat/parquet"
	"github.com/lakegraft/graft/internal/store"
)

type batches = iter.Seq2[arrow.RecordBatch, error]

func failure(err error) batches {
	return func(yield func(arrow.RecordBatch, error) bool) { yield(nil, err) }
}

// read keeps the file open for as long as its batches are being drawn.
func (in input) read(ctx context.Context, start func(store.File) batches) batches {
	return func(yield func(arrow.RecordBatch, error) bool) {
		f, err := in.open(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		defer f.Close()
		start(f)(func(batch arrow.RecordBatch, err error) bool { return yield(batch, fault.Wrap(in.name, err)) })
	}
}

type parquetFeed struct {
	input
	file      *parquet.File
	splits    []parquet.Split
	allSplits func() int // of the whole source
	// nanoLeaves are the INT96 leaves that are read as nanoseconds.
	nanoLeaves []int
	large      bool // see worthRereading
}

// openParquet reads a footer. last is the footer that was last read for the source.
func openParquet(ctx context.Context, in input, last *atomic.Pointer[parquet.File], allSplits func() int) (feed.Feed, error) {
	f, err := in.open(ctx)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	p := &parquetFeed{input: in, allSplits: allSplits}
	if err := p.readFooter(ctx, f); err != nil {
		return nil, fault.Wrap(in.name, err)
	}
	if other := last.Load(); other != nil {
		p.file.ShareSchema(other)
	}
	last.Store(p.file)
	p.splits = p.file.Splits()
	p.large = in.pin != nil && worthRereading(f.Size(), len(p.splits), in.pin.isRemote())
	return p, nil
}

func (p *parquetFeed) readFooter(ctx context.Context, f store.File) (err error) {
	if p.settled != nil {
		p.nanoLeaves = p.settled.NanoLeaves
	} else {
		p.file, err = parquet.Open(f, f.Size())
		if err != nil {
			return err
		}
		p.nanoLeaves, err = p.file.FindNanos(ctx, f)
		if err != nil || len(p.nanoLeaves) == 0 {
			return err
		}
	}
	p.file, err = parquet.Open(f, f.Size(), p.nanoLeaves...)
	return err
}

func (p *parquetFeed) Schema() *arrow.Schema { return p.file.Schema() }
func (p *parquetFeed) Gaps() []feed.Gap      { return nil }
func (p *parquetFeed) Splits() int           { return len(p.splits) }
func (p *parquetFeed) Close() error          { return nil }

func (p *parquetFeed) Locate(split int, row int64) string {
	return fmt.Sprintf("%s row %d", p.name, p.splits[split].FirstRow+row+1)
}

func (p *parquetFeed) Read(ctx context.Context, split int, columns []int, limit feed.ReadLimit) batches {
	return p.readSplit(ctx, p.splits[split], columns, limit)
}

func (p *parquetFeed) readSplit(ctx context.Context, split parquet.Split, columns []int, limit feed.ReadLimit) batches {
	// The cores that splits cannot keep busy go to columns.
	workers := (runtime.GOMAXPROCS(0) + p.allSplits() - 1) / p.allSplits()
	return p.read(ctx, func(f store.File) batches { return p.file.Read(ctx, f, split, columns, workers, limit) })
}

type arrowFeed struct {
	input
	file *arrowipc.File
	// opened is the context of Open, for Locate, which is given none.
	opened context.Context
}

func openArrow(ctx context.Context, in input, options Options) (feed.Feed, error) {
	f, err := in.open(ctx)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	file, err := arrowipc.Open(ctx, f, arrowipc.Cutting{SplitBytes: options.Text.SplitSize(f.Size()), Remote: in.isRemote()})
	if err != nil {
		return nil, fault.Wrap(in.name, err)
	}
	return &arrowFeed{input: in, file: file, opened: ctx}, nil
}

func (a *arrowFeed) Schema() *arrow.Schema { return a.file.Schema() }
func (a *arrowFeed) Gaps() []feed.Gap      { return nil }
func (a *arrowFeed) Splits() int           { return a.file.Splits() }
func (a *arrowFeed) Close() error          { return nil }

func (a *arrowFeed) Locate(split int, row int64) string {
	before, err := a.rowsBefore(split)
	if err != nil { // the caller is already reporting an error
		return fmt.Sprintf("%s row %d after byte %d", a.name, row+1, a.file.Extent(split).Start)
	}
	return fmt.Sprintf("%s row %d", a.name, before+row+1)
}

func (a *arrowFeed) rowsBefore(split int) (int64, error) {
	if split == 0 {
		return 0, nil
	}
	f, err := a.open(a.opened)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return a.file.RowsBefore(a.opened, f, split)
}

func (a *arrowFeed) Read(ctx context.Context, split int, columns []int, limit feed.ReadLimit) batches {
	return a.read(ctx, func(f store.File) batches {
		r, err := a.file.Reader(f, split)
		if err != nil {
			return failure(err)
		}
		r.Check(limit.Blobs.CheckBatch)
		return r.Read(ctx, columns)
	})
}

// onceFeed is a source that cannot be read again.
type onceFeed struct {
	name   string
	schema *arrow.Schema
	read   func(context.Context, []int) batches
	watch  func(context.Context) (stop func() bool) // may be nil
	stream *arrowipc.Reader                         // behind read, or nil
	used   atomic.Bool
}

// OpenReader returns the Feed of r, which stays the caller's to release.
func OpenReader(r array.RecordReader) feed.Feed {
	read := func(ctx context.Context, columns []int) batches { return arrowipc.Import(ctx, r, columns) }
	return &onceFeed{name: "source", schema: column.PlainSchema(r.Schema()), read: read}
}

func (o *onceFeed) Schema() *arrow.Schema          { return o.schema }
func (o *onceFeed) Gaps() []feed.Gap               { return nil }
func (o *onceFeed) Splits() int                    { return 1 }
func (o *onceFeed) Close() error                   { return nil }
func (o *onceFeed) Locate(_ int, row int64) string { return fmt.Sprintf("%s row %d", o.name, row+1) }

func (o *onceFeed) Read(ctx context.Context, _ int, columns []int, limit feed.ReadLimit) batches {
	return func(yield func(arrow.RecordBatch, error) bool) {
		if o.used.Swap(true) {
			yield(nil, fault.Input("%s %w", o.name, feed.ErrConsumed))
			return
		}
		if o.watch != nil {
			defer o.watch(ctx)()
		}
		if o.stream != nil {
			o.stream.Check(limit.Blobs.CheckBatch)
		}
		o.read(ctx, columns)(func(batch arrow.RecordBatch, err error) bool { return yield(batch, fault.Wrap(o.name, err)) })
	}
}
