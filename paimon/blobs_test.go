package paimon_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/blob"
	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
	"github.com/lakegraft/graft/source"
)

var withDoc = arrow.NewSchema(append(tabletest.SchemaOf("k:int64,n:int64").Fields(), arrow.Field{
	Name: "doc", Type: arrow.BinaryTypes.LargeBinary, Nullable: true, Metadata: arrow.MetadataFrom(map[string]string{blob.MetadataKey: "true"}),
}), nil)

// doc returns, in JSON, a blob of 3000 bytes. That is too long to be copied without a reference.
func doc(letter string) string { return `"` + strings.Repeat(letter, 4000) + `"` }

// docBatch takes rows of three JSON values with spaces between them.
func docBatch(t *testing.T, rows []string) arrow.RecordBatch {
	var arrays []string
	for _, row := range rows {
		arrays = append(arrays, "["+strings.ReplaceAll(row, " ", ",")+"]")
	}
	return tabletest.BatchOf(t, withDoc, arrays...)
}

func docs(t *testing.T, rows ...string) graft.Source {
	return tabletest.SourceOf(t, withDoc, docBatch(t, rows))
}

func holdsDocs(t *testing.T, table *paimon.Table, rows ...string) {
	t.Helper()
	expect(t, scan(table, "", ""), lines(must(array.NewRecordReader(withDoc, []arrow.RecordBatch{docBatch(t, rows)})))...)
	must(table.Verify(ctx, paimon.VerifyOptions{}))
}

// payloadsIn counts the blobs from doc that the table's files hold.
func payloadsIn(table *paimon.Table) (bytes int64) {
	for _, name := range files(table, ".blob") {
		bytes += must(os.Stat(filepath.Join(table.Path(), name))).Size()
	}
	return bytes / 3000
}

func expectPayloads(t *testing.T, table *paimon.Table, want int64) {
	t.Helper()
	if got := payloadsIn(table); got != want {
		t.Fatalf("the files hold %d payloads, not %d", got, want)
	}
}

func TestBlobsOfPypaimon(t *testing.T) {
	table := stored(t, "blobs")
	expect(t, scan(table, "k", "blob = CAST('two' AS blob)"), "1")
	must(graft.Merge(ctx, table, csv("k,blob", "0,zero", "5,five"), on("k")))
	must(graft.Append(ctx, table, csv("k", "6"), graft.AppendOptions{}))
	for text, k := range map[string]string{"zero": "0", "two": "1", "five": "5"} {
		expect(t, scan(table, "k", "blob = CAST('"+text+"' AS blob)"), k)
	}
	expect(t, scan(table, "k", "blob IS NULL"), "6")
	if r := must(table.Verify(ctx, paimon.VerifyOptions{})); len(r.Unchecked) > 0 {
		t.Errorf("got %+v", r)
	}
}

func TestOnlyChangedBlobsAreWritten(t *testing.T) {
	t.Parallel()
	table := create(t, paimon.CreateOptions{}, docs(t, "0 0 "+doc("A"), "1 0 "+doc("B"), "2 0 "+doc("C"), "3 0 "+doc("D")))
	must(graft.Merge(ctx, table, csv("k,n", "0,1"), on("k")))
	expectPayloads(t, table, 4)
	must(graft.Merge(ctx, table, docs(t, "1 2 null", "2 2 "+doc("E"), "3 2 null"),
		on("k", "MATCHED AND s.k = 3 THEN UPDATE SET n = s.n", "MATCHED THEN UPDATE SET n = s.n, doc = COALESCE(s.doc, t.doc)")))
	expectPayloads(t, table, 5)
	holdsDocs(t, table, "0 1 "+doc("A"), "1 2 "+doc("B"), "2 2 "+doc("E"), "3 2 "+doc("D"))
}

func TestCompactionCopiesBlobsOnlyForAGain(t *testing.T) {
	t.Parallel()
	var rows []string
	for k := range 10 {
		rows = append(rows, fmt.Sprint(k, " 0 ", doc("A")))
	}
	table := create(t, paimon.CreateOptions{Options: map[string]string{"blob.target-file-size": "20 kb"}}, docs(t, rows...))
	for _, k := range []int{2, 8} {
		rows[k] = fmt.Sprint(k, " 0 ", doc("B"))
		must(graft.Merge(ctx, table, docs(t, rows[k]), on("k")))
	}
	compact(t, table, paimon.CompactOptions{}) // which joins the two updates
	expectPayloads(t, table, 10+2+2)
	holdsDocs(t, table, rows...)
	if compact(t, table, paimon.CompactOptions{}).Committed {
		t.Error("a second compaction found work")
	}
	compact(t, table, paimon.CompactOptions{Purge: true})
	expectPayloads(t, table, 14+10)
	holdsDocs(t, table, rows...)
}

