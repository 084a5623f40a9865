package lance_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/source"
)

var (
	allVersions = lance.CleanupOptions{OlderThan: -1}
	everything  = lance.CleanupOptions{OlderThan: -1, Grace: -1}
)

// churned has three versions, of which the last shares no file with the first.
func churned(t *testing.T) *lance.Table {
	table := fourRows(t, true)
	upsertPairs(table, "1e 3f")
	upsertPairs(table, "2g 4h")
	return table
}

// age makes all files older than the default grace.
func age(table *lance.Table) {
	for _, name := range filesOf(table) {
		succeed(os.Chtimes(filepath.Join(table.Path(), name), time.Time{}, time.Now().Add(-8*24*time.Hour)))
	}
}

func TestCleanupRemovesOnlyGarbage(t *testing.T) {
	table := churned(t)
	const id = "0b0e7c3c-3c0e-4a8e-9d52-0d1f6c1d2a11"
	garbage := []string{"_deletions/0-1-5.bin", "_graft/job/3f/1", "_graft/job/results", "_indices/" + id + "/page_data.lance", "_transactions/0-x.txn", "_versions/.X.tmp", "data/lost.lance", "data/lost/1.blob"}
	foreign := []string{"notes.txt", "data/readme.md", "data/sub/x.lance", "data/a%20b.lance", "_indices/mine/x", "_deletions/x.bin", "_versions/1.manifest#1", "_blobs/data/x.lance"}
	for _, name := range slices.Concat(garbage, foreign) {
		plant(table, name, "x")
	}
	if r := need(table.Cleanup(ctx, lance.CleanupOptions{})); len(r.Files) > 0 || r.YoungFiles != len(garbage) {
		t.Fatalf("the default cleanup of a new table gave %+v", r)
	}
	age(table)
	if r := need(table.Cleanup(ctx, lance.CleanupOptions{})); !slices.Equal(r.Files, garbage) || r.Bytes != int64(len(garbage)) {
		t.Fatalf("got %+v, want the files %v", r, garbage)
	}
	before := filesOf(table)
	planned := need(table.Cleanup(ctx, lance.CleanupOptions{OlderThan: -1, DryRun: true}))
	if !slices.Equal(filesOf(table), before) {
		t.Fatal("a dry run removed files")
	}
	// Of versions 1 and 2: two each of manifests, transactions, data and deletion files.
	if r := need(table.Cleanup(ctx, allVersions)); !slices.Equal(r.Files, planned.Files) || len(r.Files) != 8 || len(filesOf(table)) != len(before)-8 {
		t.Fatalf("removed %v, planned %v", r.Files, planned.Files)
	}
	for _, name := range foreign {
		need(os.Stat(filepath.Join(table.Path(), name)))
	}
	if _, err := os.Stat(filepath.Join(table.Path(), "_indices", id)); err == nil {
		t.Error("an empty folder is left")
	}
	wholeVersions(t, table)
	wantPairs(t, table, "1e 2g 3f 4h")
}

