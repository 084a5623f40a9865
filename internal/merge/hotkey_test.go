package merge_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/arrays/keys"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/internal/work"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

const (
	// hotRows take several times the memory of a task, even as pairs.
	hotRows      = 60_000
	hotTaskBytes = 256 << 10
	hotColumns   = "k:int64,n:int64,v:string"
	nullKey      = -1
)

// numberedRows returns rows whose column n counts them, in batches of a thousand.
func numberedRows(t *testing.T, rows int, key func(n int) int, text func(n int) string) Source {
	schema := SchemaOf(hotColumns)
	b := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	var batches []arrow.RecordBatch
	for n := range rows {
		if k := key(n); k == nullKey {
			b.Field(0).AppendNull()
		} else {
			b.Field(0).(*array.Int64Builder).Append(int64(k))
		}
		b.Field(1).(*array.Int64Builder).Append(int64(n))
		b.Field(2).(*array.StringBuilder).Append(text(n))
		if n%1000 == 999 || n == rows-1 {
			batches = append(batches, b.NewRecordBatch())
		}
	}
	return SourceOf(t, schema, batches...)
}

func always[T any](value T) func(int) T { return func(int) T { return value } }

// gauge is the exchange and the runner of a merge that runs one task at a time.
type gauge struct {
	exchange.Exchange
	running work.Task
	// largest has the largest piece that each kind of task has stored.
	largest map[string]int64
	// held counts the source keys that a JoinTask has read since it last stored anything.
	held, mostHeld int64
}

func (g *gauge) Run(ctx context.Context, job work.Job, tasks []work.Task, _ func()) ([]work.Result, error) {
	results := make([]work.Result, len(tasks))
	for i, t := range tasks {
		g.running = t
		g.held = 0
		var err error
		results[i], err = job.Run(ctx, t, func() {})
		if err != nil {
			return results, err
		}
	}
	return results, nil
}

func (g *gauge) Put(ctx context.Context, columns []arrow.Array) (exchange.Ref, error) {
	var size int64
	for _, a := range columns {
		size += column.Size(a)
	}
	kind := fmt.Sprintf("%T", g.running)
	g.largest[kind] = max(g.largest[kind], size)
	g.held = 0
	return g.Exchange.Put(ctx, columns)
}

func (g *gauge) Get(ctx context.Context, ref exchange.Ref) ([]arrow.Array, error) {
	if join, ok := g.running.(*task.JoinTask); ok {
		for _, own := range join.Source {
			if own == ref {
				g.held += int64(ref.Rows)
			}
		}
		g.mostHeld = max(g.mostHeld, g.held)
	}
	return g.Exchange.Get(ctx, ref)
}

// gaugedMerge runs a merge with little memory, and fails if a task stores a piece that is too large for it.
func gaugedMerge(t *testing.T, f Fixture, rows Source, spec Spec, partitions int) (task.Counts, *gauge, error) {
	request, options := translate(f, spec)
	g := &gauge{Exchange: exchange.NewLocal(0, t.TempDir()), largest: map[string]int64{}}
	options.Exchange, options.Runner = g, g
	options.Workers, options.Memory, options.BatchRows, options.Partitions = 1, 4*hotTaskBytes, 1000, partitions
	out, err := merge.Merge(t.Context(), table.Of(f.Table), feed.OpenerOf(rows, nil), request, options)
	for kind, size := range g.largest {
		if size > hotTaskBytes*6/10 {
			t.Errorf("a %s stored a piece of %d bytes", kind, size)
		}
	}
	return out.Counts, g, err
}

func hotTable(t *testing.T, rows int, key func(int) int) Fixture {
	options := registry.CreateOptions{NoStableRowIDs: true}
	return KindNamed("lance").Create(t, numberedRows(t, rows, key, always("")), "k", options)
}

