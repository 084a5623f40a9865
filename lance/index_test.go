package lance_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/source"
)

// An index refers to rows in one of these ways.
var references = []string{"addresses", "addresses beside stable ids", "stable ids"}

// withIndex makes the rows 1a to 4d, in one fragment, with an index on v, and
// then appends 5e and 6f, each in a fragment of its own.
func withIndex(t *testing.T, reference, kind string) *lance.Table {
	options := lance.CreateOptions{NoStableRowIDs: reference == "addresses"}
	table, _, err := lance.CreateHookable(ctx, filepath.Join(t.TempDir(), "t.lance"), source.FromReader(pairs("1a 2b 3c 4d")), options)
	need(need(table, err).CreateIndex(ctx, "v", lance.IndexOptions{Type: kind}))
	if reference == "addresses beside stable ids" { // in the first fragment they equal the ids
		editManifest(table, func(_ *pb.Manifest, s *pb.IndexSection) { s.Indices[0].IndexVersion = new(int32(1)) })
	}
	upsertPairs(table, "5e")
	upsertPairs(table, "6f")
	return table
}

// keysWhere returns the sorted keys that a filter finds through indexes.
func keysWhere(t *testing.T, table *lance.Table, where string) string {
	t.Helper()
	rows := need(table.Scan(ctx, lance.ScanOptions{Columns: []string{"k"}, Where: where, UseIndex: "always", Warn: func(message string) { t.Error(message) }}))
	defer rows.Release()
	var keys []string
	for rows.Next() {
		for i := range int(rows.RecordBatch().NumRows()) {
			keys = append(keys, rows.RecordBatch().Column(0).ValueStr(i))
		}
	}
	succeed(rows.Err())
	slices.Sort(keys)
	return strings.Join(keys, " ")
}

// wantIndexed checks the rows, that each value finds just its own, and that the
// indexes hold what they should.
func wantIndexed(t *testing.T, table *lance.Table, want string) {
	t.Helper()
	wantPairs(t, table, want)
	for _, v := range "abcdefxy" {
		var keys []string
		for _, pair := range strings.Fields(want) {
			if key, ok := strings.CutSuffix(pair, string(v)); ok {
				keys = append(keys, key)
			}
		}
		if got := keysWhere(t, table, fmt.Sprintf("v = '%c'", v)); got != strings.Join(keys, " ") {
			t.Fatalf("v = %c finds the keys [%s] in %s", v, got, want)
		}
	}
	if r, err := table.Verify(ctx, lance.VerifyOptions{}); err != nil {
		t.Fatal(err, r.Problems)
	}
}

func wantCoverage(t *testing.T, table *lance.Table, segments int, unindexed int64) {
	t.Helper()
	if index := need(table.Info(ctx)).Indexes[0]; index.Segments != segments || index.UnindexedRows != unindexed {
		t.Fatalf("got %+v, want %d segments and %d unindexed rows", index, segments, unindexed)
	}
}

func optimizeIn(ctx context.Context, table *lance.Table, mode string) (lance.IndexResult, error) {
	return table.OptimizeIndexes(ctx, lance.OptimizeOptions{Mode: mode})
}

func TestIndexedColumnChanges(t *testing.T) {
	for i, reference := range references {
		for k, write := range []graft.WriteMode{graft.WriteRows, graft.WriteColumns} {
			for _, mode := range []string{"append", "merge"} {
				t.Run(fmt.Sprint(reference, ",", write, ",", mode), func(t *testing.T) {
					t.Parallel()
					table := withIndex(t, reference, []string{"btree", "bitmap"}[(i+k)%2])
					need(optimizeIn(ctx, table, "merge"))
					lineage := need(table.Info(ctx)).StableRowIDs
					for _, v := range []string{"x", "y"} {
						want := "1" + v + " 2b 3c 4d 5e 6f"
						need(upsertIn(ctx, table, "1"+v, write))
						wantIndexed(t, table, want)
						need(optimizeIn(ctx, table, mode))
						wantIndexed(t, table, want)
						updated := need(table.Info(ctx)).Version - 1
						need(table.Compact(ctx, lance.CompactOptions{}))
						wantIndexed(t, table, want)
						if lineage {
							wantPairs(t, table, fmt.Sprintf("1%s/0/1/%d 2b/1/1/1 3c/2/1/1 4d/3/1/1 5e/4/3/3 6f/5/4/4", v, updated), "_rowid", "_row_created_at_version", "_row_last_updated_at_version")
						}
						if need(optimizeIn(ctx, table, "append")).Committed {
							t.Fatal("the compaction left rows unindexed")
						}
					}
				})
			}
		}
	}
}

