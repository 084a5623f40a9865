package arrowipc

import (
	"context"
	"encoding/binary"
	"io"
	"math"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
)

const (
	// largestCutBatch bounds the batches that are read side by side, each of which is whole in
	// memory. From a larger one on, the rest of a file is one split.
	largestCutBatch = 16 << 20
	// sharedTimes is how many times as large a split is, at the least, as the footer and the
	// dictionaries, which each split reads again.
	sharedTimes = 8

	endOfStream = StreamMagic + "\x00\x00\x00\x00"
)

// Cutting says how to cut a file.
type Cutting struct {
	// SplitBytes is about the size of a split, once it is decompressed.
	SplitBytes int64
	// Remote leaves a stream whole, since finding each batch would be a request.
	Remote bool
}

// File is the layout of a file or a stream, as one split or more. It is safe for concurrent use.
type File struct {
	schema   *arrow.Schema
	size     int64
	isStream bool
	// shared is the size of what each split needs beside its batches. In a stream that is
	// all before the first batch.
	shared int64
	// batches is the messages of the record batches, as far as they are known.
	batches []block
	// starts has the first batch of each split. The last split goes on to the end.
	starts []int
}

// Open reads the schema of a file or a stream, and cuts it.
func Open(ctx context.Context, r store.File, cutting Cutting) (_ *File, err error) {
	f := &File{size: r.Size(), starts: []int{0}}
	f.isStream, err = startsAsStream(r, f.size)
	if err != nil {
		return nil, err
	}
	whole, err := NewReader(r, f.size)
	if err != nil {
		return nil, err
	}
	f.schema = whole.Schema()
	frames := newFraming(r, f.size)
	switch {
	case !f.isStream:
		f.batches, f.shared, err = frames.footer()
	case !cutting.Remote:
		f.findBatches(ctx, frames)
	}
	if err != nil {
		return nil, damaged(err)
	}
	if len(f.batches) > 1 {
		f.cut(frames, cutting.SplitBytes)
	}
	if len(f.starts) == 1 {
		f.batches = nil
	}
	return f, ctx.Err()
}

// findBatches lists the batches of a stream up to the first other message that follows one.
// That is the end, a dictionary on which all later batches may depend, or damage, which the
// last split will report.
func (f *File) findBatches(ctx context.Context, frames framing) {
	for offset := int64(0); ctx.Err() == nil; {
		h, body, err := frames.headerAt(offset)
		if err != nil || h.bodySize < 0 || h.bodySize > f.size-body {
			return
		}
		end := body + h.bodySize
		switch {
		case h.kind == batchMessage:
			f.batches = append(f.batches, block{offset: offset, size: end - offset})
		case len(f.batches) > 0:
			return
		default:
			f.shared = end
		}
		offset = end
	}
}

func (f *File) cut(frames framing, splitBytes int64) {
	growth := frames.growth(f.batches[0])
	least := max(float64(splitBytes), sharedTimes*float64(f.shared))
	filled := 0.0
	for i, batch := range f.batches {
		if filled >= least {
			f.starts = append(f.starts, i)
			filled = 0
		}
		size := growth * float64(batch.size)
		if size > largestCutBatch {
			return
		}
		filled += size
	}
}

// growth returns how many times as large a batch gets by decompression. It is infinite if the
// batch is too large or cannot be read, so that the file is not cut.
func (f framing) growth(batch block) float64 {
	h, body, err := f.headerAt(batch.offset)
	if err != nil || batch.size <= 0 || batch.size > largestCutBatch {
		return math.Inf(1)
	}
	if len(h.compressed) > 0 {
		store.Expect(f.r, store.Range{Start: body, End: batch.offset + batch.size})
	}
	size := 0.0
	for _, buffer := range h.compressed {
		if buffer.size < 8 {
			continue
		}
		// A buffer starts with its size once decompressed, or -1 if it is stored as it is.
		prefix, err := f.read(body+buffer.offset, 8)
		if err != nil {
			return math.Inf(1)
		}
		size += float64(max(int64(binary.LittleEndian.Uint64(prefix)), buffer.size))
	}
	return max(1, size/float64(batch.size))
}

// Schema has plain types only.
func (f *File) Schema() *arrow.Schema { return f.schema }

// Splits is the number of splits, which is at least one.
func (f *File) Splits() int { return len(f.starts) }

// Extent returns the bytes that hold the batches of a split.
func (f *File) Extent(split int) store.Range {
	extent := store.Range{End: f.size}
	if split > 0 {
		extent.Start = f.batches[f.starts[split]].offset
	}
	if split+1 < len(f.starts) {
		extent.End = f.batches[f.starts[split+1]].offset
	}
	return extent
}

// Reader returns a reader of one split. r must have the content that Open saw.
func (f *File) Reader(r io.ReaderAt, split int) (*Reader, error) {
	extent, isLast := f.Extent(split), split+1 == len(f.starts)
	store.Expect(r, extent)
	if !f.isStream {
		end := math.MaxInt
		if !isLast {
			end = f.starts[split+1]
		}
		return newFileReader(r, f.size, f.starts[split], end)
	}
	var stream io.Reader = io.NewSectionReader(r, extent.Start, extent.End-extent.Start)
	if split > 0 {
		stream = io.MultiReader(io.NewSectionReader(r, 0, f.shared), stream)
	}
	if !isLast {
		stream = io.MultiReader(stream, strings.NewReader(endOfStream))
	}
	return NewStream(stream, f.size)
}

// RowsBefore counts the rows of the splits before one, by the headers of their batches.
func (f *File) RowsBefore(ctx context.Context, r io.ReaderAt, split int) (int64, error) {
	var rows atomic.Int64
	err := pool.Each(ctx, store.Requests(), f.batches[:f.starts[split]], func(_ context.Context, batch block) error {
		h, err := newFraming(r, f.size).listedAt(batch.offset, batchMessage)
		rows.Add(h.rows)
		return err
	})
	return rows.Load(), err
}
