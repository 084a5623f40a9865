package dataset

import (
	"context"
	"fmt"
	"iter"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"google.golang.org/protobuf/proto"

	"github.com/lakegraft/graft/internal/feed"
	"github.com/lakegraft/graft/internal/merge"
	"github.com/lakegraft/graft/internal/merge/plan"
	"github.com/lakegraft/graft/internal/merge/task"
	"github.com/lakegraft/graft/internal/sql"
	"github.com/lakegraft/graft/internal/store"
	"github.com/lakegraft/graft/internal/store/exchange"
	"github.com/lakegraft/graft/internal/table"
	"github.com/lakegraft/graft/internal/table/commit"
	"github.com/lakegraft/graft/internal/table/tablebase"
	"github.com/lakegraft/graft/internal/work"
	"github.com/lakegraft/graft/lance/internal/file"
	"github.com/lakegraft/graft/lance/internal/pb"
)

// simulation drives the real coordinator and commit through an upsert that is too
// large to run. It stands in for the source and the runner, and makes up each
// task's result as if keys were spread evenly and half of the source matched.
type simulation struct {
	tableRows, fragments, sourceRows, splits, workers int

	// What it counts: tasks, reads of the exchange, files opened in the table and
	// the source, files written, and the peak of the coordinator's live heap.
	tasks, exchangeReads, filesOpened, filesWritten int
	peakBytes                                       uint64
}

var simulatedSchema = arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "body", Type: arrow.BinaryTypes.String}}, nil)

func (s *simulation) Schema() *arrow.Schema       { return simulatedSchema }
func (s *simulation) Gaps() []feed.Gap            { return nil }
func (s *simulation) Provenance() feed.Provenance { return feed.Provenance{} }
func (s *simulation) Splits() int                 { return s.splits }
func (s *simulation) Locate(int, int64) string    { return "" }
func (s *simulation) Close() error                { return nil }

func (s *simulation) Read(context.Context, int, []int, feed.ReadLimit) iter.Seq2[arrow.RecordBatch, error] {
	panic("the coordinator read rows")
}

func stagedAs(part *pb.Staged) table.Staged {
	data, _ := proto.Marshal(part)
	return data
}

func stagedFragment(rows int) table.Staged {
	data := &pb.DataFile{Path: dataFileName(), Fields: []int32{0, 1}, ColumnIndices: []int32{0, 1}, FileMajorVersion: 2, FileMinorVersion: 2, FileSizeBytes: 100 * uint64(rows)}
	return stagedAs(&pb.Staged{Part: &pb.Staged_Rows_{Rows: &pb.Staged_Rows{File: data, Rows: uint64(rows)}}})
}

func (s *simulation) matchesIn(zone task.Zone) (n int) {
	for _, span := range zone {
		n += int(float64(span.End-span.Start) * float64(s.sourceRows) / 2 / float64(s.tableRows))
	}
	return n
}

var someRef = exchange.Ref{Object: 1, Rows: 1}

func refsFor(n int) []exchange.Ref {
	refs := make([]exchange.Ref, n)
	for i := range refs {
		refs[i] = someRef
	}
	return refs
}

// spread returns a list with a segment for every group.
func spread(job *task.Job, zone, rows int) []task.PairList {
	list := task.PairList{Zone: zone, Rows: rows, Segments: make([]task.Segment, len(job.Groups)-1)}
	for g := range list.Segments {
		list.Segments[g] = task.Segment{Group: g, Ref: someRef}
	}
	return []task.PairList{list}
}

func (s *simulation) readLists(lists []task.PairList) {
	for _, list := range lists {
		s.exchangeReads += len(list.Segments)
	}
}

func (s *simulation) result(job *task.Job, given work.Task) (r task.Result) {
	switch t := given.(type) {
	case *task.ReadTask:
		for left := s.sourceRows / s.splits; left > 0; left -= 65536 {
			r.Blocks = append(r.Blocks, task.Block{Split: t.Split, Rows: min(left, 65536), RowBytes: 100, Keys: someRef, Carried: someRef})
		}
		s.filesOpened++
	case *task.PartitionTask:
		r.SourceKeys, s.exchangeReads = refsFor(job.Partitions), s.exchangeReads+t.End-t.First
	case *task.ScanTask:
		r.TableKeys = [][]exchange.Ref{refsFor(job.Partitions)}
		s.filesOpened += len(t.Zone)
	case *task.JoinTask:
		for _, keys := range t.Table {
			r.Matches = append(r.Matches, task.PairList{Zone: keys.Zone, Segments: []task.Segment{{Ref: someRef}}})
		}
		s.exchangeReads += len(t.Source) + len(t.Table)
	case *task.CollectTask:
		r.Matches, s.exchangeReads = spread(job, t.Number, 1), s.exchangeReads+len(t.Ungrouped)
	case *task.DecideTask:
		r.Counts.Updated = int64(s.matchesIn(t.Zone))
		for _, span := range t.Zone {
			r.Updated = append(r.Updated, task.ChangedSpan{Span: span, Changed: 1})
		}
		r.Updates = spread(job, t.Number, s.matchesIn(t.Zone))
		s.readLists(t.Matches)
	case *task.DecideSourceTask:
		for _, block := range job.Blocks[job.Groups[t.Group]:job.Groups[t.Group+1]] {
			r.Rows = append(r.Rows, task.PairList{Zone: -1, Rows: block.Rows, Segments: []task.Segment{{Group: t.Group, Ref: someRef}}})
		}
		s.exchangeReads += len(t.Excluded) + len(t.Updates)
	case *task.RowsTask:
		rows := 0
		for _, run := range t.Ranges {
			rows, s.exchangeReads = rows+run.To-run.From, s.exchangeReads+2
		}
		r.Staged = append(r.Staged, stagedFragment(rows))
	case *task.DeleteTask:
		for _, span := range t.Deletes.Zone {
			d := &pb.DeletionFile{FileType: pb.DeletionFile_BITMAP, ReadVersion: 1, Id: 1 << 63, NumDeletedRows: uint64(s.matchesIn(task.Zone{span}))}
			r.Staged = append(r.Staged, stagedAs(&pb.Staged{Part: &pb.Staged_Deletion_{Deletion: &pb.Staged_Deletion{Fragment: span.Fragment, File: d}}}))
		}
		s.readLists(t.Deletes.Lists)
	default:
		panic(fmt.Sprintf("the simulation has no %T", given))
	}
	s.tasks, s.filesWritten = s.tasks+1, s.filesWritten+len(r.Staged)
	return r
}

