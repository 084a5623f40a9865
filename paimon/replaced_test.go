package paimon_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/internal/table/tablebase"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
)

// hooked is a store that calls a function before it writes a file.
type hooked struct {
	store.Store
	before func(name string)
}

func (s hooked) Create(ctx context.Context, name string) (store.Writer, error) {
	s.before(name)
	return s.Store.Create(ctx, name)
}

func (s hooked) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	s.before(name)
	return s.Store.PutIfAbsent(ctx, name, data)
}

// beforeWriting returns a context in which other runs once, just before the first
// write of a file in one of some folders, which are joined by |. Further such writes
// wait for it.
func beforeWriting(folders string, other func()) context.Context {
	once := sync.OnceFunc(other)
	before := func(name string) {
		folder, _, _ := strings.Cut(name, "/")
		if slices.Contains(strings.Split(folders, "|"), folder) {
			once()
		}
	}
	return storetest.WithHook(ctx, func(s store.Store) store.Store { return hooked{s, before} })
}

func TestTableMadeAgainDuringACommit(t *testing.T) {
	t.Parallel()
	merging := func(spec graft.Spec, rows ...string) func(context.Context, *paimon.Table) error {
		return func(ctx context.Context, table *paimon.Table) error {
			_, err := graft.Merge(ctx, table, csv(rows...), spec)
			return err
		}
	}
	widening := on("k")
	widening.AddColumns = true
	commits := map[string]func(context.Context, *paimon.Table) error{
		"append": func(ctx context.Context, table *paimon.Table) error {
			_, err := graft.Append(ctx, table, csv("k,v", "3,x"), graft.AppendOptions{})
			return err
		},
		"restore": func(ctx context.Context, table *paimon.Table) error {
			_, err := table.Restore(ctx, 1, paimon.RestoreOptions{})
			return err
		},
		"insert":      merging(on("k"), "k,v", "3,x"),
		"update":      merging(on("k"), "k,v", "1,x"),
		"delete":      merging(on("k", remove), "k", "1"),
		"add columns": merging(widening, "k,w", "1,x"),
	}
	for name, commit := range commits {
		t.Run(name, func(t *testing.T) {
			table := create(t, paimon.CreateOptions{}, csv("k,v", "1,old"))
			must(graft.Append(ctx, table, csv("k,v", "2,old"), graft.AppendOptions{}))
			// The other table has the same columns, versions and row ids.
			other := create(t, paimon.CreateOptions{}, csv("k,v", "7,new"))
			must(graft.Append(ctx, other, csv("k,v", "8,new"), graft.AppendOptions{}))
			want := files(other, "")
			moment := "manifest|index"
			if name == "add columns" {
				moment = "bucket-0" // it stores the schema before any manifest
			}
			err := commit(beforeWriting(moment, func() {
				must(0, errors.Join(os.RemoveAll(table.Path()), os.Rename(other.Path(), table.Path())))
			}), table)
			if !errors.Is(err, graft.ErrConflict) {
				t.Errorf("got %v, want a conflict", err)
			}
			expect(t, files(table, ""), want...)
			expect(t, scan(table, "", ""), `7 "new"`, `8 "new"`)
		})
	}
}

func TestTableReplacedByItsBackupDuringACommit(t *testing.T) {
	table := stored(t, "types")
	want := files(table, "")
	_, err := graft.Append(beforeWriting("manifest", func() {
		must(0, os.RemoveAll(table.Path()))
		must(0, os.CopyFS(table.Path(), os.DirFS("testdata/warehouse/db.db/types")))
	}), table, csv("k", "9"), graft.AppendOptions{})
	if !errors.Is(err, graft.ErrConflict) {
		t.Errorf("got %v, want a conflict", err)
	}
	expect(t, files(table, ""), want...)
}

func TestTableMadeAgainWhileItIsRead(t *testing.T) {
	t.Parallel()
	table := create(t, paimon.CreateOptions{}, csv("k,v", "1,old"))
	other := create(t, paimon.CreateOptions{}, csv("k,v", "1,new"))
	_, err := graft.Merge(ctx, table, csv("k,v", "1,x"), meanwhile(on("k"), func() {
		must(0, errors.Join(os.RemoveAll(table.Path()), os.Rename(other.Path(), table.Path())))
	}))
	if !errors.Is(err, graft.ErrConflict) {
		t.Errorf("got %v, want a conflict", err)
	}
	expect(t, scan(table, "", ""), `1 "new"`)
}

func TestTwoCreates(t *testing.T) {
	t.Parallel()
	for _, moment := range []string{"manifest", "schema", "snapshot"} {
		path := filepath.Join(t.TempDir(), "t")
		var winner *paimon.Table
		_, _, err := paimon.CreateHookable(beforeWriting(moment, func() {
			var err error
			winner, _, err = paimon.CreateHookable(ctx, path, csv("k", "2"), paimon.CreateOptions{})
			must(0, err)
		}), path, csv("k", "1"), paimon.CreateOptions{})
		if !errors.Is(err, graft.ErrInput) || !strings.Contains(err.Error(), "already a table") {
			t.Errorf("overtaken before %s: got %v", moment, err)
		}
		expect(t, scan(winner, "", ""), "2")
		expect(t, must(winner.Cleanup(ctx, paimon.CleanupOptions{Grace: -1})).Files)
	}
}

func TestCreatesOfBothFormats(t *testing.T) {
	t.Parallel()
	place := registry.Place{Settings: tablebase.Settings{Wrap: storetest.Hookable}}
	asLance := func(ctx context.Context, path string) error {
		_, err := place.Create(ctx, "lance", path, csv("k", "1"), registry.CreateOptions{})
		return err
	}
	asPaimon := func(ctx context.Context, path string) error {
		_, err := place.Create(ctx, "paimon", path, csv("k", "1"), registry.CreateOptions{})
		return err
	}
	for _, race := range []struct {
		slow, quick func(context.Context, string) error
		moments     []string
	}{
		{asLance, asPaimon, []string{"data", "_transactions", "_versions"}},
		{asPaimon, asLance, []string{"manifest", "schema", "snapshot"}},
	} {
		for _, moment := range race.moments {
			path := filepath.Join(t.TempDir(), "t")
			var quickErr error
			slowErr := race.slow(beforeWriting(moment, func() { quickErr = race.quick(ctx, path) }), path)
			_, lanceErr := lance.Open(ctx, path)
			_, paimonErr := paimon.OpenHookable(ctx, path)
			if (slowErr == nil) == (quickErr == nil) || (lanceErr == nil) == (paimonErr == nil) {
				t.Errorf("overtaken before %s: the creates gave %v and %v, and the opens %v and %v", moment, slowErr, quickErr, lanceErr, paimonErr)
			}
		}
	}
}

func TestCreateFinishesOneThatCrashed(t *testing.T) {
	t.Parallel()
	table := create(t, paimon.CreateOptions{}, csv("k", "1"))
	must(0, os.RemoveAll(inside(table, "snapshot")))
	if _, _, err := paimon.CreateHookable(ctx, table.Path(), csv("other", "1"), paimon.CreateOptions{}); !errors.Is(err, graft.ErrInput) {
		t.Fatalf("with other columns: got %v", err)
	}
	if _, _, err := paimon.CreateHookable(ctx, table.Path(), csv("k", "1"), paimon.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	expect(t, scan(table, "", ""), "1")
}
