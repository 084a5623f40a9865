package merge_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	"github.com/lakegraft/graft/internal/cluster/mergejob"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/fileformat/parquet"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
	"github.com/lakegraft/graft/source"
)

const deferredNote = "read as the rows are written"

// parquetOf returns an uncompressed file with a row group for each batch.
func parquetOf(t *testing.T, schema *arrow.Schema, batches ...arrow.RecordBatch) string {
	var data bytes.Buffer
	plain, _ := parquet.CodecNamed("none", 0)
	w := Must(parquet.NewWriter(&data, schema, parquet.WriterOptions{Codec: plain}))(t)
	for _, batch := range batches {
		Must(0, errors.Join(w.Write(batch.Columns()), w.EndGroup()))(t)
	}
	Must(0, w.Close())(t)
	return data.String()
}

// parquetFilesOf is filesOf for a format that can be read twice.
func parquetFilesOf(t *testing.T, schema *arrow.Schema, batches ...arrow.RecordBatch) Source {
	folder := t.TempDir()
	for i := 0; i == 0 || i < len(batches); i += 2 {
		save(t, folder, fmt.Sprintf("%04d.parquet", i), parquetOf(t, schema, batches[i:min(i+2, len(batches))]...))
	}
	return source.FromFiles(folder)
}

// paddedRows returns the keys up to n, each with a value of about so many bytes.
func paddedRows(n, size int) []string {
	rows := make([]string, n)
	for k := range rows {
		rows[k] = fmt.Sprintf(`[%d,"%d%s"]`, k, k, strings.Repeat("v", size))
	}
	return rows
}

func TestRandomUpsertsAgreeWithModel(t *testing.T) {
	t.Parallel()
	for _, seed := range Seeds(16) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			d := Dice{Rand: rand.New(rand.NewPCG(seed, 2))}
			keys := Pick(d, 60, 5000)
			start := d.Records(50, keys)
			h := &history{Dice: d, keys: keys, past: map[int]*model{}, expected: &model{version: 1, nextID: len(start)}, upserts: true}
			h.Fixture = Create(t, d.Source(t, start), lance.CreateOptions{NoStableRowIDs: true, MaxRowsPerFile: 17})
			for i, r := range start {
				h.expected.rows = append(h.expected.rows, modelRow{r, i, 1, 1})
			}
			for range 4 {
				h.merge(d.IntN(3) == 0)
			}
			h.MustVerify()
		})
	}
}

// The keys of the source are one block here, and its values come in several batches.
func TestDeferredValuesMeetTheirKeys(t *testing.T) {
	t.Parallel()
	rows := paddedRows(90, 100_000)
	large := source.FromFiles(save(t, t.TempDir(), "s.parquet", parquetOf(t, SchemaOf(KV), BatchOf(t, SchemaOf(KV), rows...))))
	spec := On("k", "MATCHED AND s.k = 88 THEN UPDATE SET *", "NOT MATCHED AND s.k % 11 = 0 THEN INSERT *")
	for _, spec := range []Spec{spec, onCluster(spec, clustertest.Steady)} {
		f := withoutStableIDs(t, `[11,"a"]`, `[88,"b"]`)
		if r := f.Merge(large, spec); !strings.Contains(r.Explanation, deferredNote) {
			t.Fatalf("the values were stored:\n%s", r.Explanation)
		}
		f.Expect("", rows[0], `[11,"a"]`, rows[22], rows[33], rows[44], rows[55], rows[66], rows[77], rows[88])
	}
}

// mergeDeferring merges with the settings that a small source would not get.
func mergeDeferring(f Fixture, rows Source, spec Spec, change func(*merge.Options)) (merge.Outcome, error) {
	request, options := translate(f, spec)
	options.AlwaysDefer = true
	change(&options)
	return merge.Merge(f.T.Context(), table.Of(f.Table), feed.OpenerOf(rows, nil), request, options)
}

// With so many files, a split is several of them. Fragments then start within a split.
func TestDeferringOverManySpilledFiles(t *testing.T) {
	t.Parallel()
	rows := paddedRows(800, 1)
	var batches []arrow.RecordBatch
	for some := range slices.Chunk(rows, 3) {
		batches = append(batches, BatchOf(t, SchemaOf(KV), some...))
	}
	f := withoutStableIDs(t, `[5,"a"]`)
	out, err := mergeDeferring(f, parquetFilesOf(t, SchemaOf(KV), batches...), On("k"), func(o *merge.Options) {
		o.Workers, o.BatchRows, o.MaxRowsPerFile = 1, 8, 57
		o.Exchange = exchange.NewLocal(0, t.TempDir())
	})
	if err != nil || !strings.Contains(out.Explanation, deferredNote) || !strings.Contains(out.Explanation, "spilled") {
		t.Fatalf("got %v after\n%s", err, out.Explanation)
	}
	f.Expect("", rows...)
}

