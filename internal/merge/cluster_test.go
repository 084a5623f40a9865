package merge_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	. "github.com/lakegraft/graft"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	"github.com/lakegraft/graft/internal/cluster/mergejob"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/store/storetest"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/lance"
	"github.com/lakegraft/graft/paimon"
	"github.com/lakegraft/graft/source"
)

// pipedCluster is the whole path of a merge on a cluster, within this process.
func pipedCluster(work clustertest.Worker) Cluster {
	return cluster.NewHandle(clustertest.Submitter(work, storetest.Hookable))
}

// filesOf saves batches, two to a file.
func filesOf(t *testing.T, schema *arrow.Schema, batches ...arrow.RecordBatch) Source {
	folder := t.TempDir()
	for i := 0; i == 0 || i < len(batches); i += 2 {
		var data bytes.Buffer
		w := ipc.NewWriter(&data, ipc.WithSchema(schema))
		for _, batch := range batches[i:min(i+2, len(batches))] {
			Must(0, w.Write(batch))(t)
		}
		Must(0, w.Close())(t)
		save(t, folder, fmt.Sprintf("%04d.arrows", i), data.String())
	}
	return source.FromFiles(folder)
}

func save(t *testing.T, folder, name, text string) string {
	path := filepath.Join(folder, name)
	Must(0, os.MkdirAll(filepath.Dir(path), 0o777))(t)
	return Must(path, os.WriteFile(path, []byte(text), 0o666))(t)
}

func onCluster(s Spec, work clustertest.Worker) Spec {
	s.Options.Cluster = pipedCluster(work)
	return s
}

func threeRows(t *testing.T) Fixture {
	return Create(t, RowsOf(t, KV, `[1,"a"]`, `[2,"b"]`, `[3,"c"]`), lance.CreateOptions{MaxRowsPerFile: 2})
}

func TestClusterSaysWhatOneMachineSays(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	var long strings.Builder // of several blocks
	long.WriteString("k,v\n")
	for k := range 40_000 {
		fmt.Fprintf(&long, "%d,\"two\nlines\"\n", k+10)
	}
	save(t, folder, "parts/v=x/a.csv", "k\n1\n")
	save(t, folder, "parts/v=__HIVE_DEFAULT_PARTITION__/a.csv", "k\n9\n")
	save(t, folder, "mixed/a.jsonl", `{"k":1}`+"\n")
	save(t, folder, "mixed/b.csv", "V;K\nz;8\n")
	save(t, folder, "mixed/c.csv", "")
	good, twice := save(t, folder, "good.csv", "k,v\n1,x\n7,y\n"), save(t, folder, "twice.csv", "k,v\n\n2,x\n1,y\n")
	nested := save(t, folder, "nested.jsonl", `{"row":{"k":1,"v":"1.10"},"gone":null}`+"\nnull\n"+`{"row":null}`+"\n"+`{"row":{"k":9}}`)
	shaped := func(list, where string) Spec {
		return With(On("k"), func(s *Spec) { s.Select, s.SourceWhere = list, where })
	}
	for name, c := range map[string]struct {
		spec  Spec
		paths []string
		fails bool
	}{
		"partitions":  {On("k"), []string{filepath.Join(folder, "parts")}, false},
		"mixed":       {With(On("k"), func(s *Spec) { s.Missing = MissingNull }), []string{filepath.Join(folder, "mixed")}, false},
		"glob":        {On("k"), []string{filepath.Join(folder, "g*.csv")}, false},
		"table":       {On("k", "MATCHED THEN UPDATE SET v = s.v || t.v"), []string{threeRows(t).Path}, false},
		"paimon":      {On("k"), []string{CreatePaimon(t, RowsOf(t, KV, `[1,"p"]`, `[8,"q"]`), paimon.CreateOptions{PartitionBy: []string{"v"}}).Path}, false},
		"empty":       {On("k"), []string{filepath.Join(folder, "mixed", "c.csv")}, false},
		"dry run":     {With(On("k"), func(s *Spec) { s.Options.DryRun = true }), []string{good}, false},
		"commit id":   {With(On("k"), func(s *Spec) { s.CommitID = "one" }), []string{good}, false},
		"select":      {shaped("row.*, gone.*", "row IS NOT NULL"), []string{nested}, false},
		"filter":      {shaped("", "k % 9000 = 1"), []string{good, save(t, folder, "long.csv", long.String())}, false},
		"shape fails": {shaped("k, 1 // (k - 40001) AS v", "k % 2 = 1"), []string{filepath.Join(folder, "long.csv")}, true},
		"shape twice": {shaped("k % 30000 AS k", "k % 10000 = 0"), []string{filepath.Join(folder, "long.csv")}, true},
		"missing":     {On("k"), []string{filepath.Join(folder, "missing.csv")}, true},
		"repeat":      {On("k"), []string{good, twice}, true},
		"clash":       {With(On("k"), func(s *Spec) { s.Duplicates = DuplicatesAllow }), []string{good, twice}, true},
		"bad value":   {On("k"), []string{save(t, folder, "bad.csv", "k,v\n1,x\nseven,y\n")}, true},
		"late value":  {On("k"), []string{save(t, folder, "late.csv", long.String()+"seven,y\n")}, true},
		"late repeat": {On("k"), []string{save(t, folder, "repeat.csv", long.String()+"11,y\n")}, true},
		"error":       {On("k", "NOT MATCHED THEN ERROR"), []string{good}, true},
		"division":    {On("k", "MATCHED THEN UPDATE SET k = 1 / (s.k - 1)"), []string{good}, true},
		"column":      {On("k", "MATCHED AND s.nothing THEN DELETE"), []string{good}, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := func(spec Spec) (said []string) {
				f := threeRows(t)
				for range map[bool]int{false: 2, true: 1}[c.fails] {
					r, err := Merge(context.Background(), f, source.FromFiles(c.paths...), spec)
					if c.fails != errors.Is(err, ErrInput) || c.fails != (err != nil) {
						t.Fatalf("got %v", err)
					}
					r.BytesRead, r.BytesWritten, r.Seconds, r.Explanation = 0, 0, 0, ""
					r.ExchangeBytesRead, r.ExchangeBytesWritten = 0, 0
					said = append(said, fmt.Sprintf("%+v %v, %d files", r, err, len(f.Files())))
				}
				return append(said, f.Rows(lance.ScanOptions{})...)
			}
			if got, want := run(onCluster(c.spec, clustertest.Steady)), run(c.spec); !slices.Equal(got, want) {
				t.Fatalf("got\n  %q\nwant\n  %q", got, want)
			}
		})
	}
}