func TestKeyOfManySourceRows(t *testing.T) {
	t.Parallel()
	dropping := task.Counts{Matched: 1, Updated: 1, Duplicates: hotRows - 1}
	for name, c := range map[string]struct {
		duplicates Duplicates
		on         string
		key        int
		want       task.Counts
		winner     int
	}{
		"first":     {DuplicatesFirst, "t.k = s.k", 7, dropping, 0},
		"last":      {DuplicatesLast, "t.k = s.k", 7, dropping, hotRows - 1},
		"max":       {DuplicatesMax("n"), "t.k = s.k", 7, dropping, hotRows - 1},
		"null-safe": {DuplicatesLast, "t.k IS NOT DISTINCT FROM s.k", nullKey, dropping, hotRows - 1},
		"allow":     {DuplicatesAllow, "t.k = s.k AND s.n > t.n + 4 AND s.n < t.n + 6", 7, task.Counts{Matched: 1, Updated: 1, Inserted: hotRows - 1}, 5},
		"null":      {DuplicatesError, "t.k = s.k", nullKey, task.Counts{Inserted: hotRows}, 0},
		"error":     {DuplicatesError, "t.k = s.k", 7, task.Counts{}, 0},
		"clash":     {DuplicatesAllow, "t.k = s.k", 7, task.Counts{}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := hotTable(t, 1, always(c.key))
			spec := SpecOf(t, "ON "+c.on+" WHEN MATCHED THEN UPDATE SET n = s.n, v = 'won' WHEN NOT MATCHED THEN INSERT *")
			spec.Duplicates = c.duplicates
			counts, g, err := gaugedMerge(t, f, numberedRows(t, hotRows, always(c.key), always("")), spec, 0)
			if counts != c.want || errors.Is(err, ErrInput) != (c.want == task.Counts{}) {
				t.Fatalf("got %+v and %v", counts, err)
			}
			// Under DuplicatesError, a task stores nothing that would show where it frees its keys.
			if held := g.mostHeld * keys.BytesPerKey; held > hotTaskBytes && c.duplicates != DuplicatesError {
				t.Errorf("a task held %d bytes of keys", held)
			}
			won := f.Rows(lance.ScanOptions{Columns: []string{"n"}, Where: "v = 'won'"})
			if c.want.Updated > 0 && fmt.Sprint(won) != fmt.Sprintf("[[%d]]", c.winner) {
				t.Errorf("the winner is %v", won)
			}
		})
	}
}

func TestKeyOfManySourceRowsWithAbsentFields(t *testing.T) {
	t.Parallel()
	lines := `{"k":7,"v":"early"}` + "\n" + strings.Repeat(`{"k":7,"n":1}`+"\n", hotRows/2) + `{"k":7,"n":2}` + "\n"
	folder := t.TempDir()
	for i, rest := 0, lines; rest != ""; i++ {
		end := min(len(rest), 20+1000*14)
		end = strings.LastIndexByte(rest[:end], '\n') + 1
		save(t, folder, fmt.Sprintf("%03d.jsonl", i), rest[:end])
		rest = rest[end:]
	}
	f := hotTable(t, 1, always(7))
	spec := With(On("k"), func(s *Spec) { s.Duplicates, s.Missing = DuplicatesLast, MissingKeep })
	_, _, err := gaugedMerge(t, f, source.FromFiles(folder), spec, 0)
	Must(0, err)(t)
	f.Expect("", `[7,2,"early"]`)
}

func TestKeyOfManyTableRows(t *testing.T) {
	t.Parallel()
	const update = "ON t.k = s.k WHEN MATCHED AND t.n % 3 = 0 THEN UPDATE SET k = s.k, n = -3, v = s.v WHEN MATCHED THEN UPDATE SET k = s.k, n = -1, v = s.v"
	for _, partitions := range []int{0, 3} {
		for _, mode := range []WriteMode{WriteRows, WriteColumns} {
			t.Run(fmt.Sprint(mode, partitions), func(t *testing.T) {
				t.Parallel()
				f := hotTable(t, hotRows, always(7))
				spec := With(SpecOf(t, update), func(s *Spec) { s.Options.WriteMode = mode })
				counts, _, err := gaugedMerge(t, f, RowsOf(t, hotColumns, `[8,0,"no"]`, `[7,0,"new"]`), spec, partitions)
				thirds := f.Rows(lance.ScanOptions{Where: "n = -3 AND v = 'new'"})
				if err != nil || counts.Updated != hotRows || len(thirds) != hotRows/3 || len(f.Rows(lance.ScanOptions{Where: "n = -1"})) != 2*hotRows/3 {
					t.Fatalf("got %+v and %v, and %d rows of the first clause", counts, err, len(thirds))
				}
			})
		}
	}
}