func TestSourceChangesBetweenItsTwoReads(t *testing.T) {
	t.Parallel()
	for _, distributed := range []bool{false, true} {
		folder := t.TempDir()
		content := func(rows ...string) string { return parquetOf(t, SchemaOf(KV), BatchOf(t, SchemaOf(KV), rows...)) }
		path := save(t, folder, "s.parquet", content(`[1,"x"]`, `[7,"y"]`))
		other := save(t, folder, "other", content(`[7,"y"]`, `[1,"x"]`))
		replace := sync.OnceFunc(func() { Must(0, os.Rename(other, path))(t) })
		f := withoutStableIDs(t, `[1,"a"]`, `[2,"b"]`)
		before := f.Files()
		request, options := translate(f, twoWorkers(On("k")))
		options.AlwaysDefer = true
		options.Progress = func(stage string, done, total int) {
			if stage == "reading the source" && done == total {
				replace()
			}
		}
		var err error
		if rows := source.FromFiles(path); distributed {
			_, err = mergejob.Merge(t.Context(), pipedCluster(clustertest.Steady), table.Of(f.Table), feed.RecipeOf(rows), feed.Projection{}, request, options)
		} else {
			_, err = merge.Merge(t.Context(), table.Of(f.Table), feed.OpenerOf(rows, nil), request, options)
		}
		if !strings.Contains(fmt.Sprint(err), "s.parquet: it changed") || !slices.Equal(f.Files(), before) {
			t.Errorf("got %v and the files %v", err, f.Files())
		}
	}
}

// Once the table has a further column, updated rows must be written in the table's order.
func TestDeferringEndsAfterALostRace(t *testing.T) {
	t.Parallel()
	f := withoutStableIDs(t, `[1,"a"]`, `[2,"b"]`)
	widen := sync.OnceFunc(func() {
		f.Merge(RowsOf(t, "k:int64,w:string", `[1,"kept"]`), With(On("k"), func(s *Spec) { s.AddColumns = true }))
	})
	rows := parquetFilesOf(t, SchemaOf(KV), BatchOf(t, SchemaOf(KV), `[7,"y"]`, `[1,"x"]`))
	out, err := mergeDeferring(f, rows, On("k"), func(o *merge.Options) { o.Progress = func(string, int, int) { widen() } })
	if err != nil || out.Attempts != 2 || strings.Contains(out.Explanation, deferredNote) {
		t.Fatalf("got %v after %+v", err, out)
	}
	f.Expect("", `[1,"x","kept"]`, `[2,"b",null]`, `[7,"y",null]`)
}

// On a cluster any source waits where it is, also for rows that must be routed.
func TestClusterDoesNotCopyTheSource(t *testing.T) {
	t.Parallel()
	const count, width = 3000, 1000
	rows := paddedRows(count, width)
	var csv strings.Builder
	csv.WriteString("k,v\n")
	for _, row := range rows {
		csv.WriteString(strings.Trim(row, "[]") + "\n")
	}
	text := save(t, t.TempDir(), "s.csv", csv.String())
	withDeleted := Create(t, RowsOf(t, KV, append([]string{`[-1,"gone"]`}, rows...)...), lance.CreateOptions{})
	withDeleted.Merge(RowsOf(t, KV, `[-1,"gone"]`), On("k", "MATCHED THEN DELETE"))
	for name, c := range map[string]struct {
		source Source
		where  string
	}{
		"csv":      {source: source.FromFiles(text)},
		"filtered": {source: source.FromFiles(text), where: "k >= 0"},
		"arrow":    {source: filesOf(t, SchemaOf(KV), BatchOf(t, SchemaOf(KV), rows...))},
		"parquet":  {source: parquetFilesOf(t, SchemaOf(KV), BatchOf(t, SchemaOf(KV), rows...))},
		"table":    {source: withDeleted.Table},
	} {
		t.Run(name, func(t *testing.T) {
			f := Create(t, RowsOf(t, KV, `[2999,"a"]`, `[5,"b"]`), lance.CreateOptions{}) // its stable row ids need routing
			spec := onCluster(On("k"), clustertest.Steady)
			spec.SourceWhere = c.where
			spec.Options.MaxRowsPerFile = 1100
			if r := f.Merge(c.source, spec); r.ExchangeBytesWritten == 0 || r.ExchangeBytesWritten > count*width/10 {
				t.Errorf("%d bytes went through the exchange", r.ExchangeBytesWritten)
			}
			f.Expect("", rows...)
		})
	}
}