func TestCleanupKeepsReferences(t *testing.T) {
	first := filepath.Join("_versions", "18446744073709551614.manifest")
	for name, keep := range map[string]func(*lance.Table){
		"tag":    func(table *lance.Table) { plant(table, "_refs/tags/a.json", `{"branch":null,"version":1}`) },
		"branch": func(table *lance.Table) { plant(table, "_refs/branches/a%2Fb.json", `{"parentVersion":1}`) },
		"tree": func(table *lance.Table) {
			plant(table, filepath.Join("tree/a/b", first), string(need(os.ReadFile(filepath.Join(table.Path(), first)))))
		},
		"detached": func(table *lance.Table) {
			plant(table, "_versions/d9.manifest", string(need(os.ReadFile(filepath.Join(table.Path(), first)))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			table := churned(t)
			manifest := need(os.ReadFile(filepath.Join(table.Path(), first)))
			keep(table)
			r := need(table.Cleanup(ctx, everything))
			if want := map[bool][]uint64{true: {2}, false: {1, 2}}[name == "tag" || name == "branch"]; !slices.Equal(r.Versions, want) {
				t.Fatalf("removed the versions %v, want %v", r.Versions, want)
			}
			plant(table, first, string(manifest))
			wholeVersions(t, table)
		})
	}
}

func TestCleanupRefusesWhatItCannotJudge(t *testing.T) {
	for want, spoil := range map[string]func(*lance.Table){
		"does not name a version": func(table *lance.Table) { plant(table, "_refs/tags/a.json", `{}`) },
		"is no manifest":          func(table *lance.Table) { plant(table, "tree/a/_versions/1.manifest", "") },
		"retention leases": func(table *lance.Table) {
			editManifest(table, func(m *pb.Manifest, _ *pb.IndexSection) { m.WriterFeatureFlags |= 1 << 20 })
		},
	} {
		table := churned(t)
		spoil(table)
		before := filesOf(table)
		_, err := table.Cleanup(ctx, everything)
		wantClass(t, err, err, want)
		if !slices.Equal(filesOf(table), before) {
			t.Errorf("%s: files were removed", want)
		}
	}
}

func TestCleanupStaysInsideTheTable(t *testing.T) {
	table := fourRows(t, true)
	outside := []string{plant(table, "../other/x.lance", "x"), plant(table, "../other/1.blob", "x")}
	editManifest(table, func(m *pb.Manifest, _ *pb.IndexSection) {
		m.Fragments[0].Files = append(m.Fragments[0].Files, &pb.DataFile{Path: "../../other/x.lance", FileMajorVersion: 2, FileMinorVersion: 2})
	})
	succeed(os.Symlink(filepath.Dir(outside[0]), filepath.Join(table.Path(), "data", "linked")))
	upsertPairs(table, "1e 2f")
	if r := need(table.Cleanup(ctx, everything)); len(r.Versions) != 1 {
		t.Fatalf("got %+v", r)
	}
	for _, path := range outside {
		need(os.Stat(path))
	}
}

func TestCleanupThatStopsLeavesWholeVersions(t *testing.T) {
	atEveryCall(t, func(interrupted func(func() error) context.Context) {
		table := churned(t)
		_, _ = table.Cleanup(interrupted(func() error { return errors.New("power failure") }), everything)
		wholeVersions(t, table)
		need(table.Cleanup(ctx, everything))
		if files := filesOf(table); len(files) != 5 { // two data files, a transaction, a manifest and the hint
			t.Fatalf("a second cleanup left %v", files)
		}
		wantPairs(t, table, "1e 2g 3f 4h")
	})
}

func TestMergeOutlivesItsVersion(t *testing.T) {
	atEveryCall(t, func(interrupted func(func() error) context.Context) {
		table, others := fourRows(t, true), "1a 2b 3c 4d"
		age(table)
		r := need(upsertIn(interrupted(func() error {
			upsertPairs(table, "1e 2f")
			upsertPairs(table, "3g 4h")
			need(table.Cleanup(ctx, allVersions))
			others = "1e 2f 3g 4h"
			return nil
		}), table, "5x", graft.WriteRows))
		wantPairs(t, table, others+" 5x")
		if versions := wholeVersions(t, table); r.Version != versions[len(versions)-1] {
			t.Fatalf("the merge made version %d of %v", r.Version, versions)
		}
	})
}

func TestCompactionBesideCleanup(t *testing.T) {
	atEveryCall(t, func(interrupted func(func() error) context.Context) {
		table, want := fourRows(t, true), "1a 2b 3c 4d"
		_, err := table.Compact(interrupted(func() error {
			upsertPairs(table, "1e 2f")
			need(table.Cleanup(ctx, allVersions))
			want = "1e 2f 3c 4d"
			return nil
		}), lance.CompactOptions{})
		if err != nil && !errors.Is(err, graft.ErrConflict) {
			t.Fatal(err)
		}
		wholeVersions(t, table)
		wantPairs(t, table, want)
	})
}

func TestCleanupDuringRestore(t *testing.T) {
	outcomes := map[bool]int{}
	atEveryCall(t, func(interrupted func(func() error) context.Context) {
		table := churned(t)
		age(table)
		_, err := table.Restore(interrupted(func() error {
			need(table.Cleanup(ctx, allVersions))
			need(table.Cleanup(ctx, allVersions))
			return nil
		}), 1, lance.RestoreOptions{})
		outcomes[err == nil]++
		if err != nil && !errors.Is(err, graft.ErrConflict) && !errors.Is(err, graft.ErrInput) {
			t.Fatal(err)
		}
		wholeVersions(t, table)
		wantPairs(t, table, map[bool]string{true: "1a 2b 3c 4d", false: "1e 2g 3f 4h"}[err == nil])
	})
	if outcomes[true] < 2 || outcomes[false] == 0 {
		t.Errorf("the restore won %d times and lost %d times", outcomes[true], outcomes[false])
	}
}

// stalled holds a commit back just before its manifest is stored.
type stalled struct {
	store.Store
	arrived, proceed chan struct{}
}

func (s stalled) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	close(s.arrived)
	<-s.proceed
	return s.Store.PutIfAbsent(ctx, name, data)
}