func TestClusterFailuresLeaveNoFiles(t *testing.T) { EachFormat(t, clusterFailures) }

func clusterFailures(t *testing.T, newTable Maker) {
	f, rows := newTable(t, RowsOf(t, KV, `[1,"a"]`, `[2,"b"]`, `[3,"c"]`), 2), source.FromFiles(save(t, t.TempDir(), "s.csv", "k,v\n1,x\n7,y\n"))
	before, spec := f.Files(), With(On("k"), func(s *Spec) { s.Options.Workers, s.Options.Partitions = 1, 2 })
	for last, finished := int32(1), false; !finished; last++ {
		for _, event := range []struct{ interrupt, late bool }{{true, false}, {false, false}, {true, true}, {false, true}} {
			interrupt := event.interrupt
			ctx, cancel := context.WithCancel(context.Background())
			var tasks atomic.Int32
			_, err := Merge(ctx, f, rows, onCluster(spec, func(ctx context.Context, spec string) (string, error) {
				if tasks.Add(1) < last {
					return clustertest.Steady(ctx, spec)
				}
				if event.late { // Ray drops the output of a task that is cancelled as it ends
					Must(clustertest.Steady(ctx, spec))(t)
				}
				if interrupt {
					cancel()
					<-ctx.Done()
				}
				return "", errors.New("out of memory")
			}))
			cancel()
			finished = err == nil && last > 5
			if finished {
				break
			}
			if interrupt != errors.Is(err, context.Canceled) || !interrupt && !strings.Contains(fmt.Sprint(err), "died on the cluster: out of memory") || !slices.Equal(f.Files(), before) {
				t.Fatalf("task %d: got %v and the files %v", last, err, f.Files())
			}
		}
	}
	f.Expect("", `[1,"x"]`, `[2,"b"]`, `[3,"c"]`, `[7,"y"]`)
}