func wantChangedSource(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrInput) || !strings.Contains(err.Error(), "changed while it was being read") {
		t.Errorf("got %v", err)
	}
}

// Each worker opens a table that is the source for itself, and must get what the coordinator saw.
func TestClusterNoticesASourceTableThatIsMadeAgain(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "s.lance")
	create := func(rows ...string) *lance.Table {
		table, _, err := lance.Create(context.Background(), path, RowsOf(t, KV, rows...), lance.CreateOptions{})
		if err != nil {
			t.Error(err)
		}
		return table
	}
	rows := paddedRows(300, 1000)
	from := create(rows...)
	remake := sync.OnceFunc(func() {
		_ = os.RemoveAll(path) // or else create fails
		slices.Reverse(rows)
		create(rows...)
	})
	f := Create(t, RowsOf(t, KV, `[5,"b"]`), lance.CreateOptions{})
	_, err := Merge(t.Context(), f, from, onCluster(On("k"), func(ctx context.Context, spec string) (string, error) {
		defer remake() // between the two readings
		return clustertest.Steady(ctx, spec)
	}))
	wantChangedSource(t, err)
}

// A Paimon table's columns change without a new version.
func TestClusterNoticesThatASourceTableHasOtherColumns(t *testing.T) {
	t.Parallel()
	from := CreatePaimon(t, RowsOf(t, KV, `[1,"x"]`), paimon.CreateOptions{})
	rename := sync.OnceFunc(func() {
		edit := strings.NewReplacer(`"name": "v"`, `"name": "w"`, "\n  \"id\": 0", "\n  \"id\": 1")
		save(t, from.Path, "schema/schema-1", edit.Replace(string(Must(os.ReadFile(filepath.Join(from.Path, "schema/schema-0")))(t))))
	})
	_, err := Merge(t.Context(), threeRows(t), from.Table.(Source), onCluster(On("k"), func(ctx context.Context, spec string) (string, error) {
		rename()
		return clustertest.Steady(ctx, spec)
	}))
	wantChangedSource(t, err)
}

// The start of a long split waits in the source, and its rest is stored.
func TestClusterStoresWhatIsCostlyToReadAgain(t *testing.T) {
	t.Parallel()
	const count, width = 400, 100_000
	rows := paddedRows(count, width)
	var lines strings.Builder
	for _, row := range rows {
		lines.WriteString(strings.Trim(row, "[]") + "\n")
	}
	path := save(t, t.TempDir(), "s.csv", "k,v\n"+lines.String())
	f := Create(t, RowsOf(t, KV, `[399,"a"]`, `[5,"b"]`), lance.CreateOptions{})
	spec := onCluster(On("k"), clustertest.Steady)
	spec.Options.Memory = 128 << 20
	r := f.Merge(source.FromFiles(path), spec)
	if share := float64(r.ExchangeBytesWritten) / (count * width); share < 0.3 || share > 0.7 {
		t.Errorf("%.2f of the source went through the exchange", share)
	}
	f.Expect("", rows...)
}

// mergeRereading is a merge on a cluster in which even a small source waits where it is, and
// new fragments start within its splits.
func mergeRereading(f, from Fixture) {
	request, options := translate(f, On("k"))
	options.AlwaysDefer = true
	options.MaxRowsPerFile = 7
	recipe := feed.RecipeOf(from.Table)
	report := Must(mergejob.Merge(f.T.Context(), pipedCluster(clustertest.Steady), table.Of(f.Table), recipe, feed.Projection{}, request, options))(f.T)
	if !strings.Contains(report.Explanation, "read again") {
		f.T.Fatalf("the values were stored:\n%s", report.Explanation)
	}
}

func TestEveryKindOfTableIsReadAgain(t *testing.T) {
	t.Parallel()
	for _, kind := range Kinds {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			rows := paddedRows(40, 3)
			from := kind.Create(t, RowsOf(t, KV, rows...), "k", registry.CreateOptions{})
			from.Merge(RowsOf(t, KV, `[2,"gone"]`, `[9,"new"]`, `[20,"gone"]`, `[31,"new"]`), On("k", "MATCHED AND s.v = 'gone' THEN DELETE", "MATCHED THEN UPDATE SET *"))
			f := Create(t, RowsOf(t, KV, `[31,"a"]`, `[5,"b"]`), lance.CreateOptions{})
			mergeRereading(f, from)
			rows[9], rows[31] = `[9,"new"]`, `[31,"new"]`
			f.Expect("", slices.Concat(rows[:2], rows[3:20], rows[21:])...)
		})
	}
}
