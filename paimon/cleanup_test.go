package paimon_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/paimon"
)

var (
	allVersions = paimon.CleanupOptions{OlderThan: -1}
	everything  = paimon.CleanupOptions{OlderThan: -1, Grace: -1}
)

const anyUUID = "01234567-89ab-cdef-0123-456789abcdef"

func put(table *paimon.Table, name, text string) {
	must(0, os.MkdirAll(filepath.Dir(inside(table, name)), 0o777))
	must(0, os.WriteFile(inside(table, name), []byte(text), 0o666))
}

// named lists the files that have a text in their paths.
func named(table *paimon.Table, text string) []string {
	return slices.DeleteFunc(files(table, ""), func(name string) bool { return !strings.Contains(name, text) })
}

func content(table *paimon.Table, name string) string {
	return string(must(os.ReadFile(inside(table, name))))
}

func expectText(t *testing.T, got any, want string) {
	t.Helper()
	expect(t, []string{fmt.Sprint(got)}, want)
}

// counted returns a table of so many versions, in each of which n is the version.
func counted(t *testing.T, versions int, options map[string]string) *paimon.Table {
	table := create(t, paimon.CreateOptions{Options: options}, csv("k,n", "0,1"))
	for range versions - 1 {
		increment(table)
	}
	return table
}

func increment(table *paimon.Table) {
	must(graft.Merge(ctx, table, csv("k", "0"), on("k", "MATCHED THEN UPDATE SET n = t.n + 1")))
}

// clone copies a table with links, which keep the times of its files.
func clone(t *testing.T, table *paimon.Table) *paimon.Table {
	path := t.TempDir()
	for _, name := range files(table, "") {
		must(0, os.MkdirAll(filepath.Dir(filepath.Join(path, name)), 0o777))
		must(0, os.Link(inside(table, name), filepath.Join(path, name)))
	}
	return must(paimon.OpenHookable(ctx, path))
}

func TestUpkeepUndoesTheGrowthOfSmallMerges(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	rows := []string{"k,n,text"}
	for k := range 20_000 {
		rows = append(rows, fmt.Sprintf("%d,%d,%x", k, random.Int64(), random.Int64()))
	}
	table := create(t, paimon.CreateOptions{}, csv(rows...))
	first := must(table.Usage(ctx))
	batch := func(i int) graft.Result {
		spec := on("k", "MATCHED AND s.n = 0 THEN DELETE", update, "NOT MATCHED THEN INSERT *")
		spec.CommitID = fmt.Sprint("batch", i)
		return must(graft.Merge(ctx, table, csv("k,n,text", fmt.Sprint(i, ",0,a"), fmt.Sprint(i*300+99, ",1,b"), fmt.Sprint(-i-1, ",1,c")), spec))
	}
	for i := range 50 {
		batch(i)
	}
	before, grown := scan(table, "k n text _ROW_ID", ""), must(table.Usage(ctx))
	compact(t, table, paimon.CompactOptions{})
	compacted := must(table.Usage(ctx))
	must(table.Cleanup(ctx, allVersions))
	last := must(table.Usage(ctx))
	if grown.TotalBytes < 10*first.TotalBytes || last.TotalBytes > first.TotalBytes*3/2 {
		t.Errorf("the table had %d bytes, then %d, and now %d", first.TotalBytes, grown.TotalBytes, last.TotalBytes)
	}
	for i, want := range []string{"", "compact", "cleanup", ""} {
		var due []string
		for _, each := range []paimon.Usage{first, grown, compacted, last}[i].Due {
			due = append(due, strings.TrimPrefix(each.Command, "graft "))
		}
		expect(t, due, strings.Fields(want)...)
	}
	for i := range 50 {
		if r := batch(i); !r.Replayed {
			t.Fatalf("batch %d gave %+v", i, r)
		}
	}
	expect(t, scan(table, "k n text _ROW_ID", ""), before...)
}

