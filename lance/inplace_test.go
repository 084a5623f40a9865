package lance_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/lance/internal/pb"
	"github.com/lakegraft/graft/source"
)

var flatIndex = lance.IndexOptions{Type: "ivf_flat", Partitions: 1}

// widePoints makes ten points with so much text that replacing vectors in place is
// cheaper than moving rows.
func widePoints(t *testing.T) *lance.Table {
	var objects []string
	random := rand.NewChaCha8([32]byte{})
	text := make([]byte, 10_000)
	for k := range 10 {
		need(random.Read(text))
		objects = append(objects, fmt.Sprintf(`{"k":%d,"e":[%d,1],"v":"%x"}`, k, k, text))
	}
	rows := readerOf("["+strings.Join(objects, ",")+"]", keyCol, vectorCol, textCol)
	table, _, err := lance.CreateHookable(ctx, filepath.Join(t.TempDir(), "t.lance"), source.FromReader(rows), lance.CreateOptions{})
	return need(table, err)
}

func updatePoints(ctx context.Context, table *lance.Table, mode graft.WriteMode) graft.Result {
	spec := graft.Spec{On: graft.Keys("k"), Options: graft.Options{WriteMode: mode}}
	return need(graft.Merge(ctx, table, points(map[int64]int{1: 50, 2: 60, 3: 70}), spec))
}

func TestRowsMoveFromUnderAVectorIndex(t *testing.T) {
	const moved, replaced = 3, 0 // deleted rows
	for name, c := range map[string]struct {
		index, meanwhile bool
		mode             graft.WriteMode
		want             int64
	}{
		"no index":                 {want: replaced},
		"an index":                 {index: true, want: moved},
		"an index built meanwhile": {meanwhile: true, want: moved},
		"columns on request":       {index: true, mode: graft.WriteColumns, want: replaced},
	} {
		table := widePoints(t)
		if c.index {
			need(table.CreateIndex(ctx, "e", flatIndex))
		}
		updatePoints(beforeCommit(func() {
			if c.meanwhile {
				need(table.CreateIndex(ctx, "e", flatIndex))
			}
		}), table, c.mode)
		if got := need(table.Info(ctx)).DeletedRows; got != c.want {
			t.Errorf("%s: %d rows moved, want %d", name, got, c.want)
		}
	}
}

func TestAVectorIndexIsBuiltAgainAfterAReplacement(t *testing.T) {
	table := widePoints(t)
	more := map[int64]int{}
	for k := range 20 {
		more[int64(100+k)] = 100 + k
	}
	need(graft.Append(ctx, table, points(more), graft.AppendOptions{}))
	need(table.CreateIndex(beforeCommit(func() { updatePoints(ctx, table, graft.WriteColumns) }), "e", flatIndex))
	wantCoverage(t, table, 1, 0)
}

// Lance 14 would otherwise fill the best hits of a search with rows that are gone.
func TestAnIndexListsAFragmentThatWasRemovedDuringItsBuild(t *testing.T) {
	table := withIndex(t, "addresses", "btree")
	moveRow := func() { need(upsertIn(ctx, table, "6x", graft.WriteRows)) }
	need(table.CreateIndex(beforeCommit(moveRow), "v", lance.IndexOptions{Type: "fts", Replace: true}))
	wantCoverage(t, table, 1, 1)
	editManifest(table, func(m *pb.Manifest, s *pb.IndexSection) {
		listed := roaring.New()
		succeed(listed.UnmarshalBinary(s.Indices[0].FragmentBitmap))
		if !listed.Equals(roaring.BitmapOf(0, 1, 2)) || m.Fragments[2].Id != 3 {
			t.Errorf("the index lists %v, in a table of %v", listed, m.Fragments)
		}
	})
}
