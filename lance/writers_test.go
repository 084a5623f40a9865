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

func TestTextIsLeftToALanceThatMakesOtherTerms(t *testing.T) {
	plain := lance.TextOptions{NoStem: true, KeepStopWords: true, KeepAccents: true}
	for _, c := range []struct {
		column       string
		options      lance.TextOptions
		last, agrees string
		why          string
	}{
		{"text", lance.TextOptions{}, "13.0.0", "14.0.2", "stop words"},
		{"text", lance.TextOptions{KeepStopWords: true}, "10.0.0", "11.0.0", "stemming"},
		{"text", lance.TextOptions{KeepStopWords: true, NoStem: true}, "4.0.1", "6.0.1", "folding"},
		{"tags", plain, "10.0.0", "11.0.0", "lists"},
	} {
		table, options := tableOfEditions(t, "zonemap", true), lance.IndexOptions{Type: "fts", Text: c.options}
		lastWrittenBy(table, c.last)
		_, err := table.CreateIndex(ctx, c.column, options)
		wantClass(t, err, graft.ErrUnsupported, c.why)
		lastWrittenBy(table, c.agrees)
		need(table.CreateIndex(ctx, c.column, options))
		lastWrittenBy(table, c.last)
		if r := need(table.Verify(ctx, lance.VerifyOptions{})); !strings.Contains(strings.Join(r.Unchecked, ""), c.why) {
			t.Errorf("after Lance %s: got %+v", c.last, r)
		}
	}
}