func TestRandomHistoriesWithBlobs(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		random := rand.New(rand.NewPCG(seed, 1))
		model := map[int]string{}
		some := func() (rows []string) {
			for _, k := range random.Perm(16)[:1+random.IntN(6)] {
				value := []string{"null", `""`, `"c21hbGw="`, doc(string(rune('A' + random.IntN(26))))}[min(random.IntN(6), 3)]
				model[k] = fmt.Sprint(k, " ", random.IntN(2), " ", value)
				rows = append(rows, model[k])
			}
			return rows
		}
		options := paimon.CreateOptions{MaxRowsPerFile: 4, Options: map[string]string{"blob.target-file-size": []string{"5 kb", "1 mb"}[seed%2]}}
		if seed >= 2 {
			options.PartitionBy = []string{"n"}
		}
		table := create(t, options, docs(t, some()...))
		for range 12 {
			switch random.IntN(6) {
			case 0:
				compact(t, table, paimon.CompactOptions{Purge: random.IntN(2) == 0})
			case 1:
				k := random.IntN(16)
				must(graft.Merge(ctx, table, csv("k", fmt.Sprint(k)), on("k", remove)))
				delete(model, k)
			case 2: // which, with partitions, moves a row with its blob
				k := random.IntN(16)
				must(graft.Merge(ctx, table, csv("k,n", fmt.Sprint(k, ",2")), on("k", update)))
				if cells := strings.Fields(model[k]); len(cells) > 0 {
					model[k] = fmt.Sprint(k, " 2 ", cells[2])
				}
			default:
				must(graft.Merge(ctx, table, docs(t, some()...), on("k")))
			}
			holdsDocs(t, table, slices.Collect(maps.Values(model))...)
		}
	}
}

func TestRaceWithAReplacedBlob(t *testing.T) {
	t.Parallel()
	for clause, want := range map[string][]string{
		"MATCHED AND t.doc IS NULL THEN UPDATE SET n = 9":      {"0 0 " + doc("B"), "1 0 " + doc("A")},
		"MATCHED AND t.doc IS NULL THEN DELETE":                {"0 0 " + doc("B"), "1 0 " + doc("A")},
		"MATCHED THEN UPDATE SET doc = COALESCE(t.doc, s.doc)": {"0 0 " + doc("B"), "1 0 " + doc("A")},
		update: {"0 0 " + doc("C"), "1 0 " + doc("A")},
	} {
		table := create(t, paimon.CreateOptions{}, docs(t, "0 0 null", "1 0 "+doc("A")))
		replace := func() {
			must(graft.Merge(ctx, table, docs(t, "0 0 "+doc("B")), on("k", "MATCHED THEN UPDATE SET doc = s.doc")))
		}
		must(graft.Merge(ctx, table, docs(t, "0 0 "+doc("C")), meanwhile(on("k", clause), replace)))
		holdsDocs(t, table, want...)
	}
}

func TestAddingABlobColumn(t *testing.T) {
	t.Parallel()
	table := create(t, paimon.CreateOptions{}, csv("k,n", "0,0", "1,0"))
	spec := on("k")
	spec.AddColumns = true
	must(graft.Merge(ctx, table, docs(t, "1 0 "+doc("A")), spec))
	expectPayloads(t, table, 1)
	holdsDocs(t, table, "0 0 null", "1 0 "+doc("A"))
}

