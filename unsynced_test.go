package graft

import (
	"context"
	"errors"
	"testing"

	"github.com/lakegraft/graft/internal/store"
)

// unsyncedPuts publishes every file, and then fails to sync its folder.
type unsyncedPuts struct{ store.Store }

func (s unsyncedPuts) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	if err := s.Store.PutIfAbsent(ctx, name, data); err != nil {
		return err
	}
	return store.ErrUnsynced
}

func TestUnsyncedCommitIsUnknown(t *testing.T) {
	eachFormat(t, func(t *testing.T, newTable maker) {
		f := newTable(t, rowsOf(t, kv, `[1,"a"]`, `[2,"b"]`), 0)
		ctx := store.WithWrapper(t.Context(), func(s store.Store) store.Store { return unsyncedPuts{s} })
		_, err := Merge(ctx, f, rowsOf(t, kv, `[1,"x"]`), on("k"))
		if !errors.Is(err, ErrUnknown) {
			t.Fatalf("got %v, want an unknown outcome", err)
		}
		f.expect("", `[1,"x"]`, `[2,"b"]`)
		f.verify()
	})
}
