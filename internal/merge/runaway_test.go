package merge_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/feed/project"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

// countedExchange counts the rows that pass through it.
type countedExchange struct {
	exchange.Exchange
	rows atomic.Int64
	each func(rows int64)
}

func (e *countedExchange) Put(ctx context.Context, columns []arrow.Array) (exchange.Ref, error) {
	e.each(e.rows.Add(int64(columns[0].Len())))
	return e.Exchange.Put(ctx, columns)
}

func TestKeyThatRepeatsOnBothSides(t *testing.T) {
	const columns, size = "k:int64,n:int64", 1500
	var hot []string
	for n := range size {
		hot = append(hot, fmt.Sprintf("[7,%d]", n))
	}
	EachFormat(t, func(t *testing.T, newTable Maker) {
		f := newTable(t, RowsOf(t, columns, append(hot[:size:size], `[8,0]`)...), 0)
		for _, partitions := range []int{0, 3} {
			// run returns the rows that were exchanged. If that is over most, it interrupts the merge.
			run := func(most int64, rest string) (merge.Outcome, int64, error) {
				spec := Must(ParseSQL("MERGE INTO 't' t USING 's' s ON t.k = s.k " + rest))(t).Spec
				request, options := translate(f, spec)
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				counted := &countedExchange{Exchange: exchange.NewLocal(1<<30, ""), each: func(rows int64) {
					if rows > most {
						cancel()
					}
				}}
				options.Exchange, options.Partitions, options.Memory, options.DryRun = counted, partitions, 1<<20, true
				out, err := merge.Merge(ctx, table.Of(f.Table), feed.OpenerOf(RowsOf(t, columns, append(hot[:size:size], `[9,0]`)...), nil), request, options)
				return out, counted.rows.Load(), err
			}
			const linear = 40 * size
			for _, clash := range []string{
				"WHEN MATCHED THEN UPDATE SET n = s.n",
				"WHEN MATCHED AND s.n <> t.n THEN DELETE",
				"AND s.n > 5 WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED BY SOURCE THEN ERROR",
			} {
				if _, _, err := run(linear, clash); !errors.Is(err, ErrInput) || !strings.Contains(err.Error(), "would both change") {
					t.Errorf("%s: got %v", clash, err)
				}
			}
			out, _, err := run(linear, "WHEN MATCHED THEN DO NOTHING WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE THEN DELETE")
			if want := (task.Counts{Matched: size, Unchanged: size, Inserted: 1, Deleted: 1}); err != nil || out.Counts != want {
				t.Errorf("got %+v and %v, want %+v", out.Counts, err, want)
			}

			// This one must look at every pair, and stops when it is asked to.
			const oneEach = "AND t.n = s.n + t.k - 7 WHEN MATCHED THEN UPDATE SET n = 0 WHEN NOT MATCHED THEN INSERT *"
			if _, rows, err := run(size*size/2, oneEach); !errors.Is(err, context.Canceled) || rows > size*size/2+linear {
				t.Errorf("got %v after %d rows", err, rows)
			}
			out, _, err = run(10*size*size, oneEach)
			if want := (task.Counts{Matched: size, Updated: size, Inserted: 1}); err != nil || out.Counts != want {
				t.Errorf("got %+v and %v, want %+v", out.Counts, err, want)
			}
		}
	})
}

func TestDeletedRowDoesNotTakeTheMatchesOfARepeatedKey(t *testing.T) {
	eachVariantWithoutKey(t, func(v variant) {
		rows := RowsOf(v.T, KV, `[7,"gone"]`, `[7,"here"]`, `[8,"gone"]`, `[9,"here"]`)
		f := v.create(rows, 0)
		v.merge(f, On("v", "MATCHED THEN DELETE"), "v:string", `["gone"]`)

		spec := SpecOf(v.T, "ON t.k = s.k WHEN NOT MATCHED THEN INSERT *")
		result := v.merge(f, spec, KV, `[7,"a"]`, `[7,"b"]`, `[7,"c"]`, `[8,"d"]`, `[8,"e"]`)
		v.counts(result, 0, 2, 0)
		f.Expect("k,v", `[7,"here"]`, `[8,"d"]`, `[8,"e"]`, `[9,"here"]`)
	})
}

// watchedTable reports the size of each batch that is written to it.
type watchedTable struct {
	table.Table
	largest *atomic.Int64
}