func TestWorkerCannotSee(t *testing.T) {
	t.Parallel()
	f, path := threeRows(t), save(t, t.TempDir(), "s.csv", "k,v\n1,x\n")
	for hidden, says := range map[string]string{f.Path: "storage that every node shares", path: "must be able to read the source"} {
		_, err := Merge(context.Background(), f, source.FromFiles(path), onCluster(On("k"), func(ctx context.Context, spec string) (string, error) {
			moved := os.Rename(hidden, hidden+"-away")
			output, err := clustertest.Steady(ctx, spec)
			return output, errors.Join(moved, err, os.Rename(hidden+"-away", hidden))
		}))
		if !errors.Is(err, ErrInput) || !strings.Contains(err.Error(), says) || !strings.Contains(err.Error(), hidden) {
			t.Errorf("without %s: %v", hidden, err)
		}
	}
	for _, rows := range []Source{source.FromFiles("-"), RowsOf(t, KV)} {
		if _, err := Merge(context.Background(), f, rows, onCluster(On("k"), clustertest.Steady)); !errors.Is(err, ErrInput) {
			t.Errorf("a stream: %v", err)
		}
	}
}

func TestCleanupDuringMergeOnCluster(t *testing.T) {
	t.Parallel()
	f, rows := threeRows(t), source.FromFiles(save(t, t.TempDir(), "s.csv", "k,v\n1,x\n"))
	spec := meanwhile(onCluster(On("k"), clustertest.Steady), func() {
		f.Merge(RowsOf(t, KV, `[2,"y"]`), On("k"))
		Must(0, os.Remove(filepath.Join(f.Path, "_versions", fmt.Sprintf("%020d.manifest", uint64(math.MaxUint64-1)))))(t)
	})
	f.Merge(rows, spec)
	f.Expect("", `[1,"x"]`, `[2,"y"]`, `[3,"c"]`)
}

func TestBusyWritersOnCluster(t *testing.T) { EachFormat(t, busyWritersOnCluster) }

func busyWritersOnCluster(t *testing.T, newTable Maker) {
	const kn, writers, rounds = "k:int64,n:int64", 4, 3
	f, rows := newTable(t, RowsOf(t, kn, `[0,0]`), 0), source.FromFiles(save(t, t.TempDir(), "s.csv", "k,n\n0,1\n1,1\n"))
	errs := make([]error, writers)
	var group sync.WaitGroup
	for w := range writers {
		group.Go(func() {
			for round := 0; round < rounds && errs[w] == nil; round++ {
				_, errs[w] = Merge(context.Background(), f, rows, onCluster(On("k", increment, "NOT MATCHED THEN INSERT *"), clustertest.Shaky))
			}
		})
	}
	group.Wait()
	Must(0, errors.Join(errs...))(t)
	f.Expect("", "[0,12]", "[1,12]")
}

func TestColumnsAreRenamedDuringMergeOnCluster(t *testing.T) {
	t.Parallel()
	f := CreatePaimon(t, RowsOf(t, "k:int64,j:int64", `[1,2]`), paimon.CreateOptions{})
	spec := meanwhile(onCluster(On("k", "MATCHED THEN DELETE"), clustertest.Steady), func() {
		swap := strings.NewReplacer(`"name": "k"`, `"name": "j"`, `"name": "j"`, `"name": "k"`, "\n  \"id\": 0", "\n  \"id\": 1")
		save(t, f.Path, "schema/schema-1", swap.Replace(string(Must(os.ReadFile(filepath.Join(f.Path, "schema/schema-0")))(t))))
	})
	f.Merge(source.FromFiles(save(t, t.TempDir(), "s.csv", "k\n1\n")), spec)
	f.Expect("k", `[2]`) // the merge starts again, and the column that is now k has no match
}

// translate returns what Merge hands the engine for a spec, so that a test can set the
// options that Spec lacks. It catches them on their way to a cluster.
func translate(f Fixture, spec Spec) (request *plan.Request, options merge.Options) {
	spec.Options.Cluster = cluster.NewHandle(func(_ context.Context, given *cluster.Submission) (any, error) {
		submission := given.Operation.(*mergejob.Submission)
		request = submission.Request.Unpack()
		options = submission.Options
		return mergejob.Report{}, nil
	})
	f.Merge(source.FromFiles("unread.csv"), spec)
	return request, options
}

func TestClusterMergesOneBranchIntoAnother(t *testing.T) {
	t.Parallel()
	f := threeRows(t)
	edits, target := f.Branch("edits"), f.Branch("target")
	edits.Merge(RowsOf(t, KV, `[1,"x"]`), On("k"))
	edits.Merge(RowsOf(t, KV, `[2,"later"]`), On("k"))
	target.Merge(source.FromFilesWith(source.Options{Version: "edits:2"}, f.Path), onCluster(On("k"), clustertest.Steady))
	target.Expect("", `[1,"x"]`, `[2,"b"]`, `[3,"c"]`)
	f.Expect("", `[1,"a"]`, `[2,"b"]`, `[3,"c"]`)
}
