package lance_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/base/size"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	"github.com/lakegraft/graft/internal/store/objecttest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/lance/internal/decode"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/source"
)

// everyKind has a column of mixedRows for each type of index.
var everyKind = map[string]string{
	"btree": "n", "bitmap": "text", "label_list": "tags", "ngram": "text", "zonemap": "n", "bloomfilter": "n", "fts": "text",
	"ivf_flat": "e", "ivf_pq": "e", "ivf_sq": "e", "ivf_hnsw_sq": "e",
}

// mixedRows differ with their edition. Some are NULL in all but their key.
func mixedRows(from, to, edition int) graft.Source {
	var rows []string
	for k := from; k < to; k++ {
		random := rand.New(rand.NewPCG(uint64(k), uint64(edition)))
		row := fmt.Sprintf(`{"k":%d,"text":"word%d of edition%d","tags":["t%d",null],"n":%d,"e":[%f,%f]}`,
			k, random.IntN(50), edition, random.IntN(9), 1000*edition+k*7%1000, random.Float32(), random.Float32())
		if (k+edition)%97 == 0 {
			row = fmt.Sprintf(`{"k":%d}`, k)
		}
		rows = append(rows, row)
	}
	text := arrow.Field{Name: "text", Type: arrow.BinaryTypes.String, Nullable: true}
	tags := arrow.Field{Name: "tags", Type: arrow.ListOf(arrow.BinaryTypes.String), Nullable: true}
	n := arrow.Field{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true}
	return source.FromReader(readerOf("["+strings.Join(rows, ",")+"]", keyCol, text, tags, n, vectorCol))
}

// mixedTable has six fragments.
func mixedTable(t *testing.T, stable bool) *lance.Table {
	options := lance.CreateOptions{MaxRowsPerFile: 60, NoStableRowIDs: !stable}
	table, _, err := lance.Create(ctx, filepath.Join(t.TempDir(), "t.lance"), mixedRows(0, 360, 0), options)
	return need(table, err)
}

func upsertMixed(table *lance.Table, from, to, edition int) {
	options := graft.Options{WriteMode: graft.WriteRows, MaxRowsPerFile: 20, Workers: 1}
	need(graft.Merge(ctx, table, mixedRows(from, to, edition), graft.Spec{On: graft.Keys("k"), Options: options}))
}

func optionsOfKind(kind string, r lance.Resources) lance.IndexOptions {
	options := lance.IndexOptions{Type: kind, Name: kind, Text: lance.TextOptions{Positions: kind == "fts"}, Resources: r}
	if strings.HasPrefix(kind, "ivf") {
		options.Partitions = 4
	}
	return options
}

// indexContents returns the rows of each index file that the table has ever had, without repeats.
func indexContents(table *lance.Table) (contents []string) {
	for _, path := range glob(table, "_indices/*/*") {
		data := string(need(os.ReadFile(path)))
		f := need(decode.NewFile(need(file.Open(strings.NewReader(data), int64(len(data)), path))))
		content := fmt.Sprint(filepath.Base(path), f.Schema.Metadata)
		for _, field := range f.Schema.Fields {
			values := need(f.ReadAll(field.Name))
			cells := make([]string, values.Len())
			for i := range cells {
				cells[i] = values.ValueStr(i)
			}
			if field.Name == "ids" { // equal keys of a BTREE are in any order
				slices.Sort(cells)
			}
			content += fmt.Sprint(cells)
		}
		contents = append(contents, content)
	}
	slices.Sort(contents)
	return slices.Compact(contents)
}

func rowsWithIDs(table *lance.Table) (rows []string) {
	reader := need(table.Scan(ctx, lance.ScanOptions{Columns: []string{"k", "text", "e", "_rowid"}}))
	defer reader.Release()
	for reader.Next() {
		rows = append(rows, string(need(reader.RecordBatch().MarshalJSON())))
	}
	succeed(reader.Err())
	return rows
}

