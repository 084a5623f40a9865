package merge_test

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/lakegraft/graft/internal/store"
)

var errInjected = errors.New("injected fault")

// faultKind is what happens at the chosen storage call.
type faultKind string

const (
	failsBefore faultKind = "fails before its effect"
	failsAfter  faultKind = "fails after its effect"
	// A power cut also fails every later call, and loses what was not synced.
	cutBefore faultKind = "power cut before its effect"
	cutAfter  faultKind = "power cut after its effect"
)

// faults injects one fault into the stores that it wraps.
type faults struct {
	kind faultKind
	at   int

	mu       sync.Mutex
	calls    int
	unsynced map[string]bool
}

func (f *faults) wrap(s store.Store) store.Store { return faultyStore{s, f} }

func (f *faults) isCut() bool { return f.kind == cutBefore || f.kind == cutAfter }

// call runs one storage call, unless it is to fail.
func (f *faults) call(effect func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls++
	switch {
	case f.calls == f.at && (f.kind == failsAfter || f.kind == cutAfter):
		_ = effect()
	case f.calls < f.at || f.calls > f.at && !f.isCut():
		return effect()
	}
	return errInjected
}

// restart empties the files that a power cut caught unsynced.
func (f *faults) restart() {
	for path, lost := range f.unsynced {
		if lost && f.isCut() && f.calls >= f.at {
			_ = os.Truncate(path, 0)
		}
	}
}

type faultyStore struct {
	store.Store
	*faults
}

func returning[T any](f *faults, effect func() (T, error)) (value T, err error) {
	err = f.call(func() (err error) { value, err = effect(); return err })
	return value, err
}

func (s faultyStore) Open(ctx context.Context, name string, size int64) (store.File, error) {
	f, err := returning(s.faults, func() (store.File, error) { return s.Store.Open(ctx, name, size) })
	return faultyFile{f, s.faults}, err
}

func (s faultyStore) Create(ctx context.Context, name string) (store.Writer, error) {
	w, err := returning(s.faults, func() (store.Writer, error) {
		s.unsynced[s.Path(name)] = true
		return s.Store.Create(ctx, name)
	})
	return faultyWriter{w, s.faults, s.Path(name)}, err
}

func (s faultyStore) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return s.call(func() error { return s.Store.PutIfAbsent(ctx, name, data) })
}

func (s faultyStore) Replace(ctx context.Context, name string, data []byte) error {
	return s.call(func() error {
		s.unsynced[s.Path(name)] = true
		return s.Store.Replace(ctx, name, data)
	})
}

func (s faultyStore) List(ctx context.Context, dir string) ([]store.Entry, error) {
	return returning(s.faults, func() ([]store.Entry, error) { return s.Store.List(ctx, dir) })
}

func (s faultyStore) ListFirst(ctx context.Context, dir string, n int) (entries []store.Entry, more bool, err error) {
	err = s.call(func() (err error) { entries, more, err = s.Store.ListFirst(ctx, dir, n); return err })
	return entries, more, err
}

func (s faultyStore) Walk(ctx context.Context, dir string) ([]store.Object, error) {
	return returning(s.faults, func() ([]store.Object, error) { return s.Store.Walk(ctx, dir) })
}

func (s faultyStore) Stat(ctx context.Context, name string) (store.Info, error) {
	return returning(s.faults, func() (store.Info, error) { return s.Store.Stat(ctx, name) })
}

func (s faultyStore) Delete(ctx context.Context, name string) error {
	return s.call(func() error { return s.Store.Delete(ctx, name) })
}

type faultyFile struct {
	store.File
	*faults
}

func (f faultyFile) ReadAt(p []byte, offset int64) (n int, err error) {
	n, err = returning(f.faults, func() (int, error) { return f.File.ReadAt(p, offset) })
	if errors.Is(err, errInjected) {
		return 0, err
	}
	return n, err
}

type faultyWriter struct {
	store.Writer
	*faults
	path string
}

func (w faultyWriter) Write(p []byte) (int, error) {
	return returning(w.faults, func() (int, error) { return w.Writer.Write(p) })
}

func (w faultyWriter) Close() error {
	return w.call(func() error {
		w.unsynced[w.path] = false
		return w.Writer.Close()
	})
}

func (w faultyWriter) Abort() { _ = w.call(func() error { w.Writer.Abort(); return nil }) }
