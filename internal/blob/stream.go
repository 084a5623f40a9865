package blob

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"sync"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/base/poison"
	"github.com/lakegraft/graft/internal/base/pool"
	"github.com/lakegraft/graft/internal/store"
)

// Object is a file that holds payloads.
type Object struct {
	Folder *Folder
	Name   string
	// ingested says that it is the user's and no table's. It must then have size bytes.
	ingested bool
	size     int64
}

// Path names the object in a message.
func (o *Object) Path() string { return o.Folder.store.Path(o.Name) }

// Stat returns the size of the object.
func (o *Object) Stat(ctx context.Context) (int64, error) {
	info, err := o.Folder.store.Stat(ctx, o.Name)
	return info.Size, o.explain(err)
}

// ErrShort is the error of an object of a table that lacks the end of a payload.
func (o *Object) ErrShort(size, end int64) error {
	return fault.Damaged("%s has %d bytes, but a blob in it ends at byte %d; restore it from a backup", o.Path(), size, end)
}

func (o *Object) explain(err error) error {
	switch {
	case !errors.Is(err, fs.ErrNotExist):
		return err
	case o.ingested:
		return fault.Input("%s does not exist; correct the URI in the source", o.Path())
	}
	return fault.Damaged("%s is missing; unless a cleanup has just removed this version, restore it from a backup", o.Path())
}

// Range is a payload in an object.
type Range struct {
	Object         *Object
	Position, Size int64
}

// Chunk is a part of one of the ranges that are streamed.
type Chunk struct {
	Index  int   // of the range
	Offset int64 // within the range
	Data   []byte
}

const (
	// pieceBytes is the most that one read fetches.
	pieceBytes = 1 << 20
	// gapBytes is the most that is read between two payloads to save a read.
	gapBytes = 16 << 10
	// mostReaders bounds the requests of one stream to an object store.
	mostReaders = 32
)

var pieceBuffers = sync.Pool{New: func() any { return new([pieceBytes]byte) }}

// piece is one read. It covers parts of the ranges from first to last.
type piece struct {
	object      *Object
	start, end  int64
	first, last int
	buffer      *[pieceBytes]byte
}

// Stream passes the bytes of ranges to visit, in their order and in chunks that last until
// it returns. No range may be empty. It reads ahead, but holds only a few megabytes.
func Stream(ctx context.Context, ranges []Range, visit func(Chunk) error) error {
	reading := pool.Ordered[piece, piece]{Workers: readersFor(ranges), Work: readPiece}
	for p, err := range reading.Run(ctx, pieces(ranges)) {
		for i := p.first; i <= p.last && err == nil; i++ {
			r := ranges[i]
			start, end := max(r.Position, p.start), min(r.Position+r.Size, p.end)
			err = visit(Chunk{Index: i, Offset: start - r.Position, Data: p.buffer[start-p.start : end-p.start]})
		}
		if err != nil {
			return err
		}
		poison.Fill(p.buffer[:p.end-p.start])
		pieceBuffers.Put(p.buffer)
	}
	return nil
}

// readersFor returns how many pieces are read at once.
func readersFor(ranges []Range) int {
	const local = 2
	for i, r := range ranges {
		if (i == 0 || r.Object != ranges[i-1].Object) && store.IsRemote(r.Object.Folder.store) {
			// Several tasks may stream at once.
			return int(min(max(store.CurrentLimits().ReadBytes/4/pieceBytes, local), mostReaders))
		}
	}
	return local
}

// pieces joins neighbours in an object, and cuts what is large.
func pieces(ranges []Range) iter.Seq2[piece, error] {
	return func(yield func(piece, error) bool) {
		var p piece
		for i, r := range ranges {
			for start, end := r.Position, r.Position+r.Size; start < end; start = p.end {
				joins := r.Object == p.object && start >= p.end && start-p.end <= gapBytes && start-p.start < pieceBytes
				if !joins {
					if p.object != nil && !yield(p, nil) {
						return
					}
					p = piece{object: r.Object, start: start, first: i}
				}
				p.end = p.start + min(end-p.start, pieceBytes)
				p.last = i
			}
		}
		if p.object != nil {
			yield(p, nil)
		}
	}
}

// readPiece opens the object anew, which costs little beside the read and keeps no file open.
func readPiece(ctx context.Context, p piece, emit func(piece) error) error {
	o := p.object
	f, err := o.Folder.store.Open(ctx, o.Name, o.size)
	if err != nil {
		return o.explain(err)
	}
	defer f.Close()
	if o.ingested && f.Size() != o.size {
		return fault.Input("%s changed while it was being copied; run the command again", o.Path())
	}
	if f.Size() < p.end {
		return o.ErrShort(f.Size(), p.end)
	}
	p.buffer = pieceBuffers.Get().(*[pieceBytes]byte)
	size := p.end - p.start
	if _, err := io.ReadFull(io.NewSectionReader(f, p.start, size), p.buffer[:size]); err != nil {
		return fault.Wrap(o.Path(), o.explain(err))
	}
	return emit(p)
}
