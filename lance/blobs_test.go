package lance_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

var blobFormats = []string{"2.0", "2.1", "2.2"}

// docs has each key's blob: its bytes, "uri ..." for an external one, or null.
type docs map[int64]string

const null = "NULL"

func payload(k int64, size int) string {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte((int(k) + i) % 251)
	}
	return string(data)
}

// blobFixture copies a table of testdata/make_blob_tables.py, and returns what it holds.
func blobFixture(t testing.TB, format string) (*lance.Table, docs) {
	path := filepath.Join(t.TempDir(), "t.lance")
	succeed(os.CopyFS(path, os.DirFS("testdata/blobs-"+format+".lance")))
	want := docs{0: null}
	for i, size := range []int{0, 5, 300, 900, 1000, 1001, 1500} {
		want[int64(i+1)] = payload(int64(i+1), size)
	}
	if format == "2.2" {
		want[8] = "uri file:///media/a%20b (null) (null)"
		want[9] = "uri file:///elsewhere/c 2 3"
	}
	return need(lance.OpenHookable(ctx, path)), want
}

// source returns the columns k and doc, the latter as plain binary values.
func (d docs) source() graft.Source {
	schema := arrow.NewSchema([]arrow.Field{keyCol, {Name: "doc", Type: arrow.BinaryTypes.Binary, Nullable: true}}, nil)
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	for _, k := range slices.Sorted(maps.Keys(d)) {
		b.Field(0).(*array.Int64Builder).Append(k)
		b.Field(1).(*array.BinaryBuilder).AppendStringValues([]string{d[k]}, []bool{d[k] != null})
	}
	return source.FromReader(need(array.NewRecordReader(schema, []arrow.RecordBatch{b.NewRecordBatch()})))
}

func readDocs(ctx context.Context, table *lance.Table) (docs, error) {
	rows, err := table.Scan(ctx, lance.ScanOptions{Columns: []string{"k", "doc"}})
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	got := docs{}
	for rows.Next() {
		for i, k := range rows.RecordBatch().Column(0).(*array.Int64).Values() {
			blobs := rows.RecordBatch().Column(1)
			parts, isV2 := blobs.(*array.Struct)
			switch {
			case blobs.IsNull(i):
				got[k] = null
			case !isV2:
				got[k] = string(column.ByteValuesOf(blobs).At(i))
			case parts.Field(0).IsValid(i):
				got[k] = string(parts.Field(0).(*array.LargeBinary).Value(i))
			default:
				got[k] = fmt.Sprint("uri ", parts.Field(1).ValueStr(i), " ", parts.Field(2).ValueStr(i), " ", parts.Field(3).ValueStr(i))
			}
		}
	}
	return got, rows.Err()
}

