package exchange

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
)

// Local is the exchange of one process. It keeps arrays in memory until its
// budget is spent, and appends the rest to files that have no name and so
// cannot outlive the process.
type Local struct {
	dir    string
	budget int64

	mu     sync.Mutex
	free   int64
	nextID uint64
	held   map[uint64][]arrow.Array
	files  map[uint64]*spillFile
	idle   []*spillFile // those that nobody is appending to
}

// NewLocal returns an exchange that holds up to budget bytes in memory and
// spills to dir, or to the system's temporary folder if that is empty.
func NewLocal(budget int64, dir string) *Local {
	return &Local{dir: dir, budget: budget, free: budget, held: map[uint64][]arrow.Array{}, files: map[uint64]*spillFile{}}
}

// arrayOverhead is roughly what the headers of one array take.
const arrayOverhead = 400

// Put implements Exchange.
func (l *Local) Put(ctx context.Context, columns []arrow.Array) (Ref, error) {
	if err := ctx.Err(); err != nil {
		return Ref{}, err
	}
	ref := Ref{Rows: int32(columns[0].Len())}
	for _, a := range columns {
		ref.Bytes += column.Size(a) + arrayOverhead
	}
	l.mu.Lock()
	if ref.Bytes <= l.free {
		defer l.mu.Unlock()
		l.free -= ref.Bytes
		l.nextID++
		ref.Object, ref.Resident = l.nextID, true
		l.held[ref.Object] = columns
		return ref, nil
	}
	f, err := l.takeFile()
	l.mu.Unlock()
	if err == nil {
		ref.Object, ref.Offset = f.id, f.written.size
		err = cmp.Or(encode(f.buffer, columns), f.buffer.Flush())
		ref.Bytes = f.written.size - ref.Offset
		l.mu.Lock()
		l.idle = append(l.idle, f)
		l.mu.Unlock()
	}
	if err != nil {
		return Ref{}, fmt.Errorf(fault.Spell("cannot spill to the temporary folder: %w; free space there, choose another with --temp-dir, or raise --memory"), err)
	}
	return ref, nil
}

func (l *Local) takeFile() (*spillFile, error) {
	if n := len(l.idle) - 1; n >= 0 {
		f := l.idle[n]
		l.idle = l.idle[:n]
		return f, nil
	}
	file, err := CreateUnnamed(l.dir)
	if err != nil {
		return nil, err
	}
	l.nextID++
	f := &spillFile{id: l.nextID, file: file, written: counter{Writer: file}}
	f.buffer = bufio.NewWriterSize(&f.written, 64<<10)
	l.files[f.id] = f
	return f, nil
}

// Get implements Exchange.
func (l *Local) Get(ctx context.Context, ref Ref) ([]arrow.Array, error) {
	if err := ctx.Err(); err != nil { // so that every loop over the exchange hears it
		return nil, err
	}
	l.mu.Lock()
	columns, f := l.held[ref.Object], l.files[ref.Object]
	l.mu.Unlock()
	if columns != nil {
		return columns, nil
	}
	if f == nil {
		return nil, fmt.Errorf("internal error, please report it: exchange object %d is gone", ref.Object)
	}
	columns, err := decode(f.file, ref)
	if err != nil {
		return nil, fmt.Errorf("cannot read a spill file: %w", err)
	}
	return columns, nil
}

// Drop implements Exchange. Spilled bytes stay until Close.
func (l *Local) Drop(refs ...Ref) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, ref := range refs {
		if _, ok := l.held[ref.Object]; ok {
			delete(l.held, ref.Object)
			l.free += ref.Bytes
		}
	}
}

// Close implements Exchange.
func (l *Local) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range l.files {
		_ = f.file.Close() // nothing in it is wanted any more
	}
	clear(l.files)
	clear(l.held)
	l.idle = nil
	l.free = l.budget
	return nil
}

type spillFile struct {
	id      uint64
	file    *os.File
	written counter
	buffer  *bufio.Writer
}
