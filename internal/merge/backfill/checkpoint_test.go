package backfill

import (
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/arrays/column"
	"github.com/lakegraft/graft/internal/store/resolve"
	"github.com/lakegraft/graft/internal/table"
)

func TestCheckpointsBeyondMemoryAreFoundByTheirFragment(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, err := resolve.Resolver{}.At(t.Context(), t.TempDir())
	must(err)
	cs := newCheckpoints(root, nil)
	values := column.FromValues(arrow.PrimitiveTypes.Int8, []int8{7})
	for fragment := range uint64(3) {
		digest := column.Digest{byte(fragment)}
		_, err := cs.save(t.Context(), fragment, 0, digest[:], values)
		must(err)
	}
	// There is room for one, and fragment 2 is gone.
	due := []table.Fragment{{ID: 0}, {ID: 1}}
	must(cs.survey(t.Context(), &arrow.Field{Type: values.DataType()}, due, entryBytes))
	must(cs.loadFor(t.Context(), due[1:]))
	for fragment, want := range []bool{false, true, true} {
		if found, _ := cs.claim(column.Digest{byte(fragment)}); (found != nil) != want {
			t.Errorf("fragment %d: got %v", fragment, found)
		}
	}
}

func TestOnlyManySmallFragmentsShareACommit(t *testing.T) {
	for _, c := range []struct{ fragments, rows, groups int }{{100, 10, 100}, {10_000, 10, 100}, {1000, groupRows, 1000}, {1000, groupRows / 4, 250}} {
		fragments := slices.Repeat([]table.Fragment{{Rows: int64(c.rows)}}, c.fragments)
		if groups := groupsOf(fragments); len(groups) != c.groups || len(slices.Concat(groups...)) != c.fragments {
			t.Errorf("%+v: got %d groups", c, len(groups))
		}
	}
}
