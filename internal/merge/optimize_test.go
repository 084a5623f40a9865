package merge_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
)

func TestOptimizeIndexes(t *testing.T) {
	ctx := context.Background()
	for _, cluster := range []Cluster{nil, pipedCluster(clustertest.Steady)} {
		f := threeRows(t)
		Must(f.CreateIndex(ctx, "k", lance.IndexOptions{}))(t)
		merge := func(ctx context.Context, row string, o Options) (Result, error) {
			o.Cluster, o.UseIndex = cluster, IndexNever
			return Merge(ctx, f, filesOf(t, SchemaOf(KV), BatchOf(t, SchemaOf(KV), row)), Spec{On: Keys("k"), CommitID: row, Options: o})
		}
		expect := func(r Result, version, indexVersion uint64, segments int, unindexed int64) {
			t.Helper()
			index := Must(f.Info(ctx))(t).Indexes[0]
			if r.Version != version || r.IndexVersion != indexVersion || index.Segments != segments || index.UnindexedRows != unindexed {
				t.Fatalf("got %+v and %+v", r, index)
			}
		}
		expect(Must(merge(ctx, `[4,"d"]`, Options{OptimizeIndexes: "append"}))(t), 3, 4, 2, 0)
		expect(Must(merge(ctx, `[5,"e"]`, Options{OptimizeIndexes: "merge", DryRun: true}))(t), 4, 0, 2, 0)

		folder := filepath.Join(f.Path, "_indices")
		Must(0, errors.Join(os.Rename(folder, folder+"~"), os.WriteFile(folder, nil, 0o666)))(t)
		r, err := merge(ctx, `[5,"e"]`, Options{OptimizeIndexes: "merge"})
		if !errors.Is(err, ErrIncomplete) || !strings.Contains(err.Error(), "committed as version 5") || !r.Committed {
			t.Fatalf("got %+v and %v", r, err)
		}
		expect(r, 5, 0, 2, 1)
		Must(0, errors.Join(os.Remove(folder), os.Rename(folder+"~", folder)))(t)
		expect(Must(merge(ctx, `[5,"e"]`, Options{OptimizeIndexes: "merge"}))(t), 5, 6, 1, 0)
		expect(Must(merge(ctx, `[5,"e"]`, Options{OptimizeIndexes: "merge"}))(t), 5, 0, 1, 0)

		short, stop := context.WithCancel(ctx)
		r = Must(merge(short, `[6,"f"]`, Options{OptimizeIndexes: "merge", Progress: func(stage string, _, _ int) {
			if stage == "sorting k" || stage == "writing k_idx" { // the first stage here, and on a cluster
				stop()
			}
		}}))(t)
		expect(r, 7, 0, 1, 1)
		if len(r.Warnings) != 1 {
			t.Fatalf("an interrupt gave the warnings %q", r.Warnings)
		}
		stop()
	}
}
