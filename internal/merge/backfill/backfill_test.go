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

// copying is a function that returns its input. It calls before ahead of each batch, with the rows so far.
func copying(rows *int64, before func() error) backfill.Spec {
	return backfill.Spec{Column: "out", Inputs: []string{"v"}, BatchRows: 2, Function: func(_ context.Context, inputs arrow.RecordBatch) (arrow.RecordBatch, error) {
		if err := before(); err != nil {
			return nil, err
		}
		*rows += inputs.NumRows()
		return inputs, nil
	}}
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
		for _, where := range []string{"", "k >= 0"} {
			f := numbered(t, create, 12, 4)
			var rows, updated int64
			calls := 0
			spec := copying(&rows, func() error {
				calls++
				return []error{errStop, nil}[calls%2]
			})
			spec.Where = where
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
