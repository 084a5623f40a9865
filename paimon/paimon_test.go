package paimon_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/arrays/text"
	"github.com/lakegraft/graft/paimon"
	"github.com/lakegraft/graft/source"
)

var ctx = context.Background()

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// stored returns a copy of a table that pypaimon wrote.
func stored(t *testing.T, name string) *paimon.Table {
	t.Parallel()
	return copyOf(t, name)
}

func copyOf(t *testing.T, name string) *paimon.Table {
	path := filepath.Join(t.TempDir(), name)
	must(0, os.CopyFS(path, os.DirFS("testdata/warehouse/db.db/"+name)))
	return must(paimon.OpenHookable(ctx, path))
}

// asRead is the rows of a stored table as pypaimon read them.
func asRead(name string) array.RecordReader {
	return must(ipc.NewReader(bytes.NewReader(must(os.ReadFile("testdata/warehouse/" + name + ".arrows")))))
}

func lines(rows array.RecordReader) (all []string) {
	defer rows.Release()
	for rows.Next() {
		for i := range int(rows.RecordBatch().NumRows()) {
			var cells []string
			for _, a := range rows.RecordBatch().Columns() {
				cells = append(cells, string(text.FormatJSON(a)(nil, i)))
			}
			all = append(all, strings.Join(cells, " "))
		}
	}
	slices.Sort(all)
	return must(all, rows.Err())
}

func scan(table *paimon.Table, columns, where string) []string {
	return lines(must(table.Scan(ctx, paimon.ScanOptions{Columns: strings.Fields(columns), Where: where})))
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got\n  %s\nwant\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

func csv(rows ...string) source.Source {
	return source.FromStream(strings.NewReader(strings.Join(rows, "\n")), source.Options{Format: "csv"})
}

func on(key string, clauses ...string) graft.Spec {
	spec := graft.Spec{On: graft.Keys(strings.Split(key, ",")...)}
	for _, clause := range clauses {
		spec.When = append(spec.When, graft.When(clause))
	}
	return spec
}

const update, remove = "MATCHED THEN UPDATE SET *", "MATCHED THEN DELETE"

func create(t *testing.T, options paimon.CreateOptions, rows paimon.Source) *paimon.Table {
	table, _, err := paimon.CreateHookable(ctx, filepath.Join(t.TempDir(), "t"), rows, options)
	return must(table, err)
}

// files lists those whose names have a suffix, relative to the table.
func files(table *paimon.Table, suffix string) (names []string) {
	err := fs.WalkDir(os.DirFS(table.Path()), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasSuffix(name, suffix) {
			names = append(names, name)
		}
		return err
	})
	return must(names, err)
}

func edit(table *paimon.Table, name, old, with string) {
	path := filepath.Join(table.Path(), name)
	before := must(os.ReadFile(path))
	if !bytes.Contains(before, []byte(old)) {
		panic(name + " lacks " + old)
	}
	must(0, os.WriteFile(path, bytes.Replace(before, []byte(old), []byte(with), 1), 0o666))
}

func setOption(table *paimon.Table, key, value string) {
	edit(table, "schema/schema-0", `"options": {`, fmt.Sprintf(`"options": {%q: %q,`, key, value))
}

func refuses(t *testing.T, table *paimon.Table, rows source.Source, spec graft.Spec, class error, says string) {
	t.Helper()
	before := files(table, "")
	for _, spec.Options.DryRun = range []bool{true, false} {
		_, err := graft.Merge(ctx, table, rows, spec)
		if !errors.Is(err, class) || !strings.Contains(err.Error(), says) {
			t.Fatalf("got %v, want %v that says %q", err, class, says)
		}
	}
	expect(t, files(table, ""), before...)
}

func saved(t *testing.T, rows ...string) source.Source {
	path := filepath.Join(t.TempDir(), "rows.csv")
	must(0, os.WriteFile(path, []byte(strings.Join(rows, "\n")), 0o666))
	return source.FromFiles(path)
}

func folders(table *paimon.Table) (names []string) {
	for _, name := range files(table, ".parquet") {
		names = append(names, filepath.Dir(name))
	}
	return slices.Compact(names)
}

