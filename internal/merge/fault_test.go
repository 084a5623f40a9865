package merge_test

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/storetest"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
)

func clone(f Fixture) Fixture {
	path := filepath.Join(f.T.TempDir(), "t.lance")
	if err := os.CopyFS(path, os.DirFS(f.Path)); err != nil {
		f.T.Fatal(err)
	}
	return Fixture{Table: Must(Place.Open(context.Background(), path))(f.T), T: f.T, Path: path}
}

// failEveryCall runs an operation on copies of a table, with a fault at its
// first storage call, its second, and so on. Each time the table must be whole,
// old or new as the error says, and a second run must finish the job.
func failEveryCall(t *testing.T, setUp func(*testing.T) Fixture, run func(context.Context, Fixture) error) {
	t.Parallel()
	for _, kind := range []faultKind{failsBefore, failsAfter, cutBefore, cutAfter} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			original := setUp(t)
			done := clone(original)
			if err := run(context.Background(), done); err != nil {
				t.Fatal(err)
			}
			oldRows, newRows := original.Rows(lance.ScanOptions{}), done.Rows(lance.ScanOptions{})
			for at, reached := 1, true; reached; at++ {
				f, faults := clone(original), &faults{kind: kind, at: at, unsynced: map[string]bool{}}
				err := run(storetest.WithHook(context.Background(), faults.wrap), f)
				faults.restart()
				rows := f.Rows(lance.ScanOptions{})
				rightlyOld := err != nil && slices.Equal(rows, oldRows)
				rightlyNew := (err == nil || errors.Is(err, ErrUnknown)) && slices.Equal(rows, newRows)
				if !rightlyOld && !rightlyNew || err != nil && !errors.Is(err, errInjected) {
					t.Fatalf("a fault at call %d gave the error %v and the rows %v", at, err, rows)
				}
				f.MustVerify()
				if err := run(context.Background(), f); err != nil {
					t.Fatalf("after a fault at call %d: %v", at, err)
				}
				f.Expect("", newRows...)
				reached = faults.calls >= at
				if !reached && at < 5 {
					t.Fatalf("only %d storage calls were seen", faults.calls)
				}
			}
		})
	}
}

// wornTable has an index, deleted rows, an unindexed fragment and old versions.
func wornTable(t *testing.T) Fixture {
	f := Create(t, RowsOf(t, "k:int64,n:int64", numbered(6, "[%d,0]")...), lance.CreateOptions{MaxRowsPerFile: 3})
	f.Index("k")
	f.Merge(RowsOf(t, "k:int64,n:int64", `[1,1]`, `[7,1]`), On("k"))
	return f
}

// wornPaimon has partitions, deleted rows and replaced columns, and folds its
// manifests at the next commit.
func wornPaimon(t *testing.T) Fixture {
	f := CreatePaimon(t, RowsOf(t, "k:int64,n:int64,p:int64", `[0,0,0]`, `[1,0,0]`, `[2,0,0]`, `[4,0,null]`),
		paimon.CreateOptions{PartitionBy: []string{"p"}, Options: map[string]string{"manifest.merge-min-count": "2"}})
	f.Merge(RowsOf(t, "k:int64,n:int64", `[0,0]`, `[1,1]`), On("k", "MATCHED AND s.n = 0 THEN DELETE", UpdateAll))
	return f
}

func TestFaultsInMerge(t *testing.T) {
	for mode, setUp := range map[WriteMode]func(*testing.T) Fixture{WriteRows: wornTable, WriteColumns: wornTable, "": wornPaimon} {
		t.Run(cmp.Or(string(mode), "paimon"), func(t *testing.T) {
			failEveryCall(t, setUp, func(ctx context.Context, f Fixture) error {
				spec := On("k", "MATCHED AND s.n = 0 THEN DELETE", increment, "NOT MATCHED THEN INSERT *")
				spec.CommitID, spec.Options = "batch", Options{WriteMode: mode, UseIndex: IndexAlways}
				_, err := Merge(ctx, f, RowsOf(f.T, "k:int64,n:int64", `[1,5]`, `[2,0]`, `[4,5]`, `[9,5]`), spec)
				return err
			})
		})
	}
}

func TestFaultsInPaimonRestore(t *testing.T) {
	failEveryCall(t, wornPaimon, func(ctx context.Context, f Fixture) error {
		_, err := f.Restore(ctx, 1, lance.RestoreOptions{})
		return err
	})
}

// everything has a cleanup remove all that it may.
func everything(f Fixture) lance.CleanupOptions {
	if f.IsPaimon() {
		return lance.CleanupOptions{Grace: time.Nanosecond}
	}
	return lance.CleanupOptions{OlderThan: time.Nanosecond, Grace: time.Nanosecond}
}

func TestFaultsInOptimize(t *testing.T) {
	failEveryCall(t, wornTable, func(ctx context.Context, f Fixture) error {
		_, err := f.OptimizeIndexes(ctx, lance.OptimizeOptions{Mode: "merge"})
		return err
	})
}

func TestFaultsInCompact(t *testing.T) {
	failEveryCall(t, wornTable, func(ctx context.Context, f Fixture) error {
		_, err := f.Compact(ctx, lance.CompactOptions{})
		return err
	})
}

func TestFaultsInCleanup(t *testing.T) {
	compacted := func(t *testing.T) Fixture {
		f := wornTable(t)
		Must(f.Compact(context.Background(), lance.CompactOptions{}))(t)
		return f
	}
	failEveryCall(t, compacted, func(ctx context.Context, f Fixture) error {
		_, err := f.Cleanup(ctx, everything(f))
		for _, v := range Must(f.History(context.Background()))(f.T) {
			f.Rows(lance.ScanOptions{Version: v.Version}) // every version that is left is whole
		}
		return err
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
	cancelAtEveryStep(t, wornTable(t))
	cancelAtEveryStep(t, wornPaimon(t))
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
		_, err := Merge(ctx, f, RowsOf(t, "k:int64,n:int64", `[1,5]`, `[4,5]`, `[9,5]`), spec)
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