// Lance would return the row for its old value if the first segment kept it.
func TestAppendRewritesOnlyStaleSegments(t *testing.T) {
	for _, reference := range references {
		for _, write := range []graft.WriteMode{graft.WriteRows, graft.WriteColumns} {
			table := withIndex(t, reference, "btree")
			need(optimizeIn(ctx, table, "merge"))
			need(upsertIn(ctx, table, "1x", write))
			before := len(glob(table, "_indices/*"))
			need(optimizeIn(ctx, table, "append"))
			wantCoverage(t, table, 2, 0)
			stale := write == graft.WriteColumns || reference == "stable ids"
			if written := len(glob(table, "_indices/*")) - before; written != map[bool]int{false: 1, true: 2}[stale] {
				t.Errorf("%s, %s: %d segments were written", reference, write, written)
			}
		}
	}
}

func TestOptimizeReadsNoCoveredFragment(t *testing.T) {
	table := withIndex(t, "addresses", "btree")
	need(optimizeIn(ctx, table, "append"))
	covered := glob(table, "data/*")
	upsertPairs(table, "7x")
	for _, path := range covered {
		succeed(os.Rename(path, path+".away"))
	}
	if r := need(optimizeIn(ctx, table, "merge")); r.IndexedRows != 1 {
		t.Errorf("got %+v", r)
	}
	if got := keysWhere(t, table, "v = 'x'"); got != "7" {
		t.Errorf("found %s", got)
	}
	for _, path := range covered {
		succeed(os.Rename(path+".away", path))
	}
	wantCoverage(t, table, 1, 0)
	wantIndexed(t, table, "1a 2b 3c 4d 5e 6f 7x")
}

func TestAWhollyStaleIndexIsRebuiltUnread(t *testing.T) {
	table := withIndex(t, "stable ids", "btree")
	need(upsertIn(ctx, table, "1x", graft.WriteColumns))
	succeed(os.RemoveAll(filepath.Join(table.Path(), "_indices")))
	need(optimizeIn(ctx, table, "append"))
	wantCoverage(t, table, 1, 0)
	wantIndexed(t, table, "1x 2b 3c 4d 5e 6f")
}

func TestIndexesThatGraftCannotRead(t *testing.T) {
	for name, edit := range map[string]func(*pb.IndexMetadata){
		"rtree":       func(m *pb.IndexMetadata) { m.IndexDetails.TypeUrl = "/lance.index.pb.RTreeIndexDetails" },
		"version 2":   func(m *pb.IndexMetadata) { m.IndexVersion = new(int32(2)) },
		"partitioned": func(m *pb.IndexMetadata) { m.Files[0].Path = "part_0_page_data.lance" },
	} {
		table := withIndex(t, "addresses beside stable ids", "btree")
		editManifest(table, func(_ *pb.Manifest, s *pb.IndexSection) { edit(s.Indices[0]) })
		succeed(os.RemoveAll(filepath.Join(table.Path(), "_indices")))
		if got := keysWhere(t, table, "v = 'b'"); got != "2" {
			t.Errorf("%s: found %s", name, got)
		}
		if r := need(optimizeIn(ctx, table, "merge")); r.Committed || !strings.Contains(fmt.Sprint(r.Warnings), name) {
			t.Errorf("%s: got %+v", name, r)
		}
		upsertPairs(table, "1x")
		for _, uncover := range []bool{false, true} {
			r := need(table.Compact(ctx, lance.CompactOptions{Uncover: uncover}))
			if r.FragmentsRemoved != map[bool]int{false: 3, true: 2}[uncover] || !strings.Contains(fmt.Sprint(r.Warnings), name) {
				t.Errorf("%s: got %+v", name, r)
			}
		}
		wantCoverage(t, table, 1, 6)
	}
}