func (s *simulation) Run(_ context.Context, job work.Job, tasks []work.Task, _ func()) ([]work.Result, error) {
	results := make([]work.Result, len(tasks))
	for i, t := range tasks {
		results[i] = s.result(job.(*task.Job), t)
	}
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	s.peakBytes = max(s.peakBytes, memory.HeapAlloc)
	runtime.KeepAlive(tasks)
	return results, nil
}

// madeUpFiles is a store in which every file that a simulation names seems to exist.
type madeUpFiles struct{ store.Store }

func (madeUpFiles) Stat(context.Context, string) (store.Info, error) { return store.Info{}, nil }

func openSimulated(t testing.TB) *Table {
	wrap := func(s store.Store) store.Store { return madeUpFiles{s} }
	location, err := Open(context.Background(), filepath.Join(t.TempDir(), "t.lance"), tablebase.Settings{Wrap: wrap}, Indexer{})
	if err != nil {
		t.Fatal(err)
	}
	return location
}

func (s *simulation) create(t testing.TB) *Table {
	location, change := openSimulated(t), table.Change{}
	for range s.fragments {
		change.Staged = append(change.Staged, stagedFragment(s.tableRows/s.fragments))
	}
	blank, err := location.NewBlank(simulatedSchema, file.V2_2, false)
	if err == nil {
		draft := func(ctx context.Context, head *Snapshot, written *table.Pending) (table.Draft, error) {
			return head.Draft(ctx, change, written)
		}
		_, err = commit.Operation[*Snapshot]{Table: location, Draft: draft}.Run(context.Background(), blank)
	}
	if err != nil {
		t.Fatal(err)
	}
	return location
}

// merge returns the size of the new manifest.
func (s *simulation) merge(t testing.TB, location *Table) int {
	request := &plan.Request{Keys: []plan.KeyNames{{Table: "id", Source: "id"}}, Clauses: []sql.Clause{
		{Kind: sql.Matched, Action: sql.Update, All: true}, {Kind: sql.NotMatched, Action: sql.Insert, All: true},
	}}
	open := func(context.Context, feed.Hint) (feed.Feed, error) { return s, nil }
	_, err := merge.Merge(context.Background(), location, open, request, merge.Options{Runner: s, Distributed: true, Workers: s.workers, Memory: 2 << 30})
	if err != nil {
		t.Fatal(err)
	}
	after, err := location.At(context.Background(), 2)
	if err != nil {
		t.Fatal(err)
	}
	var rows int64
	for _, f := range after.Fragments() {
		rows += f.Rows - f.Deleted
	}
	if want := int64(s.tableRows + s.sourceRows/2); rows != want {
		t.Fatalf("the table has %d rows, want %d", rows, want)
	}
	return len(after.data)
}

func TestExchangeDoesNotGrowWithSplitsTimesFragments(t *testing.T) {
	var reads [2]int
	for i, factor := range []int{1, 10} {
		s := &simulation{tableRows: 1e9, sourceRows: 1e8, fragments: 1000 * factor, splits: 100 * factor, workers: 100}
		s.merge(t, s.create(t))
		reads[i] = s.exchangeReads
	}
	if reads[1] > reads[0]*3/2 {
		t.Fatalf("ten times the splits and the fragments take %d reads, against %d", reads[1], reads[0])
	}
}

// BenchmarkCoordinator gives the figures of docs/scaling.md.
func BenchmarkCoordinator(b *testing.B) {
	for b.Loop() {
		s := &simulation{tableRows: 1e10, sourceRows: 1e9, fragments: 100_000, splits: 10_000, workers: 1000}
		b.StopTimer()
		location := s.create(b)
		b.StartTimer()
		manifest := s.merge(b, location)
		for unit, n := range map[string]int{
			"tasks": s.tasks, "exchange-reads": s.exchangeReads, "files-opened": s.filesOpened, "files-written": s.filesWritten,
			"live-MB": int(s.peakBytes / 1e6), "manifest-MB": manifest / 1e6,
		} {
			b.ReportMetric(float64(n), unit)
		}
	}
}