func TestTablesOfPypaimon(t *testing.T) {
	for _, name := range []string{"types", "parts", "named", "evolved"} {
		t.Run(name, func(t *testing.T) {
			table, want := stored(t, name), lines(asRead(name))
			expect(t, scan(table, "", ""), want...)
			must(table.Verify(ctx, paimon.VerifyOptions{}))

			// Each row goes out as an update and as an insert, and into a new table.
			before := folders(table)
			if r := must(graft.Merge(ctx, table, source.FromReader(asRead(name)), on("k"))); int(r.Updated) != len(want) {
				t.Fatalf("got %+v", r)
			}
			must(graft.Append(ctx, table, source.FromReader(asRead(name)), graft.AppendOptions{}))
			expect(t, scan(table, "", ""), slices.Sorted(slices.Values(slices.Concat(want, want)))...)
			expect(t, folders(table), before...)
			must(table.Verify(ctx, paimon.VerifyOptions{}))
			fresh := create(t, paimon.CreateOptions{}, source.FromReader(asRead(name)))
			expect(t, scan(fresh, "", ""), want...)
			if !must(fresh.Info(ctx)).Schema.Equal(must(table.Info(ctx)).Schema) {
				t.Fatalf("a new table has the columns %v", must(fresh.Info(ctx)).Schema)
			}
		})
	}
}

func TestEveryScalarAsAFilterAndAPartition(t *testing.T) {
	table, want := stored(t, "types"), lines(asRead("types"))
	keys := strings.Fields("flag tiny small int money large text day time seconds micros nanos")
	parted := create(t, paimon.CreateOptions{PartitionBy: keys, Options: map[string]string{"partition.default-name": "x"}}, source.FromReader(asRead("types")))
	expect(t, scan(parted, "", ""), want...)
	single := create(t, paimon.CreateOptions{MaxRowsPerFile: 1}, source.FromReader(asRead("types")))
	for _, each := range []*paimon.Table{table, parted, single} {
		for _, key := range keys {
			expect(t, scan(each, "k", fmt.Sprintf("`%s` IS NULL", key)), "2")
			spec := on(key, "MATCHED AND s.k = t.k THEN DELETE")
			spec.NullSafe, spec.Options.DryRun = true, true
			if r := must(graft.Merge(ctx, each, source.FromReader(asRead("types")), spec)); r.Deleted != 3 {
				t.Fatalf("on %s: %+v", key, r)
			}
		}
	}
}

func TestOldVersionsHaveTheirSchema(t *testing.T) {
	table := stored(t, "evolved")
	expect(t, lines(must(table.Scan(ctx, paimon.ScanOptions{Version: 1}))), `0 1 "old" 1.5 {"x":1,"y":2}`, `1 2 "old" 2.5 null`)
	expect(t, scan(table, "k", "c IS NULL AND a = 2000"), "1")
}

func TestUpdateWritesOnlyItsColumnsAndRanges(t *testing.T) {
	t.Parallel()
	const secret = "a value that is stored once"
	table := create(t, paimon.CreateOptions{MaxRowsPerFile: 2, Options: map[string]string{"file.compression": "none"}},
		csv("k,n,body", "0,0,"+secret, "1,0,"+secret, "2,0,x", "3,0,x"))
	before := files(table, ".parquet")
	must(graft.Merge(ctx, table, csv("k,n", "1,7"), on("k", update)))
	added := slices.DeleteFunc(files(table, ".parquet"), func(name string) bool { return slices.Contains(before, name) })
	if len(added) != 1 || bytes.Contains(must(os.ReadFile(filepath.Join(table.Path(), added[0]))), []byte(secret)) {
		t.Fatalf("the update wrote %v", added)
	}
	expect(t, scan(table, "_ROW_ID n", ""), "0 0", "1 7", "2 0", "3 0")
}

// hide removes the data files that hold a text, so that no read can touch them.
func hide(table *paimon.Table, text string) {
	for _, name := range files(table, ".parquet") {
		if path := filepath.Join(table.Path(), name); bytes.Contains(must(os.ReadFile(path)), []byte(text)) {
			must(0, os.Remove(path))
		}
	}
}