func TestRetention(t *testing.T) {
	t.Parallel()
	// Version v was committed 14 - v days and an hour ago.
	start := counted(t, 14, nil)
	for v := range 14 {
		name, at := fmt.Sprint("snapshot/snapshot-", v+1), time.Now().Add(-time.Duration(24*(13-v)+1)*time.Hour)
		put(start, name, regexp.MustCompile(`"timeMillis": \d+`).ReplaceAllString(content(start, name), fmt.Sprint(`"timeMillis": `, at.UnixMilli())))
	}
	const few, day = `"snapshot.num-retained.min": "1",`, 24 * time.Hour
	for _, c := range []struct {
		options   string
		olderThan time.Duration
		expired   int
	}{
		{"", 0, 4},
		{few, 0, 6},
		{few + `"snapshot.num-retained.max": "1",`, 0, 6},
		{few + `"snapshot.time-retained": "10 d",`, 0, 3},
		{few + `"snapshot.time-retained": "10 d", "snapshot.num-retained.max": "9",`, 0, 5},
		{few + `"changelog.time-retained": "264h",`, 0, 2},
		{few + `"changelog.num-retained.min": "13",`, 0, 1},
		{`"snapshot.time-retained": "soon",`, 2 * day, 11},
		{`"snapshot.time-retained": "30 d",`, -1, 13},
	} {
		table := clone(t, start)
		schema := strings.Replace(content(table, "schema/schema-0"), `"options": {`, `"options": {`+c.options, 1)
		must(0, os.Remove(inside(table, "schema/schema-0")))
		put(table, "schema/schema-0", schema)
		if r := must(table.Cleanup(ctx, paimon.CleanupOptions{OlderThan: c.olderThan, DryRun: true})); len(r.Versions) != c.expired {
			t.Errorf("%+v expires %v", c, r.Versions)
		}
		if _, err := table.Cleanup(ctx, paimon.CleanupOptions{DryRun: true}); strings.Contains(c.options, "soon") != errors.Is(err, graft.ErrInput) {
			t.Errorf("%+v gave %v", c, err)
		}
	}
}

func TestCleanupSparesConsumersAndTags(t *testing.T) {
	t.Parallel()
	table := counted(t, 4, nil)
	compact(t, table, paimon.CompactOptions{})
	must(table.CreateTag(ctx, "two", 2))
	put(table, "consumer/consumer-slow", `{"nextSnapshot": 4}`)
	put(table, "consumer/consumer-fast", `{"nextSnapshot": 6}`)
	put(table, "snapshot/LATEST", "3")
	planned := must(table.Cleanup(ctx, paimon.CleanupOptions{OlderThan: -1, DryRun: true}))
	r := must(table.Cleanup(ctx, allVersions))
	expectText(t, r, fmt.Sprint(planned))
	expectText(t, fmt.Sprint(r.Versions, r.Tags, r.Notes), `[1 2 3] [two] [kept the versions from 4 on for the consumer "slow"]`)
	expect(t, []string{content(table, "snapshot/EARLIEST"), content(table, "snapshot/LATEST")}, "4", "5")

	must(0, os.Remove(inside(table, "consumer/consumer-slow")))
	must(table.Cleanup(ctx, allVersions))
	expectText(t, len(files(table, ".parquet")), "3")
	expect(t, lines(must(table.Scan(ctx, paimon.ScanOptions{Version: 2}))), "0 2")
	must(0, table.DropTag(ctx, "two"))
	must(table.Cleanup(ctx, everything))
	expectText(t, len(files(table, ".parquet")), "1")
	expect(t, scan(table, "n", ""), "4")
}

func TestCleanupRemovesOnlyFilesThatItKnows(t *testing.T) {
	t.Parallel()
	table := create(t, paimon.CreateOptions{PartitionBy: []string{"p"}}, csv("k,p", "0,a"))
	orphans := strings.Fields(strings.ReplaceAll(`
		_graft/job/0 index/btree-global-index-ID.index index/index-ID-0 manifest/index-manifest-ID manifest/manifest-ID-3
		manifest/manifest-list-graft-ID-0 p=a/bucket-0/changelog-ID-0.orc p=a/bucket-0/data-ID-0.blob p=a/bucket-0/data-ID-1.parquet.index
		p=b/bucket-postpone/data--u-me-s-0-w-ID-0.avro snapshot/.snapshot-2.ID.tmp statistics/stat-ID-0`, "ID", anyUUID))
	foreign := strings.Fields(strings.ReplaceAll(`
		notes.txt bucket-0/data-ID-0.parquet backup/p=a/bucket-0/data-ID-0.parquet manifest/manifest-1 index/mine/index-ID-0
		p=a/bucket-0/data-ID-0.parquet.bak p=a/bucket-0/data-ID-0.managed.blob p=a/bucket-0/old-data-ID-0.parquet`, "ID", anyUUID))
	kept := slices.Sorted(slices.Values(slices.Concat(files(table, ""), foreign)))
	for _, name := range slices.Concat(orphans, foreign) {
		put(table, name, "")
	}
	if r := must(table.Cleanup(ctx, allVersions)); len(r.Files) > 0 || r.YoungFiles != len(orphans) {
		t.Fatalf("got %+v", r)
	}
	r := must(table.Cleanup(ctx, everything))
	expect(t, r.Files, orphans...)
	expect(t, r.Notes, "kept what graft does not know as a table's file: 4 in all, such as manifest/manifest-1")
	expect(t, slices.Sorted(slices.Values(files(table, ""))), kept...)
}

