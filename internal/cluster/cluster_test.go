package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakegraft/graft/internal/base/fault"
	"github.com/lakegraft/graft/internal/cluster"
	"github.com/lakegraft/graft/internal/cluster/clustertest"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	. "github.com/lakegraft/graft/internal/table/tabletest"
	"github.com/lakegraft/graft/internal/work"
	"github.com/lakegraft/graft/lance"
)

// The job of these tests is no merge. Each task stages a fragment that holds a row of
// the table's first fragment again.

func init() {
	cluster.Register(copyOperation{}, copied{}, copyJob{}, copyTask{}, copyResult{}, &noSuchRow{})
}

type (
	copyJob  struct{ Version cluster.Version }
	copyTask struct{ Offset uint32 }

	copyResult struct {
		Key    string
		Staged []table.Staged
		// EarlierBundles have run in the same worker.
		EarlierBundles int
	}
)

func (r copyResult) Files() []table.Staged { return r.Staged }

func (j copyJob) Revision() string                       { return fmt.Sprint(j.Version) }
func (j copyJob) Describe() (cluster.Description, error) { return j, nil }

func (j copyJob) Rebuild(ctx context.Context, p cluster.Process) (cluster.Rebuilt, error) {
	snapshot, err := p.Snapshot(ctx, j.Version)
	c := copier{Snapshot: snapshot}
	if previous, ok := p.Previous.(copier); ok {
		c.earlierBundles = previous.earlierBundles + 1
	}
	return c, err
}

func (copyJob) Run(context.Context, work.Task, func()) (work.Result, error) {
	return nil, errors.New("the coordinator runs no task")
}

// copier is a copyJob in a task process.
type copier struct {
	table.Snapshot
	earlierBundles int
}

func (copier) Close() error { return nil }

func (c copier) Run(ctx context.Context, task work.Task, _ func()) (work.Result, error) {
	offset, first := task.(copyTask).Offset, c.Fragments()[0]
	if int64(offset) >= first.Rows {
		return nil, &noSuchRow{offset, fault.Input("no such row")}
	}
	reader, err := c.Open(ctx, first.ID)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	keys, err := reader.Take(0, []uint32{offset})
	if err != nil {
		return nil, err
	}
	w, err := c.NewRows(ctx, table.Limits{Workers: 1, Bytes: 1 << 20})
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	if err := w.Write([]arrow.Array{keys}, nil); err != nil {
		return nil, err
	}
	staged, err := w.Close()
	return copyResult{keys.ValueStr(0), []table.Staged{staged}, c.earlierBundles}, err
}

type noSuchRow struct {
	Offset uint32
	Cause  error
}

func (e *noSuchRow) Error() string { return e.Cause.Error() }
func (e *noSuchRow) Unwrap() error { return e.Cause }

func (e *noSuchRow) WithCause(cause error) work.DetailedError { return &noSuchRow{e.Offset, cause} }

func threeKeys(t *testing.T) (Fixture, table.Snapshot) {
	f := Create(t, RowsOf(t, "k:int64", `[10]`, `[11]`, `[12]`), lance.CreateOptions{})
	return f, Must(table.Of(f.Table).Latest(t.Context()))(t)
}

// copyOperation runs a round for each list of offsets, with a task for each offset.
type copyOperation struct{ Rounds [][]uint32 }

type copied struct{ Results []work.Result }

func (o copyOperation) Coordinate(ctx context.Context, c *cluster.Coordinator) (any, error) {
	snapshot, err := c.Table.Latest(ctx)
	var all copied
	for round := 0; err == nil && round < len(o.Rounds); round++ {
		var tasks []work.Task
		for _, offset := range o.Rounds[round] {
			tasks = append(tasks, copyTask{offset})
		}
		var results []work.Result
		results, err = table.RemoteOf(c.Resources()).Run(ctx, copyJob{cluster.VersionOf(snapshot)}, tasks, func() {})
		all.Results = append(all.Results, slices.DeleteFunc(results, func(r work.Result) bool { return r == nil })...)
	}
	return all, err
}