func TestPruning(t *testing.T) {
	t.Parallel()
	options := paimon.CreateOptions{MaxRowsPerFile: 2, Options: map[string]string{"file.compression": "none"}}
	table := create(t, options, csv("k,v", "10,a", "19,b", "20,hidden", "29,hidden", "30,c", "39,d"))
	hide(table, "hidden")
	// The key's new file supersedes the statistics of the old one.
	must(graft.Merge(ctx, table, csv("k", "10"), on("k", "MATCHED THEN UPDATE SET k = 5")))
	if r := must(graft.Merge(ctx, table, csv("k,v", "5,x", "39,y", "99,z"), on("k"))); r.Updated != 2 || !strings.Contains(r.Explanation, "pruned         1 fragment") {
		t.Fatalf("got %+v", r)
	}
	expect(t, scan(table, "", "k <= 19"), `19 "b"`, `5 "x"`)
	expect(t, scan(table, "", "v IN ('a', 'z')"), `99 "z"`)
	expect(t, scan(table, "k", "_ROW_ID >= 4"), "30", "39", "99")
	if _, err := graft.Merge(ctx, table, csv("k,v", "25,x"), on("k")); !errors.Is(err, graft.ErrDamaged) {
		t.Fatalf("a key within the hidden file's bounds gave %v", err)
	}

	options.PartitionBy, options.Options["metadata.stats-mode"] = []string{"day"}, "none"
	table = create(t, options, csv("day,k,v", "2025-01-01,1,a", "2025-01-02,1,hidden"))
	hide(table, "hidden")
	must(graft.Merge(ctx, table, csv("day,k,v", "2025-01-01,1,x", "2025-01-03,1,y"), on("day,k")))
	expect(t, scan(table, "v", "day IN ('2025-01-01', '2025-01-03')"), `"x"`, `"y"`)
}

func TestMergeOnRowIDReadsNoKey(t *testing.T) {
	t.Parallel()
	for _, use := range []graft.IndexUse{graft.IndexAlways, graft.IndexNever} {
		table := create(t, paimon.CreateOptions{MaxRowsPerFile: 2, Options: map[string]string{"file.compression": "none"}}, csv("v", "hidden", "b", "hidden", "d"))
		hide(table, "hidden")
		spec := on("_ROW_ID", remove)
		spec.Options.UseIndex = use
		must(graft.Merge(ctx, table, csv("_ROW_ID", "3", "-1", "0", "4"), spec))
		expect(t, scan(table, "_ROW_ID", ""), "1", "2")
	}
}

func TestRefusedTables(t *testing.T) {
	t.Parallel()
	rows := saved(t, "k,v", "1,x")
	refuses(t, copyOf(t, "avro"), rows, on("k"), graft.ErrUnsupported, "file.format = avro")
	if r := must(copyOf(t, "avro").Verify(ctx, paimon.VerifyOptions{})); len(r.Unchecked) != 1 || !strings.Contains(r.Unchecked[0], "no Parquet file") {
		t.Fatalf("got %+v", r)
	}
	for key, value := range map[string]string{
		"metadata.iceberg.storage": "table-location", "file.compression": "lzo", "data-file.path-directory": "../elsewhere", "type": "format-table",
		"data-file.prefix": "../../",
	} {
		table := copyOf(t, "empty")
		setOption(table, key, value)
		refuses(t, table, rows, on("k"), graft.ErrUnsupported, key)
	}
	spec := on("k")
	spec.Options.WriteMode = graft.WriteRows
	refuses(t, copyOf(t, "empty"), rows, spec, graft.ErrUnsupported, `WriteMode: "rows"`)
	refuses(t, copyOf(t, "empty"), rows, on("k", remove), graft.ErrUnsupported, "deletion-vectors.enabled")
}

func TestAppendTablesOfPypaimon(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"plain", "bucketed"} {
		table := copyOf(t, name)
		must(graft.Merge(ctx, table, csv("k,v", "1,x", "2,x", "3,x"), on("k")))
		must(graft.Merge(ctx, table, csv("k,v", "2,y"), on("k")))
		expect(t, slices.Sorted(slices.Values(scan(table, "", ""))), `1 "x"`, `2 "y"`, `3 "x"`)
	}
}

func TestTableWithoutSnapshot(t *testing.T) {
	table := stored(t, "empty")
	setOption(table, "data-file.path-directory", "below/data")
	if r := must(graft.Merge(ctx, table, source.FromFiles(table.Path()), on("k"))); r.Committed || r.Version != 0 {
		t.Fatalf("got %+v", r)
	}
	if r := must(graft.Merge(ctx, table, csv("k,v", "1,x"), on("k"))); r.Version != 1 {
		t.Fatalf("got %+v", r)
	}
	expect(t, scan(table, "", ""), `1 "x"`)
	expect(t, folders(table), filepath.FromSlash("below/data/bucket-0"))
}

