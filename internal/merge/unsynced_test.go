package merge_test

import (
	"context"
	"errors"
	"testing"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/storetest"
	. "github.com/lakegraft/graft/internal/table/tabletest"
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
	EachFormat(t, func(t *testing.T, newTable Maker) {
		f := newTable(t, RowsOf(t, KV, `[1,"a"]`, `[2,"b"]`), 0)
		ctx := storetest.WithHook(t.Context(), func(s store.Store) store.Store { return unsyncedPuts{s} })
		_, err := Merge(ctx, f, RowsOf(t, KV, `[1,"x"]`), On("k"))
		if !errors.Is(err, ErrUnknown) {
			t.Fatalf("got %v, want an unknown outcome", err)
		}
		f.Expect("", `[1,"x"]`, `[2,"b"]`)
		f.MustVerify()
	})
}
