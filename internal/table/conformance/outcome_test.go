package conformance

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/storetest"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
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

// delayedPuts times out on every manifest, which may yet land.
type delayedPuts struct {
	store.Store
	land *func() error
}

func (s delayedPuts) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	*s.land = func() error { return s.Store.PutIfAbsent(ctx, name, data) }
	return os.ErrDeadlineExceeded
}

func TestUndecidedCommitKeepsItsFiles(t *testing.T) { EachFormat(t, undecidedCommit) }

func undecidedCommit(t *testing.T, newTable Maker) {
	f := newTable(t, RowsOf(t, KV, `[1,"a"]`, `[2,"b"]`), 0)
	var land func() error
	ctx := storetest.WithHook(context.Background(), func(s store.Store) store.Store { return delayedPuts{s, &land} })
	_, err := Merge(ctx, f, RowsOf(t, KV, `[1,"x"]`), On("k"))
	if !errors.Is(err, ErrUnknown) || land() != nil {
		t.Fatalf("got %v", err)
	}
	f.Expect("", `[1,"x"]`, `[2,"b"]`)
	if id := Must(f.History(context.Background()))(t)[1].Transaction; !strings.Contains(err.Error(), id) {
		t.Fatalf("%q does not name the transaction %s", err, id)
	}
}

func TestCancelLeavesNoTrace(t *testing.T) {
	t.Parallel()
	cancelAtEveryStep(t, newWorld(t, KindNamed("lance"), fileLogs).wear().open())
	cancelAtEveryStep(t, newWorld(t, KindNamed("paimon"), fileLogs).wear().open())
}

func cancelAtEveryStep(t *testing.T, f Fixture) {
	before, rows := f.Files(), f.Rows(lance.ScanOptions{})
	for at := 1; ; at++ {
		ctx, cancel := context.WithCancel(context.Background())
		spec, steps := On("k"), 0
		spec.Options.Progress = func(string, int, int) {
			steps++
			if steps == at {
				cancel()
			}
		}
		_, err := Merge(ctx, f, RowsOf(t, columns, `[1,5,0]`, `[4,5,null]`, `[9,5,0]`), spec)
		cancel()
		if steps < at {
			return
		}
		f.Expect("", rows...)
		if !errors.Is(err, context.Canceled) || !slices.Equal(f.Files(), before) {
			t.Fatalf("a cancel at step %d gave %v and the files %v", at, err, f.Files())
		}
	}
}

// Where another writer has deleted rows of the same fragment, the draft itself writes a file
// with the deletions of both.
func TestARefusedDraftLeavesNoDeletionFile(t *testing.T) {
	w := newWorld(t, KindNamed("lance"), fileLogs).wear()
	f := w.open()
	ctx := intercepting(t.Context(), func(call storetest.Call, effect func() error) error {
		if call.Method == "PutIfAbsent" {
			return store.ErrRefused
		}
		return effect()
	})
	tx := Must(f.Lance().Begin(ctx, 0))(t)
	part, _, err := tx.DeleteRows(ctx, 1, []uint32{0})
	Must(0, err)(t)
	f.Merge(RowsOf(t, "k:int64", `[4]`), On("k", "MATCHED THEN DELETE"))
	before := f.Files()
	if _, err := tx.Commit(ctx, part); !errors.Is(err, store.ErrRefused) || !slices.Equal(f.Files(), before) {
		t.Fatalf("got %v and the files %v, want %v", err, f.Files(), before)
	}
}