// The restore either ends at once, or passes its checks and ends after two cleanups.
func TestRestoreDuringCleanup(t *testing.T) {
	for _, slow := range []bool{false, true} {
		atEveryCall(t, func(interrupted func(func() error) context.Context) {
			table, failure := churned(t), errors.New("no restore")
			age(table)
			arrived, proceed, done := make(chan struct{}), make(chan struct{}), make(chan struct{})
			finish := func() {}
			need(table.Cleanup(interrupted(func() error {
				go func() {
					defer close(done)
					wrap := func(s store.Store) store.Store { return stalled{s, arrived, proceed} }
					_, failure = table.Restore(storetest.WithHook(ctx, wrap), 1, lance.RestoreOptions{})
				}()
				select {
				case <-arrived:
				case <-done:
				}
				finish = func() { close(proceed); <-done; finish = func() {} }
				if !slow {
					finish()
				}
				return nil
			}), allVersions))
			need(table.Cleanup(ctx, allVersions))
			finish()
			wholeVersions(t, table)
			wantPairs(t, table, map[bool]string{true: "1a 2b 3c 4d", false: "1e 2g 3f 4h"}[failure == nil])
		})
	}
}

func TestRestore(t *testing.T) {
	table := fourRows(t, true)
	batch := func() graft.Result {
		return need(graft.Merge(ctx, table, source.FromReader(pairs("5e")), graft.Spec{On: graft.Keys("k"), CommitID: "batch"}))
	}
	batch()
	if version := need(table.Restore(ctx, 1, lance.RestoreOptions{})); version != 3 || !batch().Committed {
		t.Fatalf("version %d did not undo the commit id", version)
	}
	wantPairs(t, table, "1a/0/0 2b/1/1 3c/2/4294967296 4d/3/4294967297 5e/5/12884901888", "_rowid", "_rowaddr")
	need(table.Restore(ctx, 2, lance.RestoreOptions{}))
	if r := batch(); !r.Replayed || r.Version != 2 {
		t.Fatalf("got %+v, want a replay of version 2", r)
	}
	_, err := table.Restore(ctx, 9, lance.RestoreOptions{})
	wantClass(t, err, graft.ErrInput, "no version 9")
	succeed(os.RemoveAll(filepath.Join(table.Path(), "data")))
	_, err = table.Restore(ctx, 1, lance.RestoreOptions{})
	wantClass(t, err, graft.ErrDamaged, "is missing")
}

func TestRestoreAfterALostRace(t *testing.T) {
	atEveryCall(t, func(interrupted func(func() error) context.Context) {
		table, want := fourRows(t, true), "1a/0 2b/1 3c/2 4d/3 6f/4"
		need(table.Restore(interrupted(func() error {
			upsertPairs(table, "5e")
			want = "1a/0 2b/1 3c/2 4d/3 6f/5"
			return nil
		}), 1, lance.RestoreOptions{}))
		upsertPairs(table, "6f")
		wantPairs(t, table, want, "_rowid")
	})
}