// upkeepHistory takes an index through all upkeep, and returns what each step reports and leaves.
func upkeepHistory(table *lance.Table, kind string, r lance.Resources) (seen []any) {
	note := func(result any, err error) {
		succeed(err)
		seen = append(seen, result, need(table.Info(ctx)).Indexes)
	}
	note(table.CreateIndex(ctx, everyKind[kind], optionsOfKind(kind, r)))
	upsertMixed(table, 330, 390, 1)
	note(table.OptimizeIndexes(ctx, lance.OptimizeOptions{Mode: "append", Resources: r}))
	note(table.Compact(ctx, lance.CompactOptions{TargetRows: 130, Resources: r}))
	upsertMixed(table, 100, 140, 2)
	note(table.OptimizeIndexes(ctx, lance.OptimizeOptions{Resources: r}))
	note(table.OptimizeIndexes(ctx, lance.OptimizeOptions{Resources: r}))
	note(table.Compact(ctx, lance.CompactOptions{TargetRows: 130, Purge: true, Resources: r}))
	return append(seen, rowsWithIDs(table), need(table.Verify(ctx, lance.VerifyOptions{})).Unchecked)
}

func TestUpkeepOnAClusterIsAsOnOneMachine(t *testing.T) {
	for kind := range everyKind {
		for _, stable := range []bool{false, true} {
			// Row ids are handled alike within a family of indexes, so one of each is enough.
			if stable && !slices.Contains([]string{"label_list", "zonemap", "fts", "ivf_hnsw_sq"}, kind) {
				continue
			}
			t.Run(fmt.Sprint(kind, stable), func(t *testing.T) {
				t.Parallel()
				// With the least memory, a task joins only two parts at a time.
				worker, memory := clustertest.Steady, int64(size.LeastMemory)
				if stable {
					worker, memory = clustertest.Shaky, 1<<30
				}
				here, there := mixedTable(t, stable), mixedTable(t, stable)
				want := upkeepHistory(here, kind, lance.Resources{Memory: memory})
				got := upkeepHistory(there, kind, lance.Resources{Memory: memory, Cluster: clustertest.New(worker)})
				for i := range want {
					if !reflect.DeepEqual(got[i], want[i]) {
						t.Fatalf("note %d: got %+v, want %+v", i, got[i], want[i])
					}
				}
				if got, want := indexContents(there), indexContents(here); !slices.Equal(got, want) {
					t.Errorf("the indexes differ: got %.200q, want %.200q", got, want)
				}
				// A task that runs twice leaves its first files to a cleanup.
				if got, want := filesOf(there), filesOf(here); !stable && len(got) != len(want) {
					t.Errorf("got the files %q, want as many as %q", got, want)
				}
			})
		}
	}
}

func TestABuildIsSpreadOverTheWorkers(t *testing.T) {
	table := mixedTable(t, true)
	for _, kind := range []string{"btree", "zonemap", "fts", "ivf_flat", "ivf_hnsw_sq"} {
		column := everyKind[kind]
		tasks := map[string]int{}
		r := lance.Resources{Cluster: clustertest.New(clustertest.Steady), Progress: func(stage string, done, _ int) { tasks[stage] = done }}
		need(table.CreateIndex(ctx, column, optionsOfKind(kind, r)))
		want := map[string]int{"indexing rows for " + kind: 3, "writing " + kind: 1}
		if column == "e" {
			want["training "+kind] = 1
		}
		if kind == "ivf_hnsw_sq" {
			want["building graphs of "+kind] = 3
		}
		if !reflect.DeepEqual(tasks, want) {
			t.Errorf("got the tasks %v, want %v", tasks, want)
		}
	}
}

