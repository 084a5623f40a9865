package lance_test

import (
	"slices"
	"testing"

	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/lance/internal/pb"
)

func TestInfoNamesFeatureFlags(t *testing.T) {
	table := fourRows(t, true)
	need(table.CreateIndex(ctx, "k", lance.IndexOptions{}))
	stable := lance.FeatureFlag{Value: 2, Name: "stable row ids", Readers: true, Writers: true}
	if got := need(table.Info(ctx)).FeatureFlags; !slices.Equal(got, []lance.FeatureFlag{stable}) {
		t.Errorf("an index of graft's gave the flags %+v", got)
	}
	editManifest(table, func(m *pb.Manifest, _ *pb.IndexSection) { m.WriterFeatureFlags |= 1 << 40 })
	unknown := lance.FeatureFlag{Value: 1 << 40, Name: "an unknown feature", Writers: true}
	if got := need(table.Info(ctx)).FeatureFlags; !slices.Equal(got, []lance.FeatureFlag{stable, unknown}) {
		t.Errorf("got %+v", got)
	}
}

func TestHistoryCountsDeletionsThatTheManifestDoesNot(t *testing.T) {
	table := fourRows(t, true)
	upsertPairs(table, "1x")
	editManifest(table, func(m *pb.Manifest, _ *pb.IndexSection) { m.Fragments[0].DeletionFile.NumDeletedRows = 0 })
	if rows := need(table.History(ctx))[1].Rows; rows != 4 {
		t.Errorf("the history counts %d rows of 4", rows)
	}
}
