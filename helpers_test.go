package graft

import (
	"context"
	"encoding/json"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft/internal/formats"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
	"github.com/lakegraft/graft/source"
)

var typeNames = map[string]arrow.DataType{
	"int32": arrow.PrimitiveTypes.Int32, "int64": arrow.PrimitiveTypes.Int64, "uint64": arrow.PrimitiveTypes.Uint64,
	"double": arrow.PrimitiveTypes.Float64, "string": arrow.BinaryTypes.String,
	"x":   arrow.StructOf(arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int64, Nullable: true}),
	"xy":  arrow.StructOf(arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int64, Nullable: true}, arrow.Field{Name: "y", Type: arrow.PrimitiveTypes.Int64, Nullable: true}),
	"xs":  arrow.ListOf(arrow.StructOf(arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int64, Nullable: true})),
	"xys": arrow.ListOf(arrow.StructOf(arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int64, Nullable: true}, arrow.Field{Name: "y", Type: arrow.PrimitiveTypes.Int64, Nullable: true})),
}

// schemaOf reads "k:int64!,v:string", where ! means NOT NULL.
func schemaOf(columns string) *arrow.Schema {
	var fields []arrow.Field
	for _, column := range strings.Split(columns, ",") {
		name, typ, _ := strings.Cut(column, ":")
		typ, required := strings.CutSuffix(typ, "!")
		fields = append(fields, arrow.Field{Name: name, Type: typeNames[typ], Nullable: !required})
	}
	return arrow.NewSchema(fields, nil)
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// batchOf makes a batch from rows, each a JSON array.
func batchOf(t testing.TB, schema *arrow.Schema, rows ...string) arrow.RecordBatch {
	t.Helper()
	cells := make([][]string, schema.NumFields())
	for _, row := range rows {
		var values []json.RawMessage
		if err := json.Unmarshal([]byte(row), &values); err != nil {
			t.Fatalf("%s: %v", row, err)
		}
		for c, value := range values {
			cells[c] = append(cells[c], string(value))
		}
	}
	arrays := make([]arrow.Array, len(cells))
	for c := range cells {
		var err error
		text := "[" + strings.Join(cells[c], ",") + "]"
		arrays[c], _, err = array.FromJSON(memory.DefaultAllocator, schema.Field(c).Type, strings.NewReader(text))
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	}
	return array.NewRecordBatch(schema, arrays, int64(len(rows)))
}

func sourceOf(t testing.TB, schema *arrow.Schema, batches ...arrow.RecordBatch) Source {
	t.Helper()
	return source.FromReader(must(array.NewRecordReader(schema, batches))(t))
}

// rowsOf makes a source from columns as in schemaOf, and rows as in batchOf.
func rowsOf(t testing.TB, columns string, rows ...string) Source {
	t.Helper()
	schema := schemaOf(columns)
	return sourceOf(t, schema, batchOf(t, schema, rows...))
}

// fixture is a table in a temporary folder.
type fixture struct {
	formats.Table
	t    testing.TB
	path string
	// start is the version from which a case counts.
	start uint64
}

func create(t testing.TB, rows Source, options lance.CreateOptions) fixture {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t.lance")
	table, _, err := lance.Create(context.Background(), path, rows, options)
	if err != nil {
		t.Fatal(err)
	}
	return fixture{Table: table, t: t, path: path}
}

func createPaimon(t testing.TB, rows Source, options paimon.CreateOptions) fixture {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t")
	table, _, err := formats.Place{}.CreatePaimon(context.Background(), path, rows, options)
	return fixture{Table: must(table, err)(t), t: t, path: path}
}

// eachFormat runs a test with each way to make a table of fragments of so many rows.
func eachFormat(t *testing.T, run func(*testing.T, maker)) {
	t.Parallel()
	t.Run("lance", func(t *testing.T) {
		run(t, func(t *testing.T, rows Source, perFile int) fixture {
			return create(t, rows, lance.CreateOptions{MaxRowsPerFile: perFile})
		})
	})
	t.Run("paimon", func(t *testing.T) {
		run(t, func(t *testing.T, rows Source, perFile int) fixture {
			return createPaimon(t, rows, paimon.CreateOptions{MaxRowsPerFile: perFile})
		})
	})
}

type maker func(t *testing.T, rows Source, perFile int) fixture

func (f fixture) isPaimon() bool { return formats.IsPaimon(f.Table) }

// lance is for what only Lance tables can do.
func (f fixture) lance() *lance.Table { return f.Table.(*lance.Table) }

func (f fixture) CreateIndex(ctx context.Context, column string, o lance.IndexOptions) (lance.IndexResult, error) {
	return f.lance().CreateIndex(ctx, column, o)
}

func (f fixture) OptimizeIndexes(ctx context.Context, o lance.OptimizeOptions) (lance.IndexResult, error) {
	return f.lance().OptimizeIndexes(ctx, o)
}

func (f fixture) Compact(ctx context.Context, o lance.CompactOptions) (lance.CompactResult, error) {
	return f.lance().Compact(ctx, o)
}

// Info has, for a Paimon table, what both formats have.
func (f fixture) Info(ctx context.Context) (lance.Info, error) {
	if t, ok := f.Table.(formats.Paimon); ok {
		i, err := t.Info(ctx)
		return lance.Info{Version: i.Version, Rows: i.Rows, DeletedRows: i.DeletedRows, Fragments: i.Fragments, Schema: i.Schema}, err
	}
	return f.lance().Info(ctx)
}

// spell puts the format's own name of the row id in a text.
func (f fixture) spell(text string) string {
	if f.isPaimon() {
		return strings.ReplaceAll(text, "_rowid", "_ROW_ID")
	}
	return text
}

// scan returns rows as JSON arrays, sorted.
func (f fixture) scan(options lance.ScanOptions) (rows []string) {
	f.t.Helper()
	reader := must(f.Scan(context.Background(), options))(f.t)
	defer reader.Release()
	for reader.Next() {
		batch := reader.RecordBatch()
		for i := range int(batch.NumRows()) {
			values := make([]any, batch.NumCols())
			for c, a := range batch.Columns() {
				values[c] = a.GetOneForMarshal(i)
			}
			rows = append(rows, string(must(json.Marshal(values))(f.t)))
		}
	}
	if err := reader.Err(); err != nil {
		f.t.Fatal(err)
	}
	slices.Sort(rows)
	return rows
}

// expect checks the rows of some columns, or of all for "", in any order.
func (f fixture) expect(columns string, want ...string) {
	f.t.Helper()
	got := f.scan(lance.ScanOptions{Columns: strings.FieldsFunc(f.spell(columns), func(r rune) bool { return r == ',' })})
	want = slices.Sorted(slices.Values(want))
	if !slices.Equal(got, want) {
		f.t.Fatalf("the table holds\n  %s\nwant\n  %s", strings.Join(got, " "), strings.Join(want, " "))
	}
}

func (f fixture) merge(rows Source, spec Spec) Result {
	f.t.Helper()
	return must(Merge(context.Background(), f, rows, spec))(f.t)
}

func (f fixture) index(column string) {
	f.t.Helper()
	must(f.CreateIndex(context.Background(), column, lance.IndexOptions{}))(f.t)
}

func (f fixture) verify() {
	f.t.Helper()
	if report := must(f.Verify(context.Background(), lance.VerifyOptions{}))(f.t); len(report.Problems) > 0 {
		f.t.Fatal(report.Problems)
	}
}

func (f fixture) version() uint64 { return must(f.Info(context.Background()))(f.t).Version }

func (f fixture) files() (names []string) {
	err := filepath.WalkDir(f.path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, strings.TrimPrefix(filepath.ToSlash(path), filepath.ToSlash(f.path)+"/"))
		}
		return err
	})
	return must(names, err)(f.t)
}

// on makes a spec from a key and clauses in SQL.
func on(key string, clauses ...string) Spec {
	spec := Spec{On: Keys(strings.Split(key, ",")...)}
	for _, clause := range clauses {
		spec.When = append(spec.When, When(clause))
	}
	return spec
}

const updateAll = "MATCHED THEN UPDATE SET *"

// meanwhile returns spec, changed to call other once, after it has read the
// table and before it commits.
func meanwhile(spec Spec, other func()) Spec {
	once := sync.OnceFunc(other)
	spec.Options.Progress = func(string, int, int) { once() }
	return spec
}

// sample returns all of some cases, or with -short the last of every so many.
func sample[T any](all []T, every int) (some []T) {
	if !testing.Short() {
		return all
	}
	for part := range slices.Chunk(all, every) {
		some = append(some, part[len(part)-1])
	}
	return some
}

func seeds(n uint64) (all []uint64) {
	for seed := range n {
		all = append(all, seed)
	}
	return sample(all, 8)
}