func TestAnIndexInsideAListIsSkipped(t *testing.T) {
	rows := readerOf(`[{"k":1,"tags":[7,8]}]`, keyCol, arrow.Field{Name: "tags", Type: arrow.ListOf(arrow.PrimitiveTypes.Int64)})
	table, _, err := lance.CreateHookable(ctx, filepath.Join(t.TempDir(), "t.lance"), source.FromReader(rows), lance.CreateOptions{})
	succeed(err)
	need(table.CreateIndex(ctx, "k", lance.IndexOptions{}))
	editManifest(table, func(m *pb.Manifest, s *pb.IndexSection) { s.Indices[0].Fields = []int32{m.Fields[2].Id} })
	need(graft.Merge(ctx, table, source.FromReader(readerOf(`[{"k":2,"tags":[9]}]`, need(table.Info(ctx)).Schema.Fields()...)), graft.Spec{On: graft.Keys("k")}))
	const why = "its column is inside a list"
	if r := need(optimizeIn(ctx, table, "merge")); r.Committed || !strings.Contains(fmt.Sprint(r.Warnings), why) {
		t.Errorf("got %+v", r)
	}
	if r := need(table.Verify(ctx, lance.VerifyOptions{})); !strings.Contains(fmt.Sprint(r.Unchecked), why) {
		t.Errorf("got %+v", r)
	}
	_, err = table.Compact(ctx, lance.CompactOptions{Purge: true})
	wantClass(t, err, graft.ErrUnsupported, why)
}

func TestScanNarrowsByChildrenAndSeveralIndexes(t *testing.T) {
	child := arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int32, Nullable: true}
	parent := arrow.Field{Name: "s", Type: arrow.StructOf(textCol, child), Nullable: true}
	rows := readerOf(`[{"k":1,"s":{"x":1}},{"k":2,"s":{"x":2}},{"k":3},{"k":4,"s":{}},{"k":5,"s":{"x":2}}]`, keyCol, parent)
	table, _, err := lance.CreateHookable(ctx, filepath.Join(t.TempDir(), "t.lance"), source.FromReader(rows), lance.CreateOptions{MaxRowsPerFile: 3})
	need(need(table, err).CreateIndex(ctx, "S.x", lance.IndexOptions{}))
	need(table.CreateIndex(ctx, "k", lance.IndexOptions{}))
	need(graft.Merge(ctx, table, source.FromReader(readerOf(`[{"k":1,"s":{"x":9}}]`, keyCol, parent)), graft.Spec{On: graft.Keys("k")}))
	for where, want := range map[string]string{
		"s.x = 9": "1", "s.x = 1": "", "s.x = 0": "", "s.x IS NULL": "3 4", "s.x > 1": "1 2 5", "s.x > 2": "1",
		"s.x IN (2, 9) AND k > 1 AND k < 5": "2", "s.x = 2 OR k = 3": "2 3 5", "k > 4 AND k < 2": "", "_rowid = 3": "4",
	} {
		if got := keysWhere(t, table, where); got != want {
			t.Errorf("%s finds [%s], want [%s]", where, got, want)
		}
	}
}

// upkeepJobs are run on the table of withIndex, after 2b has become 2x.
var upkeepJobs = map[string]func(context.Context, *lance.Table) error{
	"create": func(ctx context.Context, table *lance.Table) error {
		_, err := table.CreateIndex(ctx, "v", lance.IndexOptions{Replace: true})
		return err
	},
	"append": func(ctx context.Context, table *lance.Table) error {
		_, err := optimizeIn(ctx, table, "append")
		return err
	},
	"compact": func(ctx context.Context, table *lance.Table) error {
		_, err := table.Compact(ctx, lance.CompactOptions{})
		return err
	},
}

// committing is a store that hands each commit to a function.
type committing struct {
	store.Store
	commit func(put func() error) error
}

func (c committing) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	return c.commit(func() error { return c.Store.PutIfAbsent(ctx, name, data) })
}

func onCommit(commit func(put func() error) error) context.Context {
	return storetest.WithHook(ctx, func(s store.Store) store.Store { return committing{s, commit} })
}

func wantNoOrphans(t *testing.T, table *lance.Table) {
	t.Helper()
	manifests := ""
	for _, path := range glob(table, "_versions/*.manifest") {
		manifests += string(need(os.ReadFile(path)))
	}
	for _, path := range slices.Concat(glob(table, "data/*"), glob(table, "_indices/*")) {
		name := filepath.Base(path)
		if !strings.Contains(manifests, name) && !strings.Contains(fmt.Sprintf("%x", manifests), strings.ReplaceAll(name, "-", "")) {
			t.Errorf("%s is in no version", path)
		}
	}
}