func TestVerifyFindsADamagedBlob(t *testing.T) {
	table := stored(t, "blobs")
	edit(table, files(table, ".blob")[0], "two", "tw0")
	if r, err := table.Verify(ctx, paimon.VerifyOptions{}); !errors.Is(err, graft.ErrDamaged) || !strings.Contains(fmt.Sprint(r.Problems), "row 1") {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestFailedMergeLeavesNoBlobFile(t *testing.T) {
	t.Parallel()
	table := create(t, paimon.CreateOptions{Options: map[string]string{"blob.target-file-size": "1 b"}}, docs(t, "0 0 "+doc("A")))
	folder, before := t.TempDir(), files(table, "")
	must(0, os.WriteFile(filepath.Join(folder, "a"), []byte("a"), 0o666))
	spec := on("k", "MATCHED THEN UPDATE SET doc = s.doc", "NOT MATCHED THEN INSERT *")
	spec.IngestBlobs = folder
	for _, uri := range []string{filepath.Join(folder, "missing"), filepath.Join(t.TempDir(), "elsewhere")} {
		rows := fmt.Sprintf(`{"k": 0, "doc": {"uri": %q}}`+"\n"+`{"k": 1, "doc": {"uri": %q}}`, filepath.Join(folder, "a"), uri)
		if _, err := graft.Merge(ctx, table, source.FromStream(strings.NewReader(rows), source.Options{Format: "jsonl"}), spec); !errors.Is(err, graft.ErrInput) || !strings.Contains(err.Error(), filepath.Base(uri)) {
			t.Errorf("got %v", err)
		}
		expect(t, files(table, ""), before...)
	}
}

// A blob goes from a file to Paimon, to Lance and back, and is compacted and verified.
func TestLargeBlobsStream(t *testing.T) {
	const size = 48 << 20
	folder := t.TempDir()
	path := filepath.Join(folder, "large")
	must(0, os.WriteFile(path, nil, 0o666))
	must(0, os.Truncate(path, size))
	first := create(t, paimon.CreateOptions{}, docs(t, "0 0 null"))
	ingest := on("k", "MATCHED THEN UPDATE SET doc.uri = s.path")
	ingest.IngestBlobs = folder

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	must(graft.Merge(ctx, first, csv("k,path", "0,"+path), ingest))
	between, _, err := lance.Create(ctx, filepath.Join(t.TempDir(), "l"), first, lance.CreateOptions{})
	last := create(t, paimon.CreateOptions{}, must(between, err))
	compact(t, first, paimon.CompactOptions{Purge: true})
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size {
		t.Errorf("%d bytes were allocated", allocated)
	}
	expectPayloads(t, last, size/3000)
}

func TestVariants(t *testing.T) {
	t.Parallel()
	parts := arrow.StructOf(arrow.Field{Name: "metadata", Type: arrow.BinaryTypes.Binary}, arrow.Field{Name: "value", Type: arrow.BinaryTypes.Binary})
	schema := arrow.NewSchema(append(tabletest.SchemaOf("k:int64").Fields(), arrow.Field{Name: "v", Type: parts, Nullable: true}), nil)
	rows := func(rows ...string) graft.Source {
		return tabletest.SourceOf(t, schema, tabletest.BatchOf(t, schema, rows...))
	}
	const yes, no = `{"metadata": "AQAA", "value": "BA=="}`, `{"metadata": "AQAA", "value": "CA=="}`
	for _, evolves := range []string{"true", "false"} {
		table := create(t, paimon.CreateOptions{Options: map[string]string{"data-evolution.enabled": evolves}}, rows("[0, "+yes+"]", "[1, null]"))
		edit(table, "schema/schema-0", `"VARIANT"`, `"VARIANT"`)
		must(graft.Merge(ctx, table, rows("[1, "+no+"]"), on("k")))
		must(graft.Merge(ctx, table, csv("k", "2"), on("k")))
		expect(t, scan(table, "", ""), `0 {"value":"\\x04","metadata":"\\x010000"}`, `1 {"value":"\\x08","metadata":"\\x010000"}`, "2 null")
		for _, metadata := range []string{"", "AgAA", "AQ==", "AQEA", "AQEABQ==", "wf////8="} {
			_, err := graft.Merge(ctx, table, rows(`[0, {"metadata": "`+metadata+`", "value": "BA=="}]`), on("k"))
			if !errors.Is(err, graft.ErrInput) || !strings.Contains(err.Error(), "another VARIANT column") {
				t.Errorf("%q: got %v", metadata, err)
			}
		}
	}
}

// Each storage call for a blob file fails in turn.
func TestFaultsLeaveNoBlobFile(t *testing.T) {
	t.Parallel()
	table := create(t, paimon.CreateOptions{Options: map[string]string{"blob.target-file-size": "1 b"}}, docs(t, "0 0 "+doc("A"), "1 0 "+doc("B")))
	merge := func(ctx context.Context) error {
		_, err := graft.Merge(ctx, table, docs(t, "0 1 "+doc("C"), "2 1 "+doc("D"), "3 1 "+doc("E")), on("k"))
		return err
	}
	purge := func(ctx context.Context) error {
		_, err := table.Compact(ctx, paimon.CompactOptions{Purge: true})
		return err
	}
	for _, run := range []func(context.Context) error{merge, purge} {
		before := files(table, "")
		for at := 1; ; at++ {
			faults := &storetest.Faults{Kind: storetest.FailsBefore, At: at}
			err := run(storetest.WithHook(ctx, storetest.Interceptor(func(call storetest.Call, effect func() error) error {
				if !strings.HasSuffix(call.Name, ".blob") || call.Method == "Abort" {
					return effect()
				}
				return faults.Intercept(call, effect)
			}).Wrap))
			if err == nil && !faults.Reached() && at > 9 {
				break
			}
			if !errors.Is(err, storetest.ErrInjected) {
				t.Fatalf("call %d: got %v", at, err)
			}
			expect(t, files(table, ""), before...)
		}
		holdsDocs(t, table, "0 1 "+doc("C"), "1 0 "+doc("B"), "2 1 "+doc("D"), "3 1 "+doc("E"))
	}
}
