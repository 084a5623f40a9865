package storetest

import (
	"context"
	"slices"

	"github.com/lakegraft/graft/internal/store"
)

// Call is one storage call: the name of a method, and that of its file or folder.
type Call struct{ Method, Name string }

// Writes says whether the call changes anything.
func (c Call) Writes() bool {
	return slices.Contains([]string{"Create", "Write", "Close", "Abort", "PutIfAbsent", "Replace", "Delete", "Publish"}, c.Method)
}

// Interceptor stands in for a call, which takes place if it runs effect.
type Interceptor func(call Call, effect func() error) error

// Wrap returns s with all its calls intercepted, those of its files and writers too.
// A call's name is the full path.
func (i Interceptor) Wrap(s store.Store) store.Store { return intercepted{s, i} }

// Returning runs a call that has a result through an Interceptor. With an error, the
// result is zero.
func Returning[T any](i Interceptor, call Call, effect func() (T, error)) (value T, err error) {
	err = i(call, func() (err error) {
		value, err = effect()
		return err
	})
	if err != nil {
		return *new(T), err
	}
	return value, nil
}

type intercepted struct {
	store.Store
	i Interceptor
}

func (s intercepted) Open(ctx context.Context, name string, size int64) (store.File, error) {
	f, err := Returning(s.i, Call{"Open", s.Path(name)}, func() (store.File, error) { return s.Store.Open(ctx, name, size) })
	return interceptedFile{f, s.i, s.Path(name)}, err
}

func (s intercepted) Create(ctx context.Context, name string) (store.Writer, error) {
	w, err := Returning(s.i, Call{"Create", s.Path(name)}, func() (store.Writer, error) { return s.Store.Create(ctx, name) })
	return interceptedWriter{w, s.i, s.Path(name)}, err
}

func (s intercepted) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return s.i(Call{"PutIfAbsent", s.Path(name)}, func() error { return s.Store.PutIfAbsent(ctx, name, data) })
}

func (s intercepted) Replace(ctx context.Context, name string, data []byte) error {
	return s.i(Call{"Replace", s.Path(name)}, func() error { return s.Store.Replace(ctx, name, data) })
}

func (s intercepted) List(ctx context.Context, dir string) ([]store.Entry, error) {
	return Returning(s.i, Call{"List", s.Path(dir)}, func() ([]store.Entry, error) { return s.Store.List(ctx, dir) })
}

func (s intercepted) ListFirst(ctx context.Context, dir string, n int) (entries []store.Entry, more bool, err error) {
	entries, err = Returning(s.i, Call{"List", s.Path(dir)}, func() (entries []store.Entry, err error) {
		entries, more, err = s.Store.ListFirst(ctx, dir, n)
		return entries, err
	})
	return entries, more, err
}

func (s intercepted) Walk(ctx context.Context, dir string) ([]store.Object, error) {
	return Returning(s.i, Call{"Walk", s.Path(dir)}, func() ([]store.Object, error) { return s.Store.Walk(ctx, dir) })
}

func (s intercepted) Stat(ctx context.Context, name string) (store.Info, error) {
	return Returning(s.i, Call{"Stat", s.Path(name)}, func() (store.Info, error) { return s.Store.Stat(ctx, name) })
}

func (s intercepted) Delete(ctx context.Context, name string) error {
	return s.i(Call{"Delete", s.Path(name)}, func() error { return s.Store.Delete(ctx, name) })
}

type interceptedFile struct {
	store.File
	i    Interceptor
	path string
}

func (f interceptedFile) ReadAt(p []byte, offset int64) (n int, err error) {
	call := Call{"ReadAt", f.path}
	if offset+int64(len(p)) >= f.Size() {
		call.Method = "ReadEnd" // of a footer, or of a whole file
	}
	return Returning(f.i, call, func() (int, error) {
		n, err := f.File.ReadAt(p, offset)
		if n == len(p) {
			return n, nil // though it may be the end of the file
		}
		return n, err
	})
}

type interceptedWriter struct {
	store.Writer
	i    Interceptor
	path string
}

func (w interceptedWriter) Write(p []byte) (int, error) {
	return Returning(w.i, Call{"Write", w.path}, func() (int, error) { return w.Writer.Write(p) })
}

func (w interceptedWriter) Close() error { return w.i(Call{"Close", w.path}, w.Writer.Close) }

func (w interceptedWriter) Abort() {
	_ = w.i(Call{"Abort", w.path}, func() error {
		w.Writer.Abort()
		return nil
	})
}
