package paimon_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	"github.com/lakegraft/graft/internal/registry"
	"github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/paimon"
)

func onCluster(worker clustertest.Worker) paimon.Resources {
	return paimon.Resources{Cluster: clustertest.New(worker)}
}

// wornOfKind returns a table of many small files, with updated and deleted rows.
func wornOfKind(t *testing.T, kind tabletest.Kind) *paimon.Table {
	rows := []string{"k,n"}
	for k := range 16 {
		rows = append(rows, fmt.Sprint(k, ",0"))
	}
	f := kind.Create(t, csv(rows...), "k", registry.CreateOptions{MaxRowsPerFile: 2})
	f.Merge(csv("k,n", "1,5", "2,", "9,5", "14,", "20,1"), on("k", "MATCHED AND s.n IS NULL THEN DELETE", update, "NOT MATCHED THEN INSERT *"))
	return f.Table.(*paimon.Table)
}

func TestCompactionOnAClusterEqualsTheLocalOne(t *testing.T) {
	t.Parallel()
	for i, kind := range tabletest.PaimonKinds() {
		t.Run(kind.Name, func(t *testing.T) {
			t.Parallel()
			here, there := wornOfKind(t, kind), wornOfKind(t, kind)
			columns := "k n"
			if kind.StableIDs {
				columns += " _ROW_ID"
			}
			for round, purge := range []bool{false, true} {
				options := paimon.CompactOptions{TargetRows: 6, Purge: purge}
				want := compact(t, here, options)
				options.Resources = onCluster([]clustertest.Worker{clustertest.Steady, clustertest.Shaky}[(i+round)%2])
				expect(t, []string{fmt.Sprint(compact(t, there, options))}, fmt.Sprint(want))
				expect(t, scan(there, columns, ""), scan(here, columns, "")...)
				if !purge && !want.Committed {
					t.Error("there was nothing to compact")
				}
			}
		})
	}
}

func TestCompactionOnAClusterCopiesBlobs(t *testing.T) {
	t.Parallel()
	rows := []string{"0 0 " + doc("A"), "1 0 " + doc("B"), "2 0 " + doc("C"), "3 0 " + doc("D")}
	table := create(t, paimon.CreateOptions{MaxRowsPerFile: 2}, docs(t, rows...))
	rows[1] = "1 0 " + doc("E")
	must(graft.Merge(ctx, table, docs(t, rows[1], "2 null null"), on("k", "MATCHED AND s.n IS NULL THEN DELETE", update)))
	compact(t, table, paimon.CompactOptions{TargetRows: 2, Purge: true, Resources: onCluster(clustertest.Steady)})
	expectPayloads(t, table, 4+1+3)
	holdsDocs(t, table, slices.Delete(rows, 2, 3)...)
}

func TestCompactionOnAClusterLosesARace(t *testing.T) {
	t.Parallel()
	rivals := map[string]func(*paimon.Table){
		"rows": func(table *paimon.Table) { must(graft.Merge(ctx, table, csv("k,n", "0,7"), on("k"))) },
		"schema": func(table *paimon.Table) {
			spec := on("k")
			spec.AddColumns = true
			must(graft.Merge(ctx, table, csv("k,n,more", "0,7,1"), spec))
		},
	}
	for name, rival := range rivals {
		for _, kind := range []string{"paimon", "append", "keyed"} {
			table := wornOfKind(t, tabletest.KindNamed(kind))
			var want []string
			race := sync.OnceFunc(func() {
				rival(table)
				want = scan(table, "", "")
			})
			result := compact(t, table, paimon.CompactOptions{TargetRows: 6, Resources: onCluster(func(ctx context.Context, spec string) (string, error) {
				race()
				return clustertest.Steady(ctx, spec)
			})})
			expect(t, scan(table, "", ""), want...)
			orphans := must(table.Cleanup(ctx, paimon.CleanupOptions{Grace: time.Nanosecond})).Files
			if !result.Committed || len(orphans) > 0 {
				t.Errorf("%s of %s: got %+v, and the stray files %v", name, kind, result, orphans)
			}
		}
	}
}

func TestAFailedCompactionOnAClusterLeavesNoFile(t *testing.T) {
	t.Parallel()
	for _, interrupts := range []bool{false, true} {
		table := wornOfKind(t, tabletest.KindNamed("paimon"))
		f := tabletest.Fixture{Table: table, T: t, Path: table.Path()}
		before := f.Files()
		stopped, stop := context.WithCancel(ctx)
		var bundles atomic.Int32
		// The bundles have all written their files, and the output of the last is lost.
		resources := onCluster(func(ctx context.Context, spec string) (string, error) {
			output, err := clustertest.Steady(ctx, spec)
			if bundles.Add(1) < 3 {
				return output, err
			}
			if interrupts {
				stop()
				<-ctx.Done()
			}
			return "", errors.New("the node has died")
		})
		_, err := table.Compact(stopped, paimon.CompactOptions{TargetRows: 4, Resources: resources})
		stop()
		if err == nil || errors.Is(err, context.Canceled) != interrupts {
			t.Errorf("got %v", err)
		}
		expect(t, f.Files(), before...)
	}
}

func TestOptimizeCompactsOnTheCluster(t *testing.T) {
	t.Parallel()
	here, there := wornOfKind(t, tabletest.KindNamed("paimon")), wornOfKind(t, tabletest.KindNamed("paimon"))
	var bundles atomic.Int32
	resources := onCluster(func(ctx context.Context, spec string) (string, error) {
		bundles.Add(1)
		return clustertest.Steady(ctx, spec)
	})
	must(graft.Optimize(ctx, here, graft.OptimizeOptions{}))
	must(graft.Optimize(ctx, there, graft.OptimizeOptions{Resources: resources}))
	expect(t, scan(there, "k n _ROW_ID", ""), scan(here, "k n _ROW_ID", "")...)
	if got, want := must(there.Info(ctx)), must(here.Info(ctx)); bundles.Load() == 0 || got.Fragments != want.Fragments {
		t.Errorf("%d bundles left %d fragments, want %d", bundles.Load(), got.Fragments, want.Fragments)
	}
}