func TestCleanupSparesLinksAndInnerTables(t *testing.T) {
	t.Parallel()
	table := create(t, paimon.CreateOptions{}, csv("k", "1"))
	if _, _, err := paimon.CreateHookable(ctx, inside(table, "inner"), csv("k", "2"), paimon.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	moved := filepath.Join(t.TempDir(), "snapshot")
	must(0, errors.Join(os.Rename(inside(table, "snapshot/snapshot-1"), moved), os.Symlink(moved, inside(table, "snapshot/snapshot-1"))))
	expect(t, must(table.Cleanup(ctx, everything)).Files)
}

func TestCleanupRefusesWhatMayNameFiles(t *testing.T) {
	t.Parallel()
	for says, change := range map[string]func(*paimon.Table){
		"the key sketches": func(table *paimon.Table) { edit(table, "snapshot/snapshot-2", `"id"`, `"sketches": "a", "id"`) },
		"the version 4":    func(table *paimon.Table) { edit(table, "snapshot/snapshot-1", `"version": 3`, `"version": 4`) },
		"Iceberg":          func(table *paimon.Table) { put(table, "metadata/v1.metadata.json", "") },
		"is a folder":      func(table *paimon.Table) { put(table, "tag/tag-a/b", "") },
		"is damaged":       func(table *paimon.Table) { put(table, "branch/branch-b/tag/tag-a", "{") },
		"is missing":       func(table *paimon.Table) { must(0, os.Remove(inside(table, named(table, "manifest-graft")[0]))) },
	} {
		table := counted(t, 2, nil)
		change(table)
		before := files(table, "")
		if _, err := table.Cleanup(ctx, everything); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("got %v, want %q", err, says)
		}
		expect(t, files(table, ""), before...)
	}
}

// beside runs an operation on copies of a table. In the first run an event happens just before
// its first storage call, in the second before the second, and so on.
func beside(t *testing.T, start *paimon.Table, operation func(ctx contextWithEvent, table *paimon.Table), event func(*paimon.Table)) {
	for at, reached := 1, true; reached; at++ {
		table := clone(t, start)
		other := must(paimon.Open(ctx, table.Path()))
		var mu sync.Mutex
		calls := 0
		happen := sync.OnceFunc(func() { event(other) })
		hook := storetest.Interceptor(func(call storetest.Call, effect func() error) error {
			mu.Lock()
			defer mu.Unlock()
			isFixed := call.Method == "Open" && strings.Contains(call.Name, "graft-")
			if !isFixed && !slices.Contains([]string{"ReadAt", "ReadEnd", "Write", "Close", "Abort"}, call.Method) {
				calls++
				if calls == at {
					happen()
				}
			}
			return effect()
		})
		operation(contextWithEvent{storetest.WithHook(ctx, hook.Wrap), happen}, table)
		reached = calls >= at
	}
}

type contextWithEvent struct {
	context.Context
	// finish has the event happen, unless it has.
	finish func()
}

// A writer whose base is old must not succeed by taking the number of an expired snapshot.
func TestCleanupFreesNoNumberThatAWriterWants(t *testing.T) {
	t.Parallel()
	beside(t, counted(t, 1, nil), func(during contextWithEvent, table *paimon.Table) {
		must(graft.Merge(during, table, csv("k", "0"), on("k", "MATCHED THEN UPDATE SET n = t.n + 100")))
		during.finish()
		expect(t, scan(table, "n", ""), "103")
	}, func(table *paimon.Table) {
		increment(table)
		increment(table)
		must(table.Cleanup(ctx, allVersions))
	})
}

// The same, where the others commit before the writer has a file by which a cleanup would know it.
func TestAWriterNoticesNewerSnapshotsBeforeTheyExpire(t *testing.T) {
	t.Parallel()
	table := counted(t, 1, nil)
	spec := meanwhile(on("k", "MATCHED THEN UPDATE SET n = t.n + 100"), func() {
		increment(table)
		increment(table)
		for _, name := range named(table, "snapshot-") {
			must(0, os.Chtimes(inside(table, name), time.Time{}, time.Now().Add(-time.Minute)))
		}
	})
	hook := storetest.Interceptor(func(call storetest.Call, effect func() error) error {
		if call.Method == "PutIfAbsent" {
			must(table.Cleanup(ctx, allVersions))
		}
		return effect()
	})
	must(graft.Merge(storetest.WithHook(ctx, hook.Wrap), table, csv("k", "0"), spec))
	expect(t, scan(table, "n", ""), "103")
}