func TestUpkeepAfterALostRace(t *testing.T) {
	const unchanged = "1a 2x 3c 4d 5e 6f"
	rivals := map[string]struct {
		run  func(*lance.Table)
		want string
	}{
		"insert":   {func(table *lance.Table) { upsertPairs(table, "7y") }, unchanged + " 7y"},
		"move":     {func(table *lance.Table) { upsertPairs(table, "1y 5y") }, "1y 2x 3c 4d 5y 6f"},
		"replace":  {func(table *lance.Table) { need(upsertIn(ctx, table, "1y 5y", graft.WriteColumns)) }, "1y 2x 3c 4d 5y 6f"},
		"one cell": {func(table *lance.Table) { need(upsertIn(ctx, table, "6y", graft.WriteColumns)) }, "1a 2x 3c 4d 5e 6y"},
		"compact":  {func(table *lance.Table) { succeed(upkeepJobs["compact"](ctx, table)) }, unchanged},
		"optimize": {func(table *lance.Table) { need(optimizeIn(ctx, table, "merge")) }, unchanged},
		"index":    {func(table *lance.Table) { need(table.CreateIndex(ctx, "k", lance.IndexOptions{})) }, unchanged},
		"drop":     {func(table *lance.Table) { need(table.DropIndex(ctx, "v_idx")) }, unchanged},
		"restore":  {func(table *lance.Table) { need(table.Restore(ctx, 3, lance.RestoreOptions{})) }, "1a 2b 3c 4d 5e"},
	}
	for rival, r := range rivals {
		for i, job := range []string{"create", "append", "compact", "compact"} {
			for _, reference := range []string{references[i%2], "stable ids"} {
				t.Run(fmt.Sprint(rival, ",", job, i, ",", reference), func(t *testing.T) {
					t.Parallel()
					table, commits := withIndex(t, reference, "btree"), 0
					upsertPairs(table, "2x")
					succeed(upkeepJobs[job](onCommit(func(put func() error) error {
						commits++
						if commits == 1+i/3 { // the last case loses its Rewrite
							r.run(table)
						}
						return put()
					}), table))
					wantIndexed(t, table, r.want)
					wantNoOrphans(t, table)
					indexes := need(table.Info(ctx)).Indexes
					switch {
					case rival == "drop" && len(indexes) != map[bool]int{true: 1}[job == "create"],
						rival == "index" && (len(indexes) != 2 || !slices.ContainsFunc(indexes, func(i lance.Index) bool { return i.Name == "k_idx" && i.UnindexedRows == 0 })),
						rival == "optimize" && indexes[0].UnindexedRows > 0:
						t.Errorf("the other writer's change is lost: %+v", indexes)
					}
				})
			}
		}
	}
}

func TestUpkeepThatFailsLeavesNoFile(t *testing.T) {
	for job, run := range upkeepJobs {
		t.Run(job, func(t *testing.T) {
			t.Parallel()
			fresh := func() *lance.Table {
				table := withIndex(t, "addresses", "btree")
				upsertPairs(table, "2x")
				return table
			}
			table := fresh()
			atEveryCall(t, func(interrupted func(func() error) context.Context) {
				var cancel context.CancelFunc
				stopping, cancel := context.WithCancel(interrupted(func() error { cancel(); return nil }))
				defer cancel()
				before := need(table.Info(ctx))
				err := run(stopping, table)
				wantNoOrphans(t, table)
				after := need(table.Info(ctx))
				if same := fmt.Sprint(before.Fragments, before.Indexes) == fmt.Sprint(after.Fragments, after.Indexes); same != errors.Is(err, context.Canceled) {
					t.Fatalf("%v, with %+v before and %+v after", err, before, after)
				}
				if after.Version > before.Version {
					wantIndexed(t, table, "1a 2x 3c 4d 5e 6f")
					table = fresh()
				}
			})

			wantClass(t, run(onCommit(func(func() error) error { return store.ErrRefused }), table), store.ErrRefused, "")
			wantNoOrphans(t, table)

			var late func() error
			reserved := job != "compact"
			wantClass(t, run(onCommit(func(put func() error) error {
				if !reserved {
					reserved = true
					return put()
				}
				late = put
				return errors.New("timeout")
			}), table), graft.ErrUnknown, "")
			succeed(late())
			wantIndexed(t, table, "1a 2x 3c 4d 5e 6f")
		})
	}
}

