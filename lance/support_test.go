package lance_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/storetest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

var (
	ctx     = context.Background()
	keyCol  = arrow.Field{Name: "k", Type: arrow.PrimitiveTypes.Int64}
	textCol = arrow.Field{Name: "v", Type: arrow.BinaryTypes.String, Nullable: true}
)

// need panics, which fails the test at the caller's line.
func need[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func succeed(err error) { need(0, err) }

func wantClass(t *testing.T, err, class error, text string) {
	t.Helper()
	if !errors.Is(err, class) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want %q with %q", err, class, text)
	}
}

func readerOf(json string, fields ...arrow.Field) array.RecordReader {
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(json))
	return need(array.NewRecordReader(need(batch, err).Schema(), []arrow.RecordBatch{batch}))
}

// pairs reads "1a 2b" as rows of k and v.
func pairs(text string) array.RecordReader {
	var objects []string
	for _, pair := range strings.Fields(text) {
		objects = append(objects, fmt.Sprintf(`{"k":%s,"v":%q}`, pair[:len(pair)-1], pair[len(pair)-1:]))
	}
	return readerOf("["+strings.Join(objects, ",")+"]", keyCol, textCol)
}

// fourRows makes a table of two fragments.
func fourRows(t *testing.T, stable bool) *lance.Table {
	options := lance.CreateOptions{MaxRowsPerFile: 2, NoStableRowIDs: !stable}
	table, _, err := lance.CreateHookable(ctx, filepath.Join(t.TempDir(), "t.lance"), source.FromReader(pairs("1a 2b 3c 4d")), options)
	return need(table, err)
}

func upsertIn(ctx context.Context, table *lance.Table, rows string, mode graft.WriteMode) (graft.Result, error) {
	return graft.Merge(ctx, table, source.FromReader(pairs(rows)), graft.Spec{On: graft.Keys("k"), Options: graft.Options{WriteMode: mode}})
}

func upsertPairs(table *lance.Table, rows string) { need(upsertIn(ctx, table, rows, graft.WriteRows)) }

// wantPairs checks the sorted rows, each with any further columns after slashes.
func wantPairs(t *testing.T, table *lance.Table, want string, more ...string) {
	t.Helper()
	rows := need(table.Scan(ctx, lance.ScanOptions{Columns: append([]string{"k", "v"}, more...)}))
	defer rows.Release()
	var got []string
	for rows.Next() {
		for i := range int(rows.RecordBatch().NumRows()) {
			var cells []string
			for _, column := range rows.RecordBatch().Columns() {
				cells = append(cells, column.ValueStr(i))
			}
			got = append(got, cells[0]+strings.Join(cells[1:], "/"))
		}
	}
	slices.Sort(got)
	if rows.Err() != nil || strings.Join(got, " ") != want {
		t.Fatalf("got the rows %v (%v), want %s", got, rows.Err(), want)
	}
}

// wholeVersions verifies every version, and returns their numbers.
func wholeVersions(t *testing.T, table *lance.Table) (versions []uint64) {
	t.Helper()
	for _, v := range need(table.History(ctx)) {
		if r, err := table.Verify(ctx, lance.VerifyOptions{Version: v.Version}); err != nil {
			t.Fatalf("version %d: %v %q", v.Version, err, r.Problems)
		}
		versions = append(versions, v.Version)
	}
	return versions
}

func filesOf(table *lance.Table) (names []string) {
	succeed(fs.WalkDir(os.DirFS(table.Path()), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

func plant(table *lance.Table, name, content string) string {
	path := filepath.Join(table.Path(), name)
	succeed(os.MkdirAll(filepath.Dir(path), 0o777))
	succeed(os.WriteFile(path, []byte(content), 0o666))
	return path
}

// hooked calls a function before each call of a store, which fails if that does.
type hooked struct {
	store.Store
	before func() error
}

func (h hooked) Open(ctx context.Context, name string, size int64) (store.File, error) {
	if err := h.before(); err != nil {
		return nil, err
	}
	return h.Store.Open(ctx, name, size)
}

func (h hooked) Create(ctx context.Context, name string) (store.Writer, error) {
	if err := h.before(); err != nil {
		return nil, err
	}
	return h.Store.Create(ctx, name)
}

func (h hooked) PutIfAbsent(ctx context.Context, name string, data []byte) error {
	if err := h.before(); err != nil {
		return err
	}
	return h.Store.PutIfAbsent(ctx, name, data)
}

func (h hooked) List(ctx context.Context, dir string) ([]store.Entry, error) {
	if err := h.before(); err != nil {
		return nil, err
	}
	return h.Store.List(ctx, dir)
}

func (h hooked) ListFirst(ctx context.Context, dir string, n int) ([]store.Entry, bool, error) {
	if err := h.before(); err != nil {
		return nil, false, err
	}
	return h.Store.ListFirst(ctx, dir, n)
}

func (h hooked) Walk(ctx context.Context, dir string) ([]store.Object, error) {
	if err := h.before(); err != nil {
		return nil, err
	}
	return h.Store.Walk(ctx, dir)
}

func (h hooked) Delete(ctx context.Context, name string) error {
	if err := h.before(); err != nil {
		return err
	}
	return h.Store.Delete(ctx, name)
}

// atEveryCall repeats a test for the first, second, ... call of the store. The
// test gets a function that makes a context in which an event precedes that call.
// If the event fails, so do that call and all later ones.
func atEveryCall(t *testing.T, test func(interrupted func(event func() error) context.Context)) {
	for n, reached := 1, true; reached; n++ {
		var mutex sync.Mutex
		var failure error
		calls := 0
		test(func(event func() error) context.Context {
			before := func() error {
				mutex.Lock()
				defer mutex.Unlock()
				calls++
				if calls == n {
					failure = event()
				}
				return failure
			}
			return storetest.WithHook(ctx, func(s store.Store) store.Store { return hooked{s, before} })
		})
		reached = calls >= n
		if calls == 0 {
			t.Fatal("the store was never called")
		}
	}
}