func copyRounds(f Fixture, worker clustertest.Worker, workers int, rounds ...[]uint32) ([]work.Result, error) {
	resources := table.Resources{Cluster: clustertest.New(worker), Workers: workers}
	all, err := cluster.Submit[copied](f.T.Context(), table.Of(f.Table), copyOperation{rounds}, resources)
	return all.Results, err
}

// copyRows runs one round, in so many bundles.
func copyRows(f Fixture, worker clustertest.Worker, bundles int, offsets ...uint32) ([]work.Result, error) {
	return copyRounds(f, worker, bundles, offsets)
}

func TestWorkerLastsForTheOperation(t *testing.T) {
	f, _ := threeKeys(t)
	results := Must(copyRounds(f, func(ctx context.Context, spec string) (string, error) {
		// A worker that opened the table again would not find it.
		defer os.RemoveAll(filepath.Join(f.Path, "_versions"))
		return clustertest.Steady(ctx, spec)
	}, 1, []uint32{0}, []uint32{1}, []uint32{2}))(t)
	for i, r := range results {
		if got := r.(copyResult).EarlierBundles; got != i || len(results) != 3 {
			t.Errorf("bundle %d of %d came after %d others", i, len(results), got)
		}
	}
}

func TestTasksThatRunTwiceCountOnce(t *testing.T) {
	f, snapshot := threeKeys(t)
	var runs atomic.Int32
	results := Must(copyRows(f, func(ctx context.Context, spec string) (string, error) {
		_, lost := clustertest.Steady(ctx, spec)
		output, err := clustertest.Steady(ctx, spec)
		runs.Add(2)
		return output, errors.Join(lost, err)
	}, 2, 2, 0, 1))(t)
	var keys []string
	for _, r := range results {
		keys = append(keys, r.(copyResult).Key)
	}
	if !slices.Equal(keys, []string{"12", "10", "11"}) || runs.Load() != 4 {
		t.Fatalf("got the keys %v from %d runs", keys, runs.Load())
	}
	draft := func(ctx context.Context, head table.Snapshot, written *table.Pending) (table.Draft, error) {
		return head.Draft(ctx, table.Change{Staged: work.FilesOf(results), Append: true}, written)
	}
	Must(commit.Operation[table.Snapshot]{Table: table.Of(f), Draft: draft}.Run(t.Context(), snapshot))(t)
	f.Expect("", `[10]`, `[10]`, `[11]`, `[11]`, `[12]`, `[12]`)
	f.MustVerify()
}

func TestFailedTaskKeepsItsErrorAndLeavesNoFiles(t *testing.T) {
	f, _ := threeKeys(t)
	before := f.Files()
	_, err := copyRows(f, clustertest.Steady, 1, 0, 7)
	if failure, ok := errors.AsType[*noSuchRow](err); !ok || failure.Offset != 7 || !errors.Is(err, fault.ErrInput) || err.Error() != "no such row" {
		t.Fatalf("got %#v", err)
	}
	if after := f.Files(); !slices.Equal(before, after) {
		t.Fatalf("the files went from %v to %v", before, after)
	}
}

func TestFilesAreKnownWhenTheOutputIsLost(t *testing.T) {
	f, snapshot := threeKeys(t)
	before := f.Files()
	results, err := copyRows(f, func(ctx context.Context, spec string) (string, error) {
		_, err := clustertest.Steady(ctx, spec)
		return "", errors.Join(err, errors.New("the node has gone"))
	}, 1, 0, 1)
	staged := work.FilesOf(results)
	if err == nil || len(staged) != 2 {
		t.Fatalf("got %v and %d files", err, len(staged))
	}
	commit.Discard(t.Context(), table.Of(f).Store(), snapshot.StagedFiles(staged), nil)
	if after := f.Files(); !slices.Equal(before, after) {
		t.Fatalf("the files went from %v to %v", before, after)
	}
}