func TestIndexBuildOutlivesItsVersion(t *testing.T) {
	atEveryCall(t, func(interrupted func(func() error) context.Context) {
		table, want := fourRows(t, true), "1a 2b 3c 4d"
		need(table.CreateIndex(interrupted(func() error {
			upsertPairs(table, "1e 2f")
			need(table.Cleanup(ctx, allVersions))
			want = "1e 2f 3c 4d"
			return nil
		}), "v", lance.IndexOptions{}))
		wantIndexed(t, table, want)
	})
}

func TestUpkeepGivesUpAfterItsRetries(t *testing.T) {
	table := withIndex(t, "addresses", "btree")
	busy := onCommit(func(put func() error) error {
		upsertPairs(table, "7x")
		return put()
	})
	_, err := table.Compact(busy, lance.CompactOptions{Resources: lance.Resources{Retries: 2}})
	wantClass(t, err, graft.ErrConflict, "Retries")
	wantNoOrphans(t, table)
}

// indexWatcher is a store that notes when a file of an index is opened.
type indexWatcher struct {
	store.Store
	opened *atomic.Bool
}

func (w indexWatcher) Open(ctx context.Context, name string, size int64) (store.File, error) {
	if strings.HasPrefix(name, "_indices/") {
		w.opened.Store(true)
	}
	return w.Store.Open(ctx, name, size)
}

// Without its indexes a table gives the same rows, so only the files that it opens
// show that it still has them. A merge works on a copy of the table from Table.With,
// and one that adds columns on a snapshot from Snapshot.WithColumns.
func TestScansAndMergesReadTheIndex(t *testing.T) {
	merge := func(ctx context.Context, table *lance.Table, use, rows string, fields ...arrow.Field) {
		spec := graft.Spec{On: graft.Keys("k"), AddColumns: len(fields) > 2, Options: graft.Options{UseIndex: graft.IndexUse(use)}}
		if r := need(graft.Merge(ctx, table, source.FromReader(readerOf(rows, fields...)), spec)); len(r.AddedColumns) != len(fields)-2 {
			t.Errorf("the merge added the columns %q", r.AddedColumns)
		}
	}
	operations := map[string]func(ctx context.Context, table *lance.Table, use string){
		"scan": func(ctx context.Context, table *lance.Table, use string) {
			rows := need(table.Scan(ctx, lance.ScanOptions{Where: "k = 2", UseIndex: use}))
			defer rows.Release()
			if !rows.Next() {
				t.Errorf("the scan found no row: %v", rows.Err())
			}
		},
		"merge": func(ctx context.Context, table *lance.Table, use string) {
			merge(ctx, table, use, `[{"k":2,"v":"x"}]`, keyCol, textCol)
		},
		"merge that adds a column": func(ctx context.Context, table *lance.Table, use string) {
			added := arrow.Field{Name: "w", Type: arrow.BinaryTypes.String, Nullable: true}
			merge(ctx, table, use, `[{"k":2,"v":"x","w":"y"}]`, keyCol, textCol, added)
		},
	}
	for name, operation := range operations {
		for use, want := range map[string]bool{"always": true, "never": false} {
			table := fourRows(t, true)
			need(table.CreateIndex(ctx, "k", lance.IndexOptions{}))
			var opened atomic.Bool
			operation(storetest.WithHook(ctx, func(s store.Store) store.Store { return indexWatcher{s, &opened} }), table, use)
			if opened.Load() != want {
				t.Errorf("a %s with UseIndex %q: the index was opened: %v", name, use, opened.Load())
			}
		}
	}
}

func TestAMergeCanOptimizeTheIndexes(t *testing.T) {
	table := withIndex(t, "stable ids", "btree")
	spec := graft.Spec{On: graft.Keys("k"), Options: graft.Options{OptimizeIndexes: "merge"}}
	if r := need(graft.Merge(ctx, table, source.FromReader(pairs("7x")), spec)); r.IndexVersion != r.Version+1 {
		t.Errorf("version %d was followed by the index version %d", r.Version, r.IndexVersion)
	}
	wantCoverage(t, table, 1, 0)
}
