package paimon_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/paimon"
)

func branched(table *paimon.Table, name string) *paimon.Table {
	must(table.CreateBranch(ctx, name, 0))
	return must(table.OpenBranch(ctx, name))
}

func expectError(t *testing.T, err error, says string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), says) {
		t.Fatalf("got %v, want %q", err, says)
	}
}

func TestBranchesHaveTheirOwnVersions(t *testing.T) {
	t.Parallel()
	table := counted(t, 2, nil)
	before := files(table, "")
	a := branched(table, "a")
	increment(a)
	b := branched(a, "b")
	compact(t, b, paimon.CompactOptions{})
	spec := on("k")
	spec.AddColumns = true
	must(graft.Merge(ctx, b, csv("k,n,more", "0,9,x"), spec))
	must(a.CreateTag(ctx, "three", 0))
	expect(t, scan(table, "", ""), "0 2")
	expect(t, scan(must(paimon.Open(ctx, a.Path())), "", ""), "0 3")
	expect(t, scan(b, "", ""), `0 9 "x"`)

	var listed []string
	for _, each := range must(b.Branches(ctx)) {
		listed = append(listed, fmt.Sprint(each.Name, " ", each.Version, " ", each.Parent, ":", each.ParentVersion))
	}
	for _, each := range must(table.Tags(ctx)) {
		listed = append(listed, fmt.Sprint(each.Name, " ", each.Branch, ":", each.Version))
	}
	expect(t, listed, "a 3 main:2", "b 5 a:3", "three a:3")

	_, err := table.CreateTag(ctx, "three", 0)
	expectError(t, err, "already has a tag")
	_, err = table.CreateBranch(ctx, "b", 0)
	expectError(t, err, "already has a branch")
	expectError(t, table.DropBranch(ctx, "a"), "needed by tag three and branch b")
	must(0, errors.Join(table.DropBranch(ctx, "b"), table.DropTag(ctx, "three")))
	expect(t, scan(a, "", ""), "0 3")
	must(0, table.DropBranch(ctx, "a"))
	expect(t, files(table, ""), before...)
	expectText(t, must(os.ReadDir(inside(table, "branch"))), "[]")
	if _, err := table.OpenBranch(ctx, "a"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestUpkeepOfOneBranchSparesTheOthers(t *testing.T) {
	t.Parallel()
	table := counted(t, 2, nil)
	branch := branched(table, "b")
	increment(branch)
	for _, each := range []*paimon.Table{table, branch} {
		compact(t, each, paimon.CompactOptions{})
		must(each.Cleanup(ctx, everything))
		expect(t, scan(table, "n", ""), "2")
		expect(t, scan(branch, "n", ""), "3")
	}
	expect(t, must(table.Cleanup(ctx, everything)).Branches, "b")
	// Paimon drops a branch by removing its folder.
	must(0, os.RemoveAll(branch.Path()))
	must(table.Cleanup(ctx, everything))
	expect(t, named(table, "tag-"))
	expectText(t, len(files(table, ".parquet")), "1")
}

func TestDiffAcrossBranches(t *testing.T) {
	t.Parallel()
	table := counted(t, 1, nil)
	branch := branched(table, "b")
	must(graft.Merge(ctx, branch, csv("k,n", "0,5", "1,1"), on("k")))
	expect(t, lines(must(graft.Diff(ctx, table, 1, 2, graft.DiffOptions{To: branch, Columns: []string{"n"}}))), `"insert" 1 1 null`, `"update" 0 5 1`)
	must(graft.Merge(ctx, table, csv("k,n", "2,1"), on("k")))
	_, err := graft.Diff(ctx, table, 2, 2, graft.DiffOptions{To: branch})
	expectError(t, err, "main:2 and b:2 may both have inserted rows")
	expect(t, lines(must(graft.Diff(ctx, table, 2, 2, graft.DiffOptions{To: branch, On: []string{"k"}}))), `"delete" 2 1 1`, `"insert" 1 1 null`, `"update" 0 5 1`)
}

func TestOneOfTwoCreatorsWins(t *testing.T) {
	t.Parallel()
	var rivalErr error
	for _, create := range []func(contextWithEvent, *paimon.Table) error{
		func(ctx contextWithEvent, table *paimon.Table) error { return errorOf(table.CreateTag(ctx, "x", 0)) },
		func(ctx contextWithEvent, table *paimon.Table) error { return errorOf(table.CreateBranch(ctx, "x", 0)) },
	} {
		beside(t, counted(t, 1, nil), func(during contextWithEvent, table *paimon.Table) {
			err := create(during, table)
			during.finish()
			if (err == nil) == (rivalErr == nil) || !errors.Is(errors.Join(err, rivalErr), graft.ErrInput) {
				t.Fatalf("got %v and %v", err, rivalErr)
			}
		}, func(table *paimon.Table) { rivalErr = create(contextWithEvent{Context: ctx}, table) })
	}
}

func errorOf[T any](_ T, err error) error { return err }

// A branch that graft opens is whole, wherever its creation or its drop is cut short.
func TestBranchesSurviveKills(t *testing.T) {
	t.Parallel()
	plain, with := counted(t, 2, nil), counted(t, 2, nil)
	branched(with, "b")
	for _, start := range []*paimon.Table{plain, with} {
		for at, reached := 1, true; reached; at++ {
			table, faults := clone(t, start), &storetest.Faults{Kind: storetest.CutAfter, At: at}
			dying := storetest.WithHook(ctx, storetest.Interceptor(func(call storetest.Call, effect func() error) error {
				if !call.Writes() {
					return effect()
				}
				return faults.Intercept(call, effect)
			}).Wrap)
			if start == plain {
				_, _ = table.CreateBranch(dying, "b", 0)
			} else {
				_ = table.DropBranch(dying, "b")
			}
			reached = faults.Reached()
			if branch, err := table.OpenBranch(ctx, "b"); !errors.Is(err, fs.ErrNotExist) {
				expect(t, scan(must(branch, err), "n", ""), "2")
			}
			if err := table.DropBranch(ctx, "b"); err != nil && !errors.Is(err, fs.ErrNotExist) {
				t.Fatal(err)
			}
			expect(t, named(table, "tag-"))
			expect(t, scan(branched(table, "b"), "n", ""), "2")
		}
	}
}

func TestADropRemovesWhatOnlyTheBranchHeld(t *testing.T) {
	t.Parallel()
	table := counted(t, 2, nil)
	branched(table, "b")
	compact(t, table, paimon.CompactOptions{})
	must(table.Cleanup(ctx, allVersions))
	must(0, table.DropBranch(ctx, "b"))
	expect(t, must(table.Cleanup(ctx, everything)).Files)
}

func TestADropSparesABranchWithASlashInItsName(t *testing.T) {
	t.Parallel()
	table := counted(t, 1, nil)
	put(table, "branch/branch-feature/x/schema/schema-0", content(table, "schema/schema-0"))
	says(t, table.DropBranch(ctx, "feature"), graft.ErrInput, `"feature/x"`)
	expectText(t, len(named(table, "branch-feature")), "1")
}

// Paimon's expiry asks only the nearest earlier tag about a file that a snapshot drops.
func TestARestoreTagsItself(t *testing.T) {
	t.Parallel()
	table := counted(t, 2, nil)
	compact(t, table, paimon.CompactOptions{})
	must(table.Restore(ctx, 1, paimon.RestoreOptions{}))
	var versions []uint64
	for _, tag := range must(table.Tags(ctx)) {
		versions = append(versions, tag.Version)
	}
	slices.Sort(versions)
	expectText(t, versions, "[2 4]")
}

func TestABranchInheritsNoTagOfALaterVersion(t *testing.T) {
	t.Parallel()
	b := branched(counted(t, 1, nil), "b")
	increment(b)
	c := branched(b, "c")
	must(c.CreateBranch(ctx, "d", 1))
	d := must(c.OpenBranch(ctx, "d"))
	for _, name := range named(d, "tag-") {
		if !strings.Contains(content(d, name), `"id": 1,`) {
			t.Errorf("the branch from version 1 has the tag %s", content(d, name))
		}
	}
	expectText(t, len(named(d, "tag-")), "2")
}
