package dataset

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/internal/table/tablebase"
	"github.com/lakegraft/graft/paimon/internal/meta"
	"github.com/lakegraft/graft/paimon/internal/schema"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func staging(w table.Writer, values ...int64) table.Staged {
	must(0, w.Write([]arrow.Array{int64Array(values)}, nil))
	return must(w.Close())
}

// twoGroups has the rows 0 and 1, and the row 2.
func twoGroups(t *testing.T) (*Table, *Snapshot) {
	ctx, location := context.Background(), must(Open(context.Background(), t.TempDir(), tablebase.Settings{}))
	s := must(location.NewBlank(ctx, []arrow.Field{{Name: "k", Type: arrow.PrimitiveTypes.Int64}}, schema.Keys{}, nil))
	must(commitChange(s, table.Change{Staged: []table.Staged{staging(must(s.NewRows(ctx, table.Limits{})), 0, 1), staging(must(s.NewRows(ctx, table.Limits{})), 2)}}))
	return location, must(location.At(ctx, 0))
}

// join commits one file for all rows, as Paimon's compaction does.
func join(s *Snapshot, removed ...*meta.Entry) {
	ctx, d := context.Background(), s.newDraft()
	w := must(s.NewRows(ctx, table.Limits{}))
	staging(w, 0, 1, 2)
	joined := w.(*rowsWriter).staged().Files[0].Entry
	joined.File.FirstRowID = new(int64)
	for _, e := range removed {
		removal := *e
		removal.Kind, d.delta = meta.Remove, append(d.delta, &removal)
	}
	d.delta = append(d.delta, &joined)
	must(publish(s, func(ctx context.Context, _ *Snapshot, written *table.Pending) (table.Draft, error) {
		return d.finish(ctx, written)
	}))
}

func TestWorkOnOldRangesDoesNotFitAfterACompaction(t *testing.T) {
	ctx := context.Background()
	location, old := twoGroups(t)
	work := staging(must(old.ReplaceColumns(ctx, 0, []int{0}, nil, table.Limits{})), 7, 8)
	join(old, old.entries.items...)
	now := must(location.At(ctx, 0))
	want := table.Changes{Added: []uint64{0}, Removed: []uint64{0, 2}, Rewritten: map[uint64][]int{}}
	if got := must(now.Since(ctx, old)); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if _, err := commitChange(now, table.Change{Staged: []table.Staged{work}}); !errors.Is(err, fault.ErrConflict) {
		t.Errorf("got %v, want a conflict", err)
	}
}

func TestUnequalRangesAreDamage(t *testing.T) {
	location, s := twoGroups(t)
	join(s)
	if _, err := location.At(context.Background(), 0); !errors.Is(err, fault.ErrDamaged) || !strings.Contains(err.Error(), "overlap") {
		t.Fatalf("got %v", err)
	}
}

func TestPartitionsWithLittleMemory(t *testing.T) {
	const partitions, batches = openFiles + 2, 3
	ctx, location := context.Background(), must(Open(context.Background(), t.TempDir(), tablebase.Settings{}))
	fields := []arrow.Field{{Name: "p", Type: arrow.PrimitiveTypes.Int64}, {Name: "k", Type: arrow.PrimitiveTypes.Int64}}
	blank := must(location.NewBlank(ctx, fields, schema.Keys{Partition: []string{"p"}}, nil))
	w, values := must(blank.NewRows(ctx, table.Limits{Bytes: 1})), make([]int64, 2*partitions)
	for i := range values {
		values[i] = int64(i % partitions)
	}
	for range batches {
		must(0, w.Write([]arrow.Array{int64Array(values), int64Array(values)}, nil))
	}
	must(commitChange(blank, table.Change{Staged: []table.Staged{must(w.Close())}}))
	s, rows := must(location.At(ctx, 0)), 0
	for _, f := range s.Fragments() {
		r := must(s.Open(ctx, f.ID))
		if p, k := must(r.Read(0, 0, int(f.Rows))), must(r.Read(1, 0, int(f.Rows))); p.String() != k.String() {
			t.Errorf("partition %v has the rows %v", p, k)
		}
		rows += int(f.Rows)
		must(0, r.Close())
	}
	if s.Files() != openFiles+2*batches || rows != batches*len(values) {
		t.Errorf("%d files have %d rows", s.Files(), rows)
	}
}

func publish(s *Snapshot, draft func(context.Context, *Snapshot, *table.Pending) (table.Draft, error)) (commit.Outcome, error) {
	return commit.Operation[*Snapshot]{Table: s.Table, Draft: draft}.Run(context.Background(), s)
}

func commitChange(s *Snapshot, change table.Change) (commit.Outcome, error) {
	return publish(s, func(ctx context.Context, head *Snapshot, written *table.Pending) (table.Draft, error) {
		return head.Draft(ctx, change, written)
	})
}