func wantDocs(t *testing.T, table *lance.Table, want docs) {
	t.Helper()
	got := need(readDocs(ctx, table))
	for k := range want {
		if got[k] != want[k] {
			t.Fatalf("key %d has %d bytes, %.40q, want %d, %.40q", k, len(got[k]), got[k], len(want[k]), want[k])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d rows, want %d", len(got), len(want))
	}
	need(table.Verify(ctx, lance.VerifyOptions{}))
}

func newDocs() docs {
	return docs{2: payload(20, 1200), 4: null, 6: "", 7: payload(70, 700), 10: payload(10, 1), 11: payload(11, 1000), 12: payload(12, 1001)}
}

func inMode(mode graft.WriteMode, clauses ...string) graft.Spec {
	return tabletest.With(tabletest.On("k", clauses...), func(s *graft.Spec) { s.Options.WriteMode = mode })
}

func sidecarsOf(table *lance.Table) []string {
	return slices.DeleteFunc(filesOf(table), func(name string) bool { return filepath.Ext(name) != ".blob" })
}

// wantNoStraySidecar fails on a sidecar without its data file, and on an empty folder of sidecars.
func wantNoStraySidecar(t *testing.T, table *lance.Table) {
	t.Helper()
	for _, entry := range need(os.ReadDir(filepath.Join(table.Path(), "data"))) {
		folder := filepath.Join(table.Path(), "data", entry.Name())
		if _, err := os.Stat(folder + ".lance"); entry.IsDir() && (err != nil || len(need(os.ReadDir(folder))) == 0) {
			t.Fatalf("%s is left over", folder)
		}
	}
}

func TestBlobsSurviveEveryOperation(t *testing.T) {
	for _, format := range blobFormats {
		for _, mode := range []graft.WriteMode{graft.WriteRows, graft.WriteColumns} {
			t.Run(format+"/"+string(mode), func(t *testing.T) {
				table, want := blobFixture(t, format)
				wantDocs(t, table, want)
				need(graft.Merge(ctx, table, newDocs().source(), inMode(mode)))
				maps.Copy(want, newDocs())
				wantDocs(t, table, want)
				need(upsertIn(ctx, table, "0b 3b 5b 7b 12b", mode))
				wantDocs(t, table, want)
				need(graft.Merge(ctx, table, docs{5: null}.source(), inMode(mode, "MATCHED THEN DELETE")))
				delete(want, 5)
				need(table.Compact(ctx, lance.CompactOptions{Purge: true}))
				need(table.Cleanup(ctx, tabletest.Fixture{}.Everything()))
				wantDocs(t, table, want)
				wantNoStraySidecar(t, table)
				for _, name := range filesOf(table) {
					if bytes.Contains(need(os.ReadFile(filepath.Join(table.Path(), name))), []byte(payload(7, 1500))) {
						t.Fatalf("%s has a blob that was replaced", name)
					}
				}
			})
		}
	}
}

func TestBlobsThatAreNotLookedAtAreNotRead(t *testing.T) {
	table, _ := blobFixture(t, "2.2")
	for _, name := range sidecarsOf(table) {
		succeed(os.Remove(filepath.Join(table.Path(), name)))
	}
	spec := tabletest.On("k", "MATCHED AND t.doc IS NOT NULL THEN UPDATE SET *")
	if r := need(graft.Merge(ctx, table, source.FromReader(pairs("0b 4b 7b")), spec)); r.Updated != 2 {
		t.Fatalf("%d rows were updated", r.Updated)
	}
	_, err := readDocs(ctx, table)
	wantClass(t, err, graft.ErrDamaged, ".blob is missing")
	r, err := table.Verify(ctx, lance.VerifyOptions{})
	if !errors.Is(err, graft.ErrDamaged) || len(r.Problems) != 4 {
		t.Fatalf("%v: %q", err, r.Problems)
	}
}

// By its bytes alone, one row of many would rather be moved.
func TestBlobsKeepAnUpdateOfOtherColumnsInPlace(t *testing.T) {
	table, _ := blobFixture(t, "2.1")
	many := docs{}
	for k := range int64(2000) {
		many[100+k] = "x"
	}
	need(graft.Append(ctx, table, many.source(), graft.AppendOptions{}))
	need(upsertIn(ctx, table, "100b", graft.WriteAuto))
	if info := need(table.Info(ctx)); info.DeletedRows > 0 {
		t.Fatal("the row has moved")
	}
}

// Wherever an expression can see a payload, it must get the bytes and no reference.
func TestExpressionsSeePayloads(t *testing.T) {
	const size = "CAST(length(%s) AS varchar)"
	for _, c := range []struct{ selected, clause, want string }{
		{"", "MATCHED THEN UPDATE SET v = " + fmt.Sprintf(size, "t.doc"), "1500"},
		{"", "MATCHED THEN UPDATE SET doc = s.doc, v = " + fmt.Sprintf(size, "s.doc"), "1500"},
		{"", "MATCHED THEN UPDATE SET doc = coalesce(s.doc, t.doc), v = " + fmt.Sprintf(size, "coalesce(t.doc, s.doc)"), "1500"},
		{"", "MATCHED AND t.doc = s.doc THEN UPDATE SET doc = s.doc, v = 'same'", "same"},
		{"k, doc, " + fmt.Sprintf(size, "doc") + " AS v", "MATCHED THEN UPDATE SET *", "1500"},
	} {
		table, want := blobFixture(t, "2.1")
		other, _ := blobFixture(t, "2.0")
		spec := inMode(graft.WriteRows, c.clause)
		spec.Select, spec.SourceWhere = c.selected, "k = 7"
		need(graft.Merge(ctx, table, other, spec))
		wantPairs(t, table, "0a 1a 2a 3a 4a 5a 6a 7"+c.want)
		wantDocs(t, table, want)
	}
}

func TestBlobsBecomePlainValues(t *testing.T) {
	blobs, want := blobFixture(t, "2.1")
	plain, _, err := lance.Create(ctx, filepath.Join(t.TempDir(), "plain.lance"), docs{0: ""}.source(), lance.CreateOptions{})
	succeed(err)
	need(graft.Append(ctx, plain, blobs, graft.AppendOptions{IgnoreExtra: true}))
	wantDocs(t, plain, want)

	// Beside a plain table, the column of the source as a whole is no blob.
	other, _ := blobFixture(t, "2.1")
	need(graft.Merge(ctx, plain, newDocs().source(), tabletest.On("k", "NOT MATCHED BY SOURCE THEN DELETE")))
	both := source.FromFiles(plain.Path(), blobs.Path())
	spec := tabletest.On("k", "MATCHED THEN UPDATE SET doc = s.doc, v = CAST(length(s.doc) AS varchar)")
	spec.Duplicates = graft.DuplicatesLast
	need(graft.Merge(ctx, other, both, spec))
	wantDocs(t, other, want)
	wantPairs(t, other, "0(null) 10 25 3300 4900 51000 61001 71500")
}

// make race leaves this out: under the detector pools drop buffers at random, so the count of bytes varies.
func TestLargeBlobsStream(t *testing.T) {
	const size = 48 << 20
	folder := t.TempDir()
	file := need(os.Create(filepath.Join(folder, "video")))
	need(file.WriteAt([]byte("end"), size-3))
	succeed(file.Close())
	from, _ := blobFixture(t, "2.1")
	to, _ := blobFixture(t, "2.2")
	tight := func(spec graft.Spec) graft.Spec {
		spec.Options.Memory = 64 << 20
		spec.IngestBlobs = folder
		return spec
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	need(graft.Merge(ctx, from, uris(file.Name()), tight(tabletest.On("k"))))
	need(graft.Merge(ctx, to, from, tight(tabletest.On("k"))))
	need(graft.Merge(ctx, to, source.FromReader(pairs("1b")), tight(inMode(graft.WriteRows))))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 2*size {
		t.Fatalf("three copies of %d bytes have allocated %d", size, allocated)
	}
	_, err := graft.Merge(ctx, to, source.FromReader(pairs("1c")), tight(tabletest.On("k", "MATCHED AND length(t.doc.data) > 0 THEN DELETE")))
	wantClass(t, err, graft.ErrInput, "would have to be held in memory")
	if got := need(readDocs(ctx, to))[1]; len(got) != size || !strings.HasSuffix(got, "\x00end") {
		t.Fatalf("the blob has %d bytes", len(got))
	}
}

// uris returns a row for the key 1 whose blob is a URI, and has any further children.
func uris(uri string, more ...string) graft.Source {
	blob := arrow.StructOf(
		arrow.Field{Name: "uri", Type: arrow.BinaryTypes.String, Nullable: true},
		arrow.Field{Name: "data", Type: arrow.BinaryTypes.Binary, Nullable: true},
		arrow.Field{Name: "position", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
		arrow.Field{Name: "size", Type: arrow.PrimitiveTypes.Int64, Nullable: true})
	children := strings.Join(append([]string{fmt.Sprintf(`"uri":%q`, uri)}, more...), ",")
	return source.FromReader(readerOf(`[{"k":1,"doc":{`+children+`}}]`, keyCol, arrow.Field{Name: "doc", Type: blob}))
}

func TestURIsThatAreRefused(t *testing.T) {
	table, want := blobFixture(t, "2.2")
	folder := filepath.Join(t.TempDir(), "in")
	succeed(os.MkdirAll(folder+"/sub", 0o777))
	succeed(os.WriteFile(folder+"/a", []byte("12345"), 0o666))
	succeed(os.WriteFile(folder+"side", []byte("not meant"), 0o666))
	succeed(os.Symlink(folder+"side", folder+"/link"))
	for text, rows := range map[string]graft.Source{
		"none of the table's bases":          uris(folder + "side"),
		`"." or ".."`:                        uris(folder + "/../inside"),
		"or has an empty part":               uris("file://" + folder + "/%2e%2e/inside"),
		"is a link to a file outside":        uris(folder + "/link"),
		"is not a regular file":              uris(folder + "/sub"),
		"does not exist":                     uris(folder + "/b"),
		"asks for those up to 6":             uris(folder+"/a", `"position":2`, `"size":4`),
		"neither an absolute path nor a URI": uris("in/a"),
		`"s3://...@bucket/a" has credential`: uris("s3://me:secret@bucket/a"),
		"is inside the table":                uris(filepath.Join(table.Path(), sidecarsOf(table)[0])),
		"both data and a uri":                uris("/media/a", `"data":"YQ=="`),
		"only one of position and size":      uris("/media/a", `"size":1`),
		"a range of size 0":                  uris("/media/a", `"position":1`, `"size":0`),
	} {
		spec := tabletest.On("k")
		spec.IngestBlobs = folder
		_, err := graft.Merge(ctx, table, rows, spec)
		wantClass(t, err, graft.ErrInput, text)
	}
	_, err := graft.Merge(ctx, table, source.FromReader(pairs("1b")), tabletest.On("k", "MATCHED THEN UPDATE SET doc = s.v"))
	wantClass(t, err, graft.ErrInput, "could be bytes or a URI")
	need(graft.Merge(ctx, table, uris("/media/x/y", `"position":1`, `"size":2`), tabletest.On("k")))
	want[1] = "uri file:///media/x/y 1 2"
	wantDocs(t, table, want)
}

// blobWrites are the operations that make sidecars.
var blobWrites = map[string]func(context.Context, *lance.Table) error{
	"rows": func(ctx context.Context, table *lance.Table) error {
		_, err := graft.Merge(ctx, table, newDocs().source(), inMode(graft.WriteRows))
		return err
	},
	"columns": func(ctx context.Context, table *lance.Table) error {
		_, err := graft.Merge(ctx, table, newDocs().source(), inMode(graft.WriteColumns))
		return err
	},
	"append": func(ctx context.Context, table *lance.Table) error {
		_, err := graft.Append(ctx, table, docs{20: payload(1, 900), 21: payload(2, 2000)}.source(), graft.AppendOptions{MaxRowsPerFile: 1})
		return err
	},
	"compact": func(ctx context.Context, table *lance.Table) error {
		_, err := table.Compact(ctx, lance.CompactOptions{})
		return err
	},
}

func TestFaultsLeaveNoSidecar(t *testing.T) {
	for name, write := range blobWrites {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for n, reached := 1, true; reached; n++ {
				table, _ := blobFixture(t, "2.2")
				if name == "compact" {
					upsertPairs(table, "6b")
				}
				before := sidecarsOf(table)
				faults := &storetest.Faults{Kind: storetest.FailsBefore, At: n}
				inData := storetest.Interceptor(func(call storetest.Call, effect func() error) error {
					if !strings.HasPrefix(call.Name, filepath.Join(table.Path(), "data")) || call.Method == "Abort" {
						return effect()
					}
					return faults.Intercept(call, effect)
				})
				err := write(storetest.WithHook(ctx, inData.Wrap), table)
				reached = faults.Reached()
				if bug, ok := errors.AsType[*fault.Bug](err); ok {
					t.Fatalf("call %d: %v\n%s", n, err, bug.Stack)
				}
				if after := sidecarsOf(table); err != nil && !slices.Equal(after, before) {
					t.Fatalf("call %d failed with %v, and left %q where there were %q", n, err, after, before)
				}
				wantNoStraySidecar(t, table)
				need(table.Verify(ctx, lance.VerifyOptions{}))
			}
		})
	}
}

func TestLostRaceLeavesNoSidecar(t *testing.T) {
	for name, write := range blobWrites {
		table, _ := blobFixture(t, "2.2")
		upsertPairs(table, "6b")
		var once sync.Once
		rival := storetest.Interceptor(func(call storetest.Call, effect func() error) error {
			if call.Method == "PutIfAbsent" {
				once.Do(func() { upsertPairs(table, "2c 7c") })
			}
			return effect()
		})
		if err := write(storetest.WithHook(ctx, rival.Wrap), table); err != nil {
			t.Fatal(name, err)
		}
		wantNoStraySidecar(t, table)
		wholeVersions(t, table)
		// With all versions kept, a cleanup finds only what no version has had.
		options := tabletest.Fixture{}.Everything()
		options.OlderThan = 1 << 60
		if r := need(table.Cleanup(ctx, options)); len(r.Files) > 0 {
			t.Fatalf("%s left %q", name, r.Files)
		}
	}
}

// FuzzBlobFile changes some bytes of a data file with blobs. Whatever its descriptors then say,
// graft must fail cleanly, and open nothing outside the table.
func FuzzBlobFile(f *testing.F) {
	var tables []*lance.Table
	for i, format := range blobFormats {
		table, _ := blobFixture(f, format)
		tables = append(tables, table)
		for at := uint16(0); at < 1500; at += 61 {
			f.Add(uint8(i), at, []byte{0xff, 3})
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, fromEnd uint16, patch []byte) {
		root := tables[int(which)%len(tables)].Path()
		path := need(filepath.Glob(filepath.Join(root, "data", "*.lance")))[0]
		whole := need(os.ReadFile(path))
		changed := bytes.Clone(whole)
		copy(changed[len(changed)-1-int(fromEnd)%len(changed):], patch)
		succeed(os.WriteFile(path, changed, 0o666))
		defer func() { succeed(os.WriteFile(path, whole, 0o666)) }()

		inside := storetest.Interceptor(func(call storetest.Call, effect func() error) error {
			if !strings.HasPrefix(call.Name, root) {
				t.Errorf("%s of %s", call.Method, call.Name)
				return fs.ErrPermission
			}
			return effect()
		})
		ctx := storetest.WithHook(ctx, inside.Wrap)
		table := need(lance.OpenHookable(ctx, root))
		_, readErr := readDocs(ctx, table)
		_, verifyErr := table.Verify(ctx, lance.VerifyOptions{})
		for _, err := range []error{readErr, verifyErr} {
			if err != nil && !errors.Is(err, fault.ErrDamaged) && !errors.Is(err, fault.ErrUnsupported) {
				t.Fatal(err)
			}
		}
	})
}
