package lance_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/source"
)

var vectorCol = arrow.Field{Name: "e", Type: arrow.FixedSizeListOf(2, arrow.PrimitiveTypes.Float32), Nullable: true}

// points makes rows whose vectors lie on a line, at a whole number, or are NULL for 0.
func points(at map[int64]int) source.Source {
	var objects []string
	for k := range int64(1000) {
		if x, ok := at[k]; x != 0 {
			objects = append(objects, fmt.Sprintf(`{"k":%d,"e":[%d,1]}`, k, x))
		} else if ok {
			objects = append(objects, fmt.Sprintf(`{"k":%d}`, k))
		}
	}
	return source.FromReader(readerOf("["+strings.Join(objects, ",")+"]", keyCol, vectorCol))
}

func pointTable(t *testing.T, at map[int64]int, stable bool, index lance.IndexOptions) *lance.Table {
	options := lance.CreateOptions{MaxRowsPerFile: 100, NoStableRowIDs: !stable}
	table, _, err := lance.CreateHookable(ctx, filepath.Join(t.TempDir(), "t.lance"), points(at), options)
	need(need(table, err).CreateIndex(ctx, "e", index))
	return table
}

func searchKeys(table *lance.Table, x float32, options lance.SearchOptions) (keys []int64) {
	rows := need(table.Search(ctx, []float32{x, 1}, options))
	defer rows.Release()
	for rows.Next() {
		keys = append(keys, rows.RecordBatch().Column(0).(*array.Int64).Int64Values()...)
	}
	succeed(rows.Err())
	return keys
}

// TestSearchFollowsEveryChange compares searches with a map, after each step of a random history.
func TestSearchFollowsEveryChange(t *testing.T) {
	for i, kind := range slices.Repeat([]string{"ivf_flat", "ivf_pq", "ivf_sq", "ivf_hnsw_sq"}, 2) {
		random, at := rand.New(rand.NewPCG(uint64(i), 0)), map[int64]int{}
		unused := random.Perm(1000)
		some := func(n int) map[int64]int {
			changes := map[int64]int{}
			for _, k := range random.Perm(400)[:n] {
				changes[int64(k)], unused = unused[0]*min(1, k%20), unused[1:]
				at[int64(k)] = changes[int64(k)]
			}
			return changes
		}
		table := pointTable(t, some(350), i >= 4, lance.IndexOptions{Type: kind, Partitions: 3})
		for step := range 12 {
			switch mode := []graft.WriteMode{graft.WriteRows, graft.WriteColumns}[random.IntN(2)]; step % 2 * (1 + random.IntN(5)) {
			case 0:
				need(graft.Merge(ctx, table, points(some(1+random.IntN(60))), graft.Spec{On: graft.Keys("k"), Options: graft.Options{WriteMode: mode}}))
			case 1:
				changes := some(20)
				need(graft.Merge(ctx, table, points(changes), graft.Spec{On: graft.Keys("k"), When: []graft.Clause{graft.WhenMatched().Delete()}}))
				for k := range changes {
					delete(at, k)
				}
			case 2, 3:
				need(table.OptimizeIndexes(ctx, lance.OptimizeOptions{Mode: "append"}))
			case 4:
				need(table.OptimizeIndexes(ctx, lance.OptimizeOptions{Segments: random.IntN(3)}))
			case 5:
				need(table.Compact(ctx, lance.CompactOptions{DeletedShare: -1, Purge: random.IntN(3) == 0}))
			}
			if r, err := table.Verify(ctx, lance.VerifyOptions{}); err != nil || len(r.Unchecked) > 0 {
				t.Fatalf("%s, step %d: %v %+v", kind, step, err, r)
			}
			x, every := float32(random.IntN(1000))+0.25, 1+step%3
			var want []int64
			for k, position := range at {
				if position != 0 && k%int64(every) == 0 {
					want = append(want, k)
				}
			}
			distance := func(k int64) int { return max(4*at[k]-int(4*x), int(4*x)-4*at[k]) }
			slices.SortFunc(want, func(a, b int64) int { return distance(a) - distance(b) })
			options := lance.SearchOptions{K: 5, Where: fmt.Sprintf("k %% %d = 0", every), UseIndex: "always", Warn: func(text string) { t.Error(text) }}
			if got := searchKeys(table, x, options); !slices.Equal(got, want[:5]) {
				t.Fatalf("%s, step %d: found %v near %v, want %v", kind, step, got, x, want[:5])
			}
		}
	}
}

func TestSearchUsesTheIndex(t *testing.T) {
	table := pointTable(t, map[int64]int{1: 10, 2: 11, 3: 12, 4: 900, 5: 901, 6: 902}, true, lance.IndexOptions{Type: "ivf_flat", Partitions: 2})
	// The query lies a little nearer to the low centroid, so one probe never sees row 4.
	for _, c := range []struct {
		lance.SearchOptions
		want []int64
	}{
		{lance.SearchOptions{K: 2, Probes: 1}, []int64{3, 2}},
		{lance.SearchOptions{K: 2, Probes: 2}, []int64{3, 4}},
		{lance.SearchOptions{K: 4, Probes: 1}, []int64{3, 4, 2, 5}},
		{lance.SearchOptions{K: 2, Probes: 1, UseIndex: "never"}, []int64{3, 4}},
		{lance.SearchOptions{K: 2, Probes: 1, Metric: "dot"}, []int64{6, 5}},
	} {
		if got := searchKeys(table, 455.75, c.SearchOptions); !slices.Equal(got, c.want) {
			t.Errorf("%+v found %v, want %v", c.SearchOptions, got, c.want)
		}
	}
}

// TestPurgeSaysHowFarItGot fails the store at every call, and then purges again.
func TestPurgeSaysHowFarItGot(t *testing.T) {
	incomplete := 0
	atEveryCall(t, func(interrupted func(func() error) context.Context) {
		table := pointTable(t, map[int64]int{1: 10, 2: 11, 3: 12}, false, lance.IndexOptions{Type: "ivf_flat"})
		need(graft.Merge(ctx, table, points(map[int64]int{2: 0}), graft.Spec{On: graft.Keys("k"), When: []graft.Clause{graft.WhenMatched().Delete()}}))
		_, err := table.Compact(interrupted(func() error { return errors.New("down") }), lance.CompactOptions{DeletedShare: 1, Purge: true})
		if errors.Is(err, graft.ErrIncomplete) {
			incomplete++
		}
		if purged := need(table.Info(ctx)).DeletedRows == 0; !errors.Is(err, graft.ErrUnknown) && purged != (err == nil || errors.Is(err, graft.ErrIncomplete)) {
			t.Fatalf("the error is %v, but whether the fragment is purged is %v", err, purged)
		}
		if r := need(table.Compact(ctx, lance.CompactOptions{Purge: true})); !slices.Equal(r.RebuiltIndexes, []string{"e_idx"}) || !slices.Equal(searchKeys(table, 0, lance.SearchOptions{}), []int64{1, 3}) {
			t.Fatalf("the second purge gave %+v", r)
		}
	})
	if incomplete == 0 {
		t.Error("no failure came between the fragments and the indexes")
	}
}