type watchedSnapshot struct {
	table.Snapshot
	largest *atomic.Int64
}

type watchedWriter struct {
	table.Writer
	largest *atomic.Int64
}

func (w watchedTable) Latest(ctx context.Context) (table.Snapshot, error) {
	s, err := w.Table.Latest(ctx)
	return watchedSnapshot{s, w.largest}, err
}

func (w watchedSnapshot) NewRows(ctx context.Context, limits table.Limits, omitted ...int) (table.Writer, error) {
	out, err := w.Snapshot.NewRows(ctx, limits, omitted...)
	return watchedWriter{out, w.largest}, err
}

func (w watchedWriter) Write(columns []arrow.Array, ids []uint64) error {
	w.largest.Store(max(w.largest.Load(), column.Size(columns[len(columns)-1])))
	return w.Writer.Write(columns, ids)
}

func (w watchedSnapshot) ReplaceColumns(ctx context.Context, fragment uint64, columns []int, changed *roaring.Bitmap, limits table.Limits) (table.Writer, error) {
	out, err := w.Snapshot.ReplaceColumns(ctx, fragment, columns, changed, limits)
	return watchedWriter{out, w.largest}, err
}

func TestBatchesAreCutByDecodedBytes(t *testing.T) {
	const rows, most = 600, 3 * column.BatchLimit / 2
	large := strings.Repeat("x", 50_000)
	var keys []string
	for k := range rows {
		keys = append(keys, fmt.Sprintf("[%d,null]", k))
	}
	EachFormat(t, func(t *testing.T, newTable Maker) {
		f := newTable(t, RowsOf(t, KV, keys...), 0)
		for _, step := range []struct{ list, value, want string }{
			{"", "'" + large + "'", large},
			{"", "t.v || 'y'", large + "y"},
			{"k, '" + large + "z' AS v", "s.v", large + "z"},
		} {
			spec := On("k", "MATCHED THEN UPDATE SET v = "+step.value)
			request, options := translate(f, spec)
			options.Workers = 1
			shape := Must(project.Parse(feed.Projection{Select: step.list}, request.Now))(t)
			var largest atomic.Int64
			Must(merge.Merge(t.Context(), watchedTable{table.Of(f.Table), &largest}, shape.Opener(feed.OpenerOf(RowsOf(t, KV, keys...), nil)), request, options))(t)

			reader, seen := Must(f.Scan(t.Context(), lance.ScanOptions{}))(t), 0
			for reader.Next() {
				values := reader.RecordBatch().Column(1).(*array.String)
				largest.Store(max(largest.Load(), column.Size(values)))
				for row := range values.Len() {
					if values.Value(row) == step.want {
						seen++
					}
				}
			}
			Must(0, reader.Err())(t)
			reader.Release()
			if seen != rows || largest.Load() > most {
				t.Fatalf("%.20s: %d rows are right, and the largest batch had %d bytes", step.value, seen, largest.Load())
			}
		}
	})
}

// A task then reads a run of files, which must change neither their order nor the
// places that errors name.
func TestMoreSourceFilesThanTasks(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	for file := range 400 {
		lines := fmt.Sprintf("k,v\n%d,own\n0,from %d\n", file+1, file)
		if file%7 == 3 {
			lines = "k,v\n"
		}
		save(t, folder, fmt.Sprintf("%03d.csv", file), lines)
	}
	spec := On("k")
	spec.Options.Workers = 1
	f := Create(t, RowsOf(t, KV, `[0,"old"]`), lance.CreateOptions{})
	refuses(f, source.FromFiles(folder), spec, "000.csv line 3", "001.csv line 3")

	spec.Duplicates = DuplicatesLast
	if result := f.Merge(source.FromFiles(folder), spec); result.Inserted != 343 {
		t.Errorf("inserted %d rows", result.Inserted)
	}
	if got := f.Rows(lance.ScanOptions{Where: "k = 0"}); !slices.Equal(got, []string{`[0,"from 399"]`}) {
		t.Errorf("the last row of the key is %v", got)
	}

	save(t, folder, "207.csv", "k,v\n1000,own\n1001,own\n1002,own\n")
	spec.Select = "k, CAST(1 / (k - 1001) AS STRING) AS v"
	refuses(f, source.FromFiles(folder), spec, "207.csv line 3")
}
