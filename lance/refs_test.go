package lance_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/lance"
)

const firstRows, laterRows = "1a 2b 3c 4d", "1e 2f 3g 4h"

func newBranch(table *lance.Table, name string) *lance.Table {
	need(table.CreateBranch(ctx, name, 0))
	return need(table.OpenBranch(ctx, name))
}

// withOldVersion returns a table with a branch whose version 2 has firstRows, in files that
// no other version uses.
func withOldVersion(t *testing.T, branchName string) *lance.Table {
	main := fourRows(t, false)
	branch := main
	if branchName != "main" {
		branch = newBranch(main, branchName)
	}
	upsertPairs(branch, firstRows)
	upsertPairs(branch, laterRows)
	return main
}

// resettable returns a function that puts a table back as it is now, and opens a branch of
// it. That is far quicker than making it again, with all its syncs.
func resettable(t *testing.T, main *lance.Table, branch string) func() (_, _ *lance.Table) {
	saved := t.TempDir()
	succeed(os.CopyFS(saved, os.DirFS(main.Path())))
	return func() (_, _ *lance.Table) {
		succeed(os.RemoveAll(main.Path()))
		succeed(os.CopyFS(main.Path(), os.DirFS(saved)))
		reopened := need(lance.OpenHookable(ctx, main.Path()))
		return reopened, need(reopened.OpenBranch(ctx, branch))
	}
}

// reference is a kind of reference. The one that it creates is "new", and spelled names its version.
type reference struct {
	create  func(ctx context.Context, from *lance.Table, version uint64) error
	spelled string
}

var kindsOfReference = map[string]reference{
	"tag": {func(ctx context.Context, from *lance.Table, version uint64) error {
		_, err := from.CreateTag(ctx, "new", version)
		return err
	}, "new"},
	"branch": {func(ctx context.Context, from *lance.Table, version uint64) error {
		_, err := from.CreateBranch(ctx, "new", version)
		return err
	}, "new:latest"},
}

func isListed(main *lance.Table) bool {
	return len(need(main.Tags(ctx))) > 0 || slices.ContainsFunc(need(main.Branches(ctx)), func(b lance.Branch) bool { return b.Name == "new" })
}

// wantWhole checks that a version can be found and has all its files.
func wantWhole(t *testing.T, main *lance.Table, spelled string, want uint64) {
	t.Helper()
	branch, version, err := main.Resolve(ctx, spelled)
	if err == nil {
		_, err = branch.Verify(ctx, lance.VerifyOptions{Version: version})
	}
	if err != nil || version != want {
		t.Fatalf("%s is version %d, want %d: %v", spelled, version, want, err)
	}
}

// Wherever one of the two runs inside the other, the reference is whole or is not there.
func TestAReferenceBesideTheRemovalOfItsVersion(t *testing.T) {
	t.Parallel()
	cleanup := func(ctx context.Context, branch *lance.Table) error {
		_, err := branch.Cleanup(ctx, everything)
		return err
	}
	drop := func(ctx context.Context, branch *lance.Table) error { return branch.DropBranch(ctx, "b") }
	for name, removal := range map[string]struct {
		branch string
		run    func(context.Context, *lance.Table) error
	}{"cleanup of main": {"main", cleanup}, "cleanup of a branch": {"b", cleanup}, "drop": {"b", drop}} {
		for kind, ref := range kindsOfReference {
			t.Run(kind+" and "+name, func(t *testing.T) {
				t.Parallel()
				reset := resettable(t, withOldVersion(t, removal.branch), removal.branch)
				outcomes := map[bool]int{}
				for _, removalIsOuter := range []bool{true, false} {
					atEveryCall(t, func(interrupted func(func() error) context.Context) {
						main, branch := reset()
						created, removed := graft.ErrConflict, error(nil)
						if removalIsOuter {
							removed = removal.run(interrupted(func() error { created = ref.create(ctx, branch, 2); return nil }), branch)
						} else {
							created = ref.create(interrupted(func() error { removed = removal.run(ctx, branch); return nil }), branch, 2)
						}
						outcomes[created == nil]++
						if created == nil {
							wantWhole(t, main, ref.spelled, 2)
						} else if isListed(main) || !errors.Is(created, graft.ErrConflict) && !errors.Is(created, graft.ErrInput) {
							t.Fatalf("listed: %t, after the error %v", isListed(main), created)
						}
						if removed != nil && (name != "drop" || !strings.Contains(removed.Error(), "is needed by "+kind+" new")) {
							t.Fatal(removed)
						}
					})
				}
				if outcomes[true] < 2 || outcomes[false] < 2 {
					t.Fatalf("one side always won: %v", outcomes)
				}
			})
		}
	}
}