func TestOnlyRowsThatChangeTheirPartitionMove(t *testing.T) {
	t.Parallel()
	table := create(t, paimon.CreateOptions{PartitionBy: []string{"p"}}, csv("k,p,v,w", "1,a,x,10", "2,a,x,20", "3,a,x,30", "4,b,x,40"))
	spec := on("k")
	spec.Options.MaxRowsPerFile = 1
	r := must(graft.Merge(ctx, table, csv("k,p,v", "1,c,y", "2,a,y", "3,c,y", "4,,y"), spec))
	if r.Updated != 4 || r.Inserted+r.Deleted != 0 {
		t.Errorf("got %+v", r)
	}
	expect(t, scan(table, "", "_ROW_ID < 4"), `2 "a" "y" 20`)
	expect(t, scan(table, "", "_ROW_ID >= 4 AND p = 'c'"), `1 "c" "y" 10`, `3 "c" "y" 30`)
	expect(t, scan(table, "", "p IS NULL"), `4 null "y" 40`)
	// Two old files and three of movers. Only partition a has a row that needs new columns.
	if files := must(table.Info(ctx)).Files; files != 6 {
		t.Errorf("the table has %d files", files)
	}
}

func TestWithoutDeletesARowStaysInItsPartition(t *testing.T) {
	t.Parallel()
	options := paimon.CreateOptions{PartitionBy: []string{"P"}, Options: map[string]string{"deletion-vectors.enabled": "false"}}
	table := create(t, options, csv("k,p,v", "1,a,x", "2,,x", "3,b,x"))
	refuses(t, table, saved(t, "k,p,v", "1,a,y", "3,c,y"), on("k"), graft.ErrInput, `line 3, column "p": an update from "b" to "c"`)
	refuses(t, table, saved(t, "k,p,v", "2,a,y"), on("k"), graft.ErrInput, "another partition")
	must(graft.Merge(ctx, table, csv("k,p,v", "1,a,y", "2,,y"), on("k")))
	must(graft.Merge(ctx, table, csv("k,p", "3,b"), on("k")))
	expect(t, scan(table, "", ""), `1 "a" "y"`, `2 null "y"`, `3 "b" "x"`)

	// Older Python writers gave some folders other names.
	must(0, os.Rename(filepath.Join(table.Path(), "p=a"), filepath.Join(table.Path(), "p=other")))
	expect(t, scan(table, "v", "k = 1"), `"y"`)
}

func TestManyPartitionsGetAFileEach(t *testing.T) {
	t.Parallel()
	rows := []string{"k,p"}
	for k := range 40_000 {
		rows = append(rows, fmt.Sprint(k, ",", k%12))
	}
	table := create(t, paimon.CreateOptions{PartitionBy: []string{"p"}}, csv(rows...))
	if got := must(table.Info(ctx)); got.Files != 12 || got.Rows != 40_000 {
		t.Fatalf("got %+v", got)
	}
}

func TestGlobalIndex(t *testing.T) {
	table := stored(t, "indexed")
	indexes := func(table *paimon.Table) []string { return must(table.Info(ctx)).Indexes }
	refuses(t, table, saved(t, "k,v", "1,x"), on("k"), graft.ErrUnsupported, "global-index.column-update-action")
	must(graft.Merge(ctx, table, csv("k,v", "2,x", "3,y"), on("k"))) // beyond its rows
	must(graft.Merge(ctx, table, csv("k", "0"), on("k", "MATCHED THEN UPDATE SET k = 9")))
	must(graft.Merge(ctx, table, csv("k", "9"), on("k", remove)))
	expect(t, indexes(table), "btree on v")
	for action, want := range map[string][]string{"IGNORE": {"btree on v"}, "DROP_PARTITION_INDEX": nil} {
		table := copyOf(t, "indexed")
		setOption(table, "global-index.column-update-action", action)
		must(graft.Merge(ctx, table, csv("k,v", "1,x"), on("k")))
		expect(t, indexes(table), want...)
	}
}

func TestCatalog(t *testing.T) {
	t.Parallel()
	if tables := must(paimon.OpenCatalog("testdata/warehouse").Tables(ctx)); len(tables) != 11 || tables[0].Name != "db.avro" {
		t.Fatalf("got %v", tables)
	}
	for _, name := range []string{"db", "db.", ".t", "db...", "db.../../x", "db.absent"} {
		if _, err := paimon.OpenCatalog("testdata/warehouse").Open(ctx, name); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
