package lance_test

import (
	"strings"
	"testing"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// lastWrittenBy makes the newest version of a table look like the work of a Lance.
func lastWrittenBy(table *lance.Table, version string) {
	editManifest(table, func(m *pb.Manifest, _ *pb.IndexSection) {
		m.WriterVersion = &pb.WriterVersion{Library: "lance", Version: version}
	})
}

func TestAnOlderLanceGetsIndexesOfOneSegment(t *testing.T) {
	for version, segments := range map[string]int{"0.38.3": 1, "14.0.2": 1, "15.0.0": 2} {
		table := withIndex(t, "addresses", "btree")
		lastWrittenBy(table, version)
		upsertPairs(table, "7g") // graft's own commits do not make it forget
		upsertPairs(table, "8h")
		result := need(optimizeIn(ctx, table, "append"))
		wantCoverage(t, table, segments, 0)
		wantIndexed(t, table, "1a 2b 3c 4d 5e 6f 7g 8h")
		if warned := strings.Contains(strings.Join(result.Warnings, ""), "one segment"); warned != (segments == 1) {
			t.Errorf("after Lance %s: warnings %q", version, result.Warnings)
		}
	}
}

func TestRowsMoveFromUnderAnyIndexOfAnOlderLance(t *testing.T) {
	for _, c := range []struct {
		version, kind string
		moved         int64
	}{
		{"0.38.3", "btree", 3},
		{"4.0.1", "btree", 3},
		{"14.0.2", "btree", 0},
		{"14.0.2", "zonemap", 3},
		{"14.0.2", "bloomfilter", 3},
		{"15.0.0", "zonemap", 0},
	} {
		table := widePoints(t)
		need(table.CreateIndex(ctx, "k", lance.IndexOptions{Type: c.kind}))
		lastWrittenBy(table, c.version)
		spec := graft.Spec{On: graft.Keys("k"), When: []graft.Clause{graft.When("MATCHED THEN UPDATE SET k = t.k + 100")}}
		need(graft.Merge(ctx, table, points(map[int64]int{1: 1, 2: 2, 3: 3}), spec))
		if got := need(table.Info(ctx)).DeletedRows; got != c.moved {
			t.Errorf("%d rows moved, want %+v", got, c)
		}
	}
}