func TestOneOfTwoCreatesWins(t *testing.T) {
	t.Parallel()
	reset := resettable(t, withOldVersion(t, "main"), "main")
	for _, ref := range kindsOfReference {
		atEveryCall(t, func(interrupted func(func() error) context.Context) {
			main, _ := reset()
			inner := graft.ErrInput
			outer := ref.create(interrupted(func() error { inner = ref.create(ctx, main, 2); return nil }), main, 3)
			if (inner == nil) == (outer == nil) || !errors.Is(errors.Join(inner, outer), graft.ErrInput) {
				t.Fatalf("got %v and %v", inner, outer)
			}
			wantWhole(t, main, ref.spelled, map[bool]uint64{true: 2, false: 3}[inner == nil])
		})
	}
}

// eachFault repeats a test with a fault at the first, second, ... storage call.
func eachFault(test func(faulty context.Context, restart func())) {
	for _, kind := range []storetest.FaultKind{storetest.FailsBefore, storetest.FailsAfter, storetest.CutBefore, storetest.CutAfter} {
		for at, reached := 1, true; reached; at++ {
			faults := &storetest.Faults{Kind: kind, At: at}
			test(storetest.WithHook(ctx, storetest.Interceptor(faults.Intercept).Wrap), faults.Restart)
			reached = faults.Reached()
		}
	}
}

func TestFaultsInTheCreationOfAReference(t *testing.T) {
	t.Parallel()
	reset := resettable(t, fourRows(t, true), "main")
	for _, ref := range kindsOfReference {
		eachFault(func(faulty context.Context, restart func()) {
			main, _ := reset()
			err := ref.create(faulty, main, 1)
			restart()
			if errors.Is(err, graft.ErrUnknown) {
				_ = main.DropTag(ctx, "new")
				_ = main.DropBranch(ctx, "new")
			}
			if err != nil {
				succeed(ref.create(ctx, main, 1))
			}
			wantWhole(t, main, ref.spelled, 1)
		})
	}
}

// The folder of a/b is in that of a, and a/b/c is in both.
func TestFaultsInADropSpareTheOtherBranches(t *testing.T) {
	t.Parallel()
	main := fourRows(t, true)
	others := []*lance.Table{newBranch(main, "a"), newBranch(main, "a/b/c")}
	plant(main, "tree/a/b/unfinished/_transactions/1-x.txn", "")
	before := filesOf(main)
	upsertPairs(newBranch(others[0], "a/b"), laterRows)
	reset := resettable(t, main, "main")
	eachFault(func(faulty context.Context, restart func()) {
		main, _ := reset()
		err := main.DropBranch(faulty, "a/b")
		restart()
		left, openErr := main.OpenBranch(ctx, "a/b")
		switch {
		case openErr == nil && err != nil && !errors.Is(err, graft.ErrIncomplete):
			wantPairs(t, left, laterRows)
		case !errors.Is(openErr, fs.ErrNotExist) || err != nil && !errors.Is(err, graft.ErrIncomplete) && !errors.Is(err, graft.ErrUnknown):
			t.Fatalf("after the error %v, opening gives %v", err, openErr)
		}
		if again := main.DropBranch(ctx, "a/b"); again != nil && !errors.Is(again, fs.ErrNotExist) {
			t.Fatal(again)
		}
		isTemporary := func(name string) bool { return filepath.Ext(name) == ".tmp" && strings.HasPrefix(name, "_refs/") }
		if after := slices.DeleteFunc(filesOf(main), isTemporary); !slices.Equal(after, before) {
			t.Fatalf("the files are %q, want %q", after, before)
		}
		for _, other := range others {
			wantPairs(t, other, firstRows)
		}
	})
}

func TestAMergeIntoABranchThatIsDropped(t *testing.T) {
	main := fourRows(t, true)
	branch := newBranch(main, "b")
	_, err := upsertIn(beforeCommit(func() { succeed(main.DropBranch(ctx, "b")) }), branch, "1z", graft.WriteRows)
	wantClass(t, err, graft.ErrConflict, "removed")
	_, err = branch.Info(ctx)
	wantClass(t, err, fs.ErrNotExist, "it was dropped")

	// A branch of the same name is another table, which a handle that was kept reads afresh.
	upsertPairs(main, laterRows)
	need(main.CreateBranch(ctx, "b", 0))
	wantPairs(t, branch, laterRows)
}

func TestAKilledCleanupBlocksOnlyItsOwnVersions(t *testing.T) {
	main := withOldVersion(t, "main")
	announcement := plant(main, "_versions/.removing-KILLED.tmp", `{"versions":[2]}`)
	_, err := main.CreateTag(ctx, "doomed", 2)
	wantClass(t, err, graft.ErrConflict, announcement)
	need(main.CreateTag(ctx, "spared", 1))
	need(main.Cleanup(ctx, everything))
	if slices.Contains(filesOf(main), "_versions/.removing-KILLED.tmp") {
		t.Fatal("a cleanup has left the announcement")
	}
}