func TestAClusterWarnsAndFailsAsOneMachineDoes(t *testing.T) {
	var seen [2]string
	for i, r := range []lance.Resources{{}, {Cluster: clustertest.New(clustertest.Steady)}} {
		table := pointTable(t, map[int64]int{1: 1, 2: 2}, true, lance.IndexOptions{Type: "ivf_flat"})
		need(graft.Merge(ctx, table, points(map[int64]int{3: 3}), graft.Spec{On: graft.Keys("k")}))
		tooFew := need(table.CreateIndex(ctx, "e", lance.IndexOptions{Type: "ivf_pq", Name: "pq", Resources: r}))
		succeed(os.Truncate(glob(table, "_indices/*/index.idx")[0], 0))
		table = need(lance.Open(ctx, table.Path()))
		skipped := need(table.OptimizeIndexes(ctx, lance.OptimizeOptions{Resources: r}))
		if len(tooFew.Warnings) != 1 || len(skipped.Warnings) != 2 || !strings.Contains(skipped.Warnings[0], "was skipped") {
			t.Errorf("got %+v and %+v", tooFew, skipped)
		}
		skipped.Warnings[0] = strings.ReplaceAll(skipped.Warnings[0], glob(table, "_indices/*")[0], "")
		seen[i] = fmt.Sprint(tooFew, skipped)

		_, err := table.CreateIndex(ctx, "nothing", lance.IndexOptions{Resources: r})
		wantClass(t, err, graft.ErrInput, "has no column")
		lost := glob(table, "data/*")[0]
		succeed(os.Remove(lost))
		_, err = table.CreateIndex(ctx, "k", lance.IndexOptions{Resources: r})
		wantClass(t, err, graft.ErrDamaged, lost)
	}
	if seen[0] != seen[1] {
		t.Errorf("got %s, want %s", seen[1], seen[0])
	}
}

func TestUpkeepOnAClusterThatStopsLeavesNoFile(t *testing.T) {
	table := mixedTable(t, false)
	for _, kind := range []string{"zonemap", "ivf_hnsw_sq"} {
		need(table.CreateIndex(ctx, everyKind[kind], optionsOfKind(kind, lance.Resources{})))
	}
	// The event is an interrupt or a lost node, and follows the work of the nth bundle.
	for n, err := int64(1), errors.ErrUnsupported; err != nil; n++ {
		running, interrupt := context.WithCancel(ctx)
		var bundles atomic.Int64
		worker := func(ctx context.Context, spec string) (string, error) {
			output, err := clustertest.Steady(context.WithoutCancel(ctx), spec)
			switch {
			case bundles.Add(1) != n:
				return output, err
			case n%2 == 0:
				interrupt()
			}
			return "", errors.New("the node is lost")
		}
		_, err = table.Compact(running, lance.CompactOptions{TargetRows: 130, Resources: lance.Resources{Cluster: clustertest.New(worker)}})
		interrupt()
		if reached := bundles.Load() >= n; reached != (err != nil) {
			t.Fatalf("bundle %d of %d: got %v", n, bundles.Load(), err)
		}
		wantNoOrphans(t, table)
	}
	wholeVersions(t, table)
}

// startingAfter returns a cluster whose first tasks wait for an event.
func startingAfter(event func()) lance.Resources {
	once := sync.OnceFunc(event)
	return lance.Resources{Cluster: clustertest.New(func(ctx context.Context, spec string) (string, error) {
		once()
		return clustertest.Steady(ctx, spec)
	})}
}

func TestABuildOnAClusterOutlivesItsVersion(t *testing.T) {
	table := fourRows(t, true)
	need(table.CreateIndex(ctx, "v", lance.IndexOptions{Resources: startingAfter(func() {
		upsertPairs(table, "1e 2f")
		need(table.Cleanup(ctx, allVersions))
	})}))
	wantIndexed(t, table, "1e 2f 3c 4d")
}

