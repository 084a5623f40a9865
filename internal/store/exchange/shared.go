package exchange

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/store"
)

// Shared is one process's door to an exchange in a folder that all can reach.
// All that the process puts goes to one object with a fresh name, which others
// can read after Seal, each by the range that it needs.
type Shared struct {
	folder store.Store
	remote bool

	writing sync.Mutex
	object  uint64
	out     store.Writer
	written counter
	buffer  *bufio.Writer
}

// NewShared returns the exchange in a folder.
func NewShared(folder store.Store) *Shared {
	return &Shared{folder: folder, remote: store.IsRemote(folder)}
}

// nameOf spreads the objects of an object store over 256 prefixes, since S3 limits the requests
// under each. A disk has no such limit, and there an aborted object would leave an empty folder.
func (s *Shared) nameOf(object uint64) string {
	name := fmt.Sprintf("%016x", object)
	if s.remote {
		return name[:2] + "/" + name[2:]
	}
	return name
}

// Put implements Exchange.
func (s *Shared) Put(ctx context.Context, columns []arrow.Array) (ref Ref, err error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.out == nil {
		// The object outlives the task that happens to start it.
		s.object = rand.Uint64() | 1
		s.out, err = s.folder.Create(context.WithoutCancel(ctx), s.nameOf(s.object))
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

// Get implements Exchange. It takes one request. See ReadAhead for reading many pieces.
func (s *Shared) Get(ctx context.Context, ref Ref) ([]arrow.Array, error) {
	pieces, err := s.read(ctx, []Ref{ref})
	if err != nil {
		return nil, err
	}
	return pieces[0], nil
}

// read returns pieces that ascend in one object. It takes one request.
func (s *Shared) read(ctx context.Context, refs []Ref) (pieces [][]arrow.Array, err error) {
	first, last := refs[0], refs[len(refs)-1]
	if first.Object == 0 {
		return nil, errors.New("internal error, please report it: a task asked the exchange for a piece that it was not given")
	}
	name := s.nameOf(first.Object)
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot read what another task wrote to %s: %w", s.folder.Path(name), err)
		}
	}()
	file, err := s.folder.Open(ctx, name, store.Exact)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if len(refs) == 1 && !s.remote && first.Bytes > nearBytes { // which saves a copy
		columns, err := decode(file, first)
		return [][]arrow.Array{columns}, err
	}
	data := column.Allocate(int(last.Offset + last.Bytes - first.Offset))
	if n, err := file.ReadAt(data, first.Offset); n < len(data) {
		return nil, err
	}
	fetched := bytes.NewReader(data)
	pieces = make([][]arrow.Array, len(refs))
	for i, ref := range refs {
		ref.Offset -= first.Offset
		pieces[i], err = decode(fetched, ref)
		if err != nil {
			return nil, err
		}
	}
	return pieces, nil
}

// Drop implements Exchange. Objects stay until their folder is removed.
func (*Shared) Drop(...Ref) {}

// Close implements Exchange. It discards what is not sealed.
func (s *Shared) Close() error {
	if s.out != nil {
		s.out.Abort()
	}
	return nil
}