func TestCleanupBesideWhatNeedsAnOldVersion(t *testing.T) {
	t.Parallel()
	start := counted(t, 2, nil)
	compact(t, start, paimon.CompactOptions{})
	// Each returns how the version that it keeps is named.
	for name, keep := range map[string]func(context.Context, *paimon.Table) (string, error){
		"tag": func(ctx context.Context, table *paimon.Table) (string, error) {
			_, err := table.CreateTag(ctx, "kept", 1)
			return "kept", err
		},
		"branch": func(ctx context.Context, table *paimon.Table) (string, error) {
			_, err := table.CreateBranch(ctx, "kept", 1)
			return "kept:latest", err
		},
		"restore": func(ctx context.Context, table *paimon.Table) (string, error) {
			_, err := table.Restore(ctx, 1, paimon.RestoreOptions{})
			return "main:latest", err
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var ref string
			var err error
			judge := func(table *paimon.Table) {
				if err != nil {
					if !errors.Is(err, graft.ErrConflict) && !errors.Is(err, graft.ErrInput) {
						t.Fatal(err)
					}
					expect(t, slices.Concat(named(table, "tag-"), named(table, "branch-")))
					return
				}
				branch, version, err := table.Resolve(ctx, ref)
				expect(t, lines(must(must(branch, err).Scan(ctx, paimon.ScanOptions{Version: version}))), "0 1")
			}
			beside(t, start, func(during contextWithEvent, table *paimon.Table) {
				ref, err = keep(during, table)
				during.finish()
				judge(table)
			}, func(table *paimon.Table) { must(table.Cleanup(ctx, allVersions)) })
			beside(t, start, func(during contextWithEvent, table *paimon.Table) {
				must(table.Cleanup(during, allVersions))
				during.finish()
				judge(table)
			}, func(table *paimon.Table) { ref, err = keep(ctx, table) })
		})
	}
}

func TestCleanupRemovesTheTagsOfARestore(t *testing.T) {
	t.Parallel()
	table := counted(t, 2, nil)
	compact(t, table, paimon.CompactOptions{})
	must(table.CreateTag(ctx, "one", 1))
	must(table.Cleanup(ctx, allVersions))
	must(table.Restore(ctx, 1, paimon.RestoreOptions{}))
	// Paimon would remove the restored file with the older tag, were it not for graft's.
	must(table.Cleanup(ctx, allVersions))
	expectText(t, len(files(table, "-restored-1-as-4")), "2")
	must(0, table.DropTag(ctx, "one"))
	must(table.Cleanup(ctx, allVersions))
	expect(t, named(table, "tag-"))
	expect(t, scan(table, "", ""), "0 1")
}

// graft 0.1.0 kept commit ids only in a property, which other writers do not carry forward.
func TestCleanupKeepsTheLastSnapshotWithCommitIDs(t *testing.T) {
	t.Parallel()
	table := counted(t, 1, nil)
	batch := on("k")
	batch.CommitID = "batch"
	must(graft.Merge(ctx, table, csv("k,n", "0,7"), batch))
	increment(table)
	for _, name := range []string{"snapshot/snapshot-2", "snapshot/snapshot-3"} {
		put(table, name, regexp.MustCompile(`"indexManifest": ".*",`).ReplaceAllString(content(table, name), ""))
	}
	edit(table, "snapshot/snapshot-3", `"properties"`, `"logOffsets"`)
	expectText(t, must(table.Cleanup(ctx, everything)).Versions, "[1]")
	expectText(t, must(graft.Merge(ctx, table, csv("k,n", "0,7"), batch)).Replayed, "true")
}

func TestOnlyAFileSinceTheFirstSnapshotIsAWriters(t *testing.T) {
	t.Parallel()
	const orphan = "manifest/manifest-" + anyUUID + "-0"
	for minutes, want := range map[int]string{50: "[2 3]", 35: "[]", 25: "[2]", 5: "[2 3]"} {
		table := counted(t, 4, nil)
		expire(table, 1)
		put(table, orphan, "")
		for name, age := range map[string]int{orphan: minutes, "snapshot/snapshot-2": 40, "snapshot/snapshot-3": 30, "snapshot/snapshot-4": 20} {
			must(0, os.Chtimes(inside(table, name), time.Time{}, time.Now().Add(-time.Duration(age)*time.Minute)))
		}
		for _, name := range named(table, "-list-") { // of which version 1 has left some
			must(0, os.Chtimes(inside(table, name), time.Time{}, time.Now().Add(-45*time.Minute)))
		}
		expectText(t, must(table.Cleanup(ctx, allVersions)).Versions, want)
	}
}
