// Package store is the one door to storage. Tables and sources do all their I/O
// through Store, so a test can wrap it to count calls or inject faults.
package store

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"
)

// ErrRefused marks a PutIfAbsent that has surely stored nothing and never will.
var ErrRefused = errors.New("the store refused the write")

// ErrUnsynced marks a PutIfAbsent whose object is there for all to read, but may
// not survive a power cut. Reading it back therefore proves nothing.
var ErrUnsynced = errors.New("the folder could not be synced")

// Whole, as the size given to Open, says that all of the object will be read.
const Whole = -1

// Exact, as the size given to Open, says that the caller knows which ranges it needs, and that
// the object never changes. A remote store then makes one request for each read, and no other.
// Such a file need not know its Size or its Stamp.
const Exact = -2

// Store is a tree of immutable objects under a root. Names are relative to the
// root and use forward slashes. A missing object is fs.ErrNotExist. All methods
// are safe for concurrent use.
type Store interface {
	// Open prepares ranged reads of an object. The size is what the caller
	// expects it to be, or zero, Whole or Exact. It guides a remote store's first request.
	Open(ctx context.Context, name string, size int64) (File, error)
	// Create starts a new object under a name that no other writer uses.
	Create(ctx context.Context, name string) (Writer, error)
	// PutIfAbsent publishes data whole and durably, or fails with fs.ErrExist.
	// That can be the answer to a repeat of the caller's own request. After any
	// other error but ErrRefused the object may exist, now or later.
	PutIfAbsent(ctx context.Context, name string, data []byte) error
	// Replace overwrites an object in one step, with no promise of durability.
	// It is for scratch files, and for hints, which readers must not trust.
	Replace(ctx context.Context, name string, data []byte) error
	// List returns the entries directly under dir, sorted by name. A missing
	// dir is empty.
	List(ctx context.Context, dir string) ([]Entry, error)
	// ListFirst is List, but may stop after about n entries and report more.
	ListFirst(ctx context.Context, dir string, n int) (entries []Entry, more bool, err error)
	// ListAll is List for a caller that must miss no object. It also returns the
	// keys, relative to dir, that List leaves out because no name can address
	// them, such as "/a.csv" for the key "dir//a.csv".
	ListAll(ctx context.Context, dir string) (entries []Entry, unaddressable []string, err error)
	// Walk returns all objects at any depth under dir, in no particular order.
	// It leaves out symbolic links below dir. A missing dir is empty.
	Walk(ctx context.Context, dir string) ([]Object, error)
	// Stat describes one object or folder.
	Stat(ctx context.Context, name string) (Info, error)
	// Delete removes an object. A missing one is no error.
	Delete(ctx context.Context, name string) error
	// Path spells a name the way the user would, for messages.
	Path(name string) string
}

// File is an open object. ReadAt may be called concurrently.
type File interface {
	io.ReaderAt
	io.Closer
	Size() int64
	// Stamp describes the content that a read would give now.
	Stamp() (Stamp, error)
}

// Range is the bytes from Start up to End.
type Range struct{ Start, End int64 }

// Remote is a File for which every read is a slow request, unless it is expected.
type Remote interface {
	// Expect announces reads of the ranges, in their order, which must ascend.
	// From the first such read on, the file fetches ahead of its reader.
	Expect(ranges ...Range)
	// Prefetch starts to fetch ascending ranges now, for any reader of the object.
	Prefetch(ranges ...Range)
}

// Expect announces reads to a file that is Remote.
func Expect(file io.ReaderAt, ranges ...Range) {
	if remote, ok := file.(Remote); ok {
		remote.Expect(ranges...)
	}
}

// Writer fills a new object.
type Writer interface {
	io.Writer
	// StartSync may begin the work of a Close that is about to follow. It does not wait,
	// and promises nothing.
	StartSync()
	// Close makes the object durable, its name included.
	Close() error
	// Abort discards the object unless Close has succeeded.
	Abort()
}

// Entry is one name in a listing.
type Entry struct {
	Name string // without its folder
	Dir  bool
}

// Info describes an object or folder.
type Info struct {
	Size     int64
	Modified time.Time
	Dir      bool
}

// ReadAll returns the whole of an object.
func ReadAll(ctx context.Context, s Store, name string) ([]byte, error) {
	return readAll(ctx, s, name, Whole)
}

// ReadFixed is ReadAll for an object whose name never gets other content, which a
// remote store may therefore keep in memory.
func ReadFixed(ctx context.Context, s Store, name string) ([]byte, error) {
	return readAll(ctx, s, name, smallBytes)
}

func readAll(ctx context.Context, s Store, name string, size int64) ([]byte, error) {
	f, err := s.Open(ctx, name, size)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadFile(f)
}

// ReadFile returns the whole of an open file.
func ReadFile(f File) ([]byte, error) {
	data := make([]byte, f.Size())
	_, err := io.ReadFull(io.NewSectionReader(f, 0, f.Size()), data)
	return data, err
}

// WriteAll durably stores data as a new object.
func WriteAll(ctx context.Context, s Store, name string, data []byte) error {
	w, err := s.Create(ctx, name)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := w.Write(data); err != nil {
		return err
	}
	return w.Close()
}

// PutSettled durably stores an object whose name settles its content, unless it is there. So it also
// works on an object store that cannot refuse an overwrite.
func PutSettled(ctx context.Context, s Store, name string, data []byte) error {
	err := s.PutIfAbsent(ctx, name, data)
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case errors.Is(err, ErrRefused) && IsRemote(s): // where every write is durable
		return s.Replace(ctx, name, data)
	}
	return err
}

// Object is one result of Walk.
type Object struct {
	Name     string // relative to the root
	Size     int64
	Modified time.Time
}

// FolderMarker ends the name of an empty object with which Hadoop and Amazon EMR
// stand for a folder.
const FolderMarker = "_$folder$"

// Wrapper puts something around a store, such as a Meter. It may be nil.
type Wrapper func(Store) Store

// Apply returns s with the wrapper around it.
func (w Wrapper) Apply(s Store) Store {
	if w == nil {
		return s
	}
	return w(s)
}
