package backfill_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/merge/backfill"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/table"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
)

// interop/test_backfill.py has the tests with real kills and other processes.

var errStop = errors.New("stop")

// copier is a function that returns its input. It calls before ahead of each batch of values, and counts their rows.
type copier struct {
	rows   *int64
	before func() error
	// started has the batches in flight, and most is the greatest number of them.
	started []arrow.RecordBatch
	most    int
}

func (c *copier) Start(_ context.Context, inputs arrow.RecordBatch) error {
	c.started = append(c.started, inputs)
	c.most = max(c.most, len(c.started))
	return nil
}

func (c *copier) Next(context.Context) (arrow.RecordBatch, error) {
	if err := c.before(); err != nil {
		c.started = nil
		return nil, err
	}
	values := c.started[0]
	c.started = c.started[1:]
	*c.rows += values.NumRows()
	return values, nil
}

func copying(rows *int64, before func() error) backfill.Spec {
	return backfill.Spec{Column: "out", Inputs: []string{"v"}, BatchRows: 2, Function: &copier{rows: rows, before: before}}
}

func numbered(t *testing.T, create Maker, n, perFile int) Fixture {
	rows := make([]string, n)
	for k := range rows {
		rows[k] = fmt.Sprintf(`[%d,"v%d"]`, k, k)
	}
	return create(t, RowsOf(t, KV, rows...), perFile)
}

func expectFilled(t *testing.T, f Fixture) {
	t.Helper()
	if wrong := f.Rows(lance.ScanOptions{Where: "out IS DISTINCT FROM v"}); len(wrong) > 0 {
		t.Errorf("wrong rows: %v", wrong)
	}
	if slices.ContainsFunc(f.Files(), func(name string) bool { return strings.Contains(name, "backfill-") }) {
		t.Error("checkpoints are left")
	}
}

func makerOf(kind Kind) Maker {
	return func(t *testing.T, rows graft.Source, perFile int) Fixture {
		return kind.Create(t, rows, "k", registry.CreateOptions{MaxRowsPerFile: perFile})
	}
}

func eachKindWithIDs(t *testing.T, run func(*testing.T, Maker)) {
	t.Parallel()
	for _, kind := range Kinds {
		if kind.StableIDs {
			t.Run(kind.Name, func(t *testing.T) { run(t, makerOf(kind)) })
		}
	}
}

func TestATableWithoutRowIDsIsRefused(t *testing.T) {
	for _, kind := range Kinds {
		if kind.StableIDs {
			continue
		}
		f := numbered(t, makerOf(kind), 2, 0)
		_, err := backfill.Run(t.Context(), table.Of(f.Table), copying(new(int64), nil), merge.Options{})
		if !errors.Is(err, graft.ErrUnsupported) || !strings.Contains(err.Error(), "row-tracking.enabled") || f.Version() != 1 {
			t.Errorf("%s: got %v", kind.Name, err)
		}
	}
}

func TestNoBatchIsComputedOrWrittenTwice(t *testing.T) {
	eachKindWithIDs(t, func(t *testing.T, create Maker) {
		for i, where := range []string{"", "k >= 0", "", "k >= 0"} {
			f := numbered(t, create, 12, 4)
			var rows, updated int64
			calls := 0
			spec := copying(&rows, func() error {
				calls++
				return []error{errStop, nil}[calls%2]
			})
			spec.Where = where
			spec.InFlight = []int{1, 5}[i/2]
			for err := errStop; err != nil; {
				var result backfill.Result
				result, err = backfill.Run(t.Context(), table.Of(f.Table), spec, merge.Options{})
				if err != nil && !errors.Is(err, errStop) {
					t.Fatal(err)
				}
				updated += result.Updated
			}
			expectFilled(t, f)
			if rows != 12 || updated != 12 {
				t.Errorf("where %q: computed %d rows and updated %d", where, rows, updated)
			}
		}
	})
}

func TestBatchesAreInFlightAcrossFragments(t *testing.T) {
	eachKindWithIDs(t, func(t *testing.T, create Maker) {
		f := numbered(t, create, 12, 2)
		var rows int64
		spec := copying(&rows, func() error {
			if rows == 2 { // a row that is in flight
				f.Merge(RowsOf(t, KV, `[5,"changed"]`), On("k"))
			}
			return nil
		})
		spec.InFlight = 4
		result := Must(backfill.Run(t.Context(), table.Of(f.Table), spec, merge.Options{}))(t)
		expectFilled(t, f)
		if most := spec.Function.(*copier).most; most != 4 || result.Computed != 13 || result.Updated != 12 || !result.Complete {
			t.Errorf("got %+v, with up to %d batches in flight", result, most)
		}
	})
}

func TestAChangedInputIsComputedAgain(t *testing.T) {
	eachKindWithIDs(t, func(t *testing.T, create Maker) {
		f := numbered(t, create, 8, 4)
		var rows int64
		spec := copying(&rows, func() error {
			if rows == 2 {
				f.Merge(RowsOf(t, KV, `[1,"changed"]`), On("k"))
			}
			return nil
		})
		result := Must(backfill.Run(t.Context(), table.Of(f.Table), spec, merge.Options{}))(t)
		expectFilled(t, f)
		if result.Computed != 9 || result.Updated != 8 || !result.Complete {
			t.Errorf("got %+v", result)
		}
	})
}
