package files

import (
	"context"
	"io"
	"os"
	"sync"

	"github.com/lakegraft/graft/internal/store"
)

// pin holds a source file to the content that it had when it was first opened. A
// file is opened many times, for its schema and for each split, and in between
// another program may replace it, write over it or cut it short.
type pin struct {
	store store.Store
	name  string

	first sync.Once
	stamp store.Stamp
}

// isRemote says whether the file is on an object store. p may be nil, for what is no file.
func (p *pin) isRemote() bool { return p != nil && store.IsRemote(p.store) }

// holdTo sets the content that the file must have, unless that is settled.
func (p *pin) holdTo(stamp store.Stamp) {
	p.first.Do(func() {
		stamp.AwaitTick()
		p.stamp = stamp
	})
}

func (p *pin) open(ctx context.Context) (store.File, error) {
	f, err := p.store.Open(ctx, p.name, 0)
	if err != nil {
		return nil, unreadable(err)
	}
	stamp, err := f.Stamp()
	if err == nil {
		p.holdTo(stamp)
		err = p.check(f)
	}
	if err != nil {
		_ = f.Close()
		return nil, err
	}
	return pinnedFile{f, p}, nil
}

func (p *pin) check(f store.File) error {
	stamp, err := f.Stamp()
	if err == nil && stamp != p.stamp {
		return store.ChangedError(p.store.Path(p.name))
	}
	return err
}

// pinnedFile gives only bytes of its pin's content.
type pinnedFile struct {
	store.File
	pin *pin
}

// ReadAt checks after it has read, because a write changes the stamp before it
// changes the bytes.
func (f pinnedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(p, offset)
	if changed := f.pin.check(f.File); changed != nil {
		return 0, changed
	}
	return n, unreadable(err)
}

var _ store.Remote = pinnedFile{}

func (f pinnedFile) Prefetch(ranges ...store.Range) {
	if remote, ok := f.File.(store.Remote); ok {
		remote.Prefetch(ranges...)
	}
}

func (f pinnedFile) Expect(ranges ...store.Range) { store.Expect(f.File, ranges...) }

// pinStream guards a stream that is really a file, as standard input is after "<".
func pinStream(name string, r io.Reader) io.Reader {
	file, ok := r.(*os.File)
	if !ok {
		return r
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return r
	}
	stamp := store.StampOf(info)
	stamp.AwaitTick()
	return pinnedStream{name, file, stamp}
}

type pinnedStream struct {
	name  string
	file  *os.File
	stamp store.Stamp
}

func (s pinnedStream) Read(p []byte) (int, error) {
	n, readErr := s.file.Read(p)
	info, err := s.file.Stat()
	if err != nil {
		return 0, err
	}
	if store.StampOf(info) != s.stamp {
		return 0, store.ChangedError(s.name)
	}
	return n, readErr
}