func TestACompactionOnAClusterStartsAgainOnATableThatIsMadeAgain(t *testing.T) {
	table := mixedTable(t, false)
	r := need(table.Compact(ctx, lance.CompactOptions{Resources: startingAfter(func() {
		succeed(os.RemoveAll(filepath.Join(table.Path(), "_versions")))
		succeed(os.RemoveAll(filepath.Join(table.Path(), "_transactions")))
		succeed(os.RemoveAll(filepath.Join(table.Path(), "data")))
		_, _, err := lance.Create(ctx, table.Path(), mixedRows(0, 20, 1), lance.CreateOptions{MaxRowsPerFile: 10})
		succeed(err)
	})}))
	if r.FragmentsRemoved != 2 || r.RewrittenRows != 20 {
		t.Errorf("got %+v", r)
	}
}

func TestUpkeepOnAClusterAfterALostRace(t *testing.T) {
	table := mixedTable(t, false)
	// Another writer moves some rows that the tasks read.
	racing := func(from int) lance.Resources {
		return startingAfter(func() { upsertMixed(table, from, from+10, 1) })
	}
	need(table.CreateIndex(ctx, "k", lance.IndexOptions{Resources: racing(0)}))
	wantCoverage(t, table, 1, 10)
	if r := need(table.Compact(ctx, lance.CompactOptions{TargetRows: 130, Resources: racing(100)})); r.FragmentsRemoved != 6 {
		t.Errorf("got %+v", r)
	}
	wantCoverage(t, table, 1, 20)
	if got := keysWhere(t, table, "k IN (5, 105, 115)"); got != "105 115 5" {
		t.Errorf("got the keys %s", got)
	}
	wholeVersions(t, table)
	wantNoOrphans(t, table)
}

func TestAClusterCompactsBlobs(t *testing.T) {
	table, want := blobFixture(t, "2.2")
	upsertPairs(table, "6b")
	if r := need(table.Compact(ctx, lance.CompactOptions{Resources: lance.Resources{Cluster: clustertest.New(clustertest.Steady)}})); !r.Committed {
		t.Errorf("got %+v", r)
	}
	need(table.Cleanup(ctx, allVersions))
	wantDocs(t, table, want)
	wantNoStraySidecar(t, table)
}

func TestAClusterOptimizesABranchInARESTCatalog(t *testing.T) {
	s := serveKeeping(t)
	t.Setenv("GRAFT_CATALOG_URL", s.url)
	t.Setenv("GRAFT_CATALOG_TOKEN", catalogToken)
	main, _, err := s.Create(ctx, "t", mixedRows(0, 100, 0), lance.CreateOptions{MaxRowsPerFile: 20, NoStableRowIDs: true})
	need(need(main, err).CreateIndex(ctx, "k", lance.IndexOptions{}))
	branch := newBranch(main, "b")
	upsertMixed(branch, 90, 150, 1)
	r := need(graft.Optimize(ctx, branch, graft.OptimizeOptions{Resources: lance.Resources{Cluster: clustertest.New(clustertest.Steady)}}))
	if r.IndexedRows != 60 || r.FragmentsRemoved != 8 || len(need(main.History(ctx))) != 2 {
		t.Errorf("got %+v", r)
	}
	wantCoverage(t, branch, 1, 0)
	need(branch.Verify(ctx, lance.VerifyOptions{}))
}

func TestAClusterJoinsPartsOnAnObjectStore(t *testing.T) {
	objecttest.HideMachine()
	fake := objecttest.S3.Start(t)
	fake.SetEnvironment(t)
	table, _, err := lance.Create(ctx, fake.Service.Origin+"/t.lance", mixedRows(0, 90, 0), lance.CreateOptions{MaxRowsPerFile: 30})
	succeed(err)
	for _, kind := range []string{"bitmap", "zonemap", "fts", "ivf_hnsw_sq"} {
		need(table.CreateIndex(ctx, everyKind[kind], optionsOfKind(kind, lance.Resources{Cluster: clustertest.New(clustertest.Steady)})))
	}
	if r := need(table.Verify(ctx, lance.VerifyOptions{})); len(r.Unchecked) > 0 {
		t.Errorf("got %+v", r)
	}
}