func TestSourceRowsThatAllLandInOneZone(t *testing.T) {
	t.Parallel()
	const zoneRows = hotTaskBytes / 64
	f := hotTable(t, hotRows, func(n int) int { return n })
	rows := numberedRows(t, zoneRows, func(n int) int { return n }, always(strings.Repeat("x", 120)))
	spec := On("k", "MATCHED THEN UPDATE SET v = s.v")
	if counts, _, err := gaugedMerge(t, f, rows, spec, 3); err != nil || counts.Updated != zoneRows {
		t.Fatalf("got %+v and %v", counts, err)
	}
}

// The mean size of a block's rows says nothing about the one that many table rows match.
func TestWideSourceRowOfManyTableRows(t *testing.T) {
	t.Parallel()
	const copies = 1000
	wide := strings.Repeat("x", 20_000)
	rows := func() Source {
		return numberedRows(t, 1000, func(n int) int { return n }, func(n int) string { return map[int]string{7: wide, 8: "narrow"}[n] })
	}
	spec := On("k", "MATCHED THEN UPDATE SET v = s.v")
	expect := func(f Fixture) {
		for where, want := range map[string]int{"k = 7 AND length(v) = 20000": copies, "k = 8 AND v = 'narrow'": 10} {
			if got := len(f.Rows(lance.ScanOptions{Columns: []string{"n"}, Where: where})); got != want {
				t.Errorf("%d rows have %s", got, where)
			}
		}
	}
	key := func(n int) int { return map[bool]int{true: 8, false: 7}[n%101 == 0] }

	f := hotTable(t, copies+10, key)
	_, _, err := gaugedMerge(t, f, rows(), spec, 0)
	Must(0, err)(t)
	expect(f)

	f = hotTable(t, copies+10, key) // and with the source in memory
	request, options := translate(f, spec)
	options.Workers, options.WriteMode = 1, merge.RowMode
	var largest atomic.Int64
	Must(merge.Merge(t.Context(), watchedTable{table.Of(f.Table), &largest}, feed.OpenerOf(rows(), nil), request, options))(t)
	if largest.Load() > 3*column.BatchLimit/2 {
		t.Errorf("a batch had %d bytes", largest.Load())
	}
	expect(f)
}

func TestLostRaceWithAKeyOfManyTableRows(t *testing.T) {
	t.Parallel()
	const rows = 300_000 // more than a task lists at once
	f := hotTable(t, rows, always(7))
	spec := SpecOf(t, "ON t.k = s.k WHEN MATCHED AND t.n % 3 = 0 THEN UPDATE SET k = s.k, n = -3, v = s.v WHEN MATCHED THEN UPDATE SET k = s.k, n = -1, v = s.v")
	spec.Options.WriteMode = WriteRows
	spec = meanwhile(spec, func() {
		f.Merge(RowsOf(t, hotColumns, `[7,3,""]`, `[7,6,""]`, `[7,-2,""]`), On("n", "MATCHED THEN DELETE", "NOT MATCHED THEN INSERT *"))
	})
	result := f.Merge(RowsOf(t, hotColumns, `[7,0,"new"]`), spec)
	counted := Must(f.Scan(t.Context(), lance.ScanOptions{Columns: []string{"n"}}))(t)
	defer counted.Release()
	byValue := map[int64]int{}
	for counted.Next() {
		for _, n := range counted.RecordBatch().Column(0).(*array.Int64).Int64Values() {
			byValue[n]++
		}
	}
	if result.Updated != rows-1 || len(byValue) != 2 || byValue[-3] != rows/3-2 || byValue[-1] != 2*rows/3+1 {
		t.Fatalf("%d rows were updated, and the table has %v", result.Updated, byValue)
	}
}
