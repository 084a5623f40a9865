package exchange

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/store"
)

// Shared is one process's door to an exchange in a folder that all can reach.
// All that the process puts goes to one object with a fresh name, which others
// can read after Seal, each by the range that it needs.
type Shared struct {
	folder store.Store

	writing sync.Mutex
	object  uint64
	out     store.Writer
	written counter
	buffer  *bufio.Writer

	reading sync.Mutex
	files   map[uint64]store.File
}

// NewShared returns the exchange in a folder.
func NewShared(folder store.Store) *Shared {
	return &Shared{folder: folder, files: map[uint64]store.File{}}
}

func objectName(object uint64) string { return fmt.Sprintf("%016x", object) }

// Put implements Exchange.
func (s *Shared) Put(ctx context.Context, columns []arrow.Array) (ref Ref, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.out == nil {
		// The object outlives the task that happens to start it.
		s.object = rand.Uint64() | 1
		s.out, err = s.folder.Create(context.WithoutCancel(ctx), objectName(s.object))
		if err != nil {
			return ref, err
		}
		s.written = counter{Writer: s.out}
		s.buffer = bufio.NewWriterSize(&s.written, 256<<10)
	}
	position := func() int64 { return s.written.size + int64(s.buffer.Buffered()) }
	ref = Ref{Object: s.object, Offset: position(), Rows: int32(columns[0].Len())}
	err = encode(s.buffer, columns)
	ref.Bytes = position() - ref.Offset
	return ref, err
}

// Seal makes what was put readable.
func (s *Shared) Seal() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.out == nil {
		return nil
	}
	err := s.buffer.Flush()
	if err == nil {
		err = s.out.Close()
	}
	s.out.Abort()
	s.out = nil
	return err
}

// Get implements Exchange.
func (s *Shared) Get(ctx context.Context, ref Ref) (columns []arrow.Array, err error) {
	f, err := s.open(ctx, ref.Object)
	if err == nil {
		store.Expect(f, store.Range{Start: ref.Offset, End: ref.Offset + ref.Bytes})
		columns, err = decode(f, ref)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read what another task wrote to %s: %w", s.folder.Path(objectName(ref.Object)), err)
	}
	return columns, nil
}

// openFiles bounds the objects that are kept open.
const openFiles = 512

func (s *Shared) open(ctx context.Context, object uint64) (f store.File, err error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	f = s.files[object]
	if f != nil {
		return f, nil
	}
	if len(s.files) >= openFiles {
		clear(s.files) // one may still be in use, so the collector closes them
	}
	f, err = s.folder.Open(context.WithoutCancel(ctx), objectName(object), 0)
	if err == nil {
		s.files[object] = f
	}
	return f, err
}

// Drop implements Exchange. Objects stay until their folder is removed.
func (*Shared) Drop(...Ref) {}

// Close implements Exchange. It discards what is not sealed.
func (s *Shared) Close() (err error) {
	if s.out != nil {
		s.out.Abort()
	}
	for _, f := range s.files {
		err = cmp.Or(err, f.Close())
	}
	clear(s.files)
	return err
}
